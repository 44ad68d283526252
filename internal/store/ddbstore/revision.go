package ddbstore

import (
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

// An item has no version of its own, so its revision carries whatever a condition needs
// to tell it from any other item. The revision's first word says what follows.
const (
	bySerial = "serial" // our own record: its serial and its nonce follow
	byInfo   = "info"   // another client's record: its Info attribute follows
	noInfo   = "none"   // a damaged item
)

// revisionOf returns the revision of a record that statelock wrote.
func revisionOf(r record.Record) string { return fmt.Sprintf("%s %d %s", bySerial, r.Serial, r.Nonce) }

func objectOf(item LockItem) protocol.Object {
	switch {
	case item.Nonce != "":
		return protocol.Object{Record: item.Record, Revision: revisionOf(item.Record)}
	case item.HasInfo:
		return protocol.Object{Record: item.Record, Revision: byInfo + " " + item.InfoText}
	}
	return protocol.Object{Record: item.Record, Revision: noInfo}
}

// conditionOf returns the condition that the item has this revision. The empty revision
// gives the condition that lets only one client take a free lock.
func conditionOf(revision string) (Condition, error) {
	switch kind, rest, _ := strings.Cut(revision, " "); kind {
	case "":
		return Condition{Expression: "attribute_not_exists(" + KeyAttribute + ")"}, nil
	case bySerial:
		serial, nonce, _ := strings.Cut(rest, " ")
		return Condition{
			Expression: NonceAttribute + " = :nonce AND " + SerialAttribute + " = :serial",
			Values:     item{":nonce": str(nonce), ":serial": &types.AttributeValueMemberN{Value: serial}},
		}, nil
	case byInfo:
		return Condition{Expression: InfoAttribute + " = :info", Values: item{":info": str(rest)}}, nil
	case noInfo:
		return Condition{
			Expression: "attribute_exists(" + KeyAttribute + ") AND NOT attribute_type(" + InfoAttribute + ", :string)",
			Values:     item{":string": str("S")},
		}, nil
	}
	return Condition{}, fmt.Errorf("%w: the record's revision did not come from a table", lock.ErrInvalid)
}

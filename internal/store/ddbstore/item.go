package ddbstore

import (
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
)

// KeyAttribute is the table's only key, a string.
const KeyAttribute = "LockID"

// The other attributes of a lock's item. Terraform writes only Info.
const (
	infoAttribute    = "Info"
	nonceAttribute   = "StatelockNonce"
	serialAttribute  = "StatelockSerial"
	formatAttribute  = "StatelockFormat"
	leaseAttribute   = "StatelockLeaseMillis"
	writtenAttribute = "StatelockWritten"
	sealAttribute    = "StatelockSeal"
)

// ID returns the LockID of a state's lock.
func ID(bucket, key string) string { return bucket + "/" + key }

type item = map[string]types.AttributeValue

func str(value string) types.AttributeValue { return &types.AttributeValueMemberS{Value: value} }

// stringOf returns the attribute, if it is a string.
func stringOf(it item, name string) (string, bool) {
	if s, ok := it[name].(*types.AttributeValueMemberS); ok {
		return s.Value, true
	}
	return "", false
}

func number(n int64) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)}
}

func numberOf(it item, name string) (int64, bool) {
	attribute, ok := it[name].(*types.AttributeValueMemberN)
	if !ok {
		return 0, false
	}
	n, err := strconv.ParseInt(attribute.Value, 10, 64)
	if err != nil {
		return 0, false // And not the nearest number in range, which ParseInt returns.
	}
	return n, true
}

// encode returns the item of a lock or a seal.
func encode(id string, r record.Record) (item, error) {
	info, err := record.EncodeInfo(r.Info)
	if err != nil {
		return nil, err
	}
	x := r.Extension()
	it := item{
		KeyAttribute: str(id), infoAttribute: str(string(info)),
		formatAttribute: number(x.Format), nonceAttribute: str(x.Nonce), serialAttribute: number(x.Serial),
		writtenAttribute: str(x.Written.Format(time.RFC3339Nano)),
	}
	if x.LeaseMillis > 0 {
		it[leaseAttribute] = number(x.LeaseMillis)
	}
	if x.Seal {
		it[sealAttribute] = &types.AttributeValueMemberBOOL{Value: true}
	}
	return it, nil
}

// decode returns the zero Object for an empty item.
func decode(it item) protocol.Object {
	if len(it) == 0 {
		return protocol.Object{}
	}
	info, _ := stringOf(it, infoAttribute)
	r := record.DecodeInfo([]byte(info)).Extend(extensionOf(it))
	return protocol.Object{Record: r, Revision: revisionOf(r, it)}
}

func extensionOf(it item) record.Extension {
	var (
		x  record.Extension
		ok bool
	)
	if x.Serial, ok = numberOf(it, serialAttribute); !ok {
		return x
	}
	x.Nonce, _ = stringOf(it, nonceAttribute)
	x.Format, _ = numberOf(it, formatAttribute)
	x.LeaseMillis, _ = numberOf(it, leaseAttribute)
	written, _ := stringOf(it, writtenAttribute)
	x.Written, _ = time.Parse(time.RFC3339Nano, written)
	if seal, ok := it[sealAttribute].(*types.AttributeValueMemberBOOL); ok {
		x.Seal = seal.Value
	}
	return x
}

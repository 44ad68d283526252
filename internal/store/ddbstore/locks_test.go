package ddbstore

import (
	"reflect"
	"strconv"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/statelock/statelock/internal/record"
)

func FuzzARevisionGivesAConditionThatItsItemMeets(f *testing.F) {
	f.Add("0b9d1c3e", int64(3), `{"ID":"x"}`, true)
	f.Add(" a b", int64(-1), "", false)
	f.Add("", int64(0), `serial 1 {"ID": "x"}`, true)
	f.Add("", int64(0), "", true)
	f.Add("", int64(0), "", false)
	f.Fuzz(func(t *testing.T, nonce string, serial int64, info string, hasInfo bool) {
		it := item{}
		if hasInfo {
			it[infoAttribute] = str(info)
		}
		revision := revisionOf(record.Record{Nonce: nonce, Serial: serial}, it)
		want := item{":string": str("S")}
		if nonce != "" {
			want = item{":nonce": str(nonce), ":serial": &types.AttributeValueMemberN{Value: strconv.FormatInt(serial, 10)}}
		} else if hasInfo {
			want = item{":info": str(info)}
		}
		if when, err := conditionOf(revision); err != nil || revision == "" || !reflect.DeepEqual(when.values, want) {
			t.Fatalf("the revision %q does not describe its item: %v", revision, err)
		}
	})
}

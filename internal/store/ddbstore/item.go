package ddbstore

import (
	"context"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/statelock/statelock/internal/record"
)

// The attributes that tell one lock item from another. Terraform writes only Info.
const (
	InfoAttribute   = "Info"
	NonceAttribute  = "StatelockNonce"
	SerialAttribute = "StatelockSerial"
)

// The other attributes of a lock item.
const (
	formatAttribute  = "StatelockFormat"
	leaseAttribute   = "StatelockLeaseMillis"
	writtenAttribute = "StatelockWritten"
	sealAttribute    = "StatelockSeal"
)

// A LockItem is an item that is a lock or a seal.
type LockItem struct {
	record.Record
	// InfoText is the Info attribute as it is stored, if HasInfo.
	InfoText string
	HasInfo  bool
}

// GetLock reads the lock with this LockID, consistently. It returns nil if there is none.
func (t *Table) GetLock(ctx context.Context, id string) (*LockItem, error) {
	it, err := t.get(ctx, id)
	return decode(it), err
}

// PutLock stores r under this LockID.
func (t *Table) PutLock(ctx context.Context, id string, r record.Record, when Condition) error {
	it, err := encode(id, r)
	if err != nil {
		return err
	}
	return t.put(ctx, it, when)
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
		return 0, false
	}
	return n, true
}

func encode(id string, r record.Record) (item, error) {
	info, err := record.EncodeInfo(r.Info)
	if err != nil {
		return nil, err
	}
	x := r.Extension()
	it := item{
		KeyAttribute: str(id), InfoAttribute: str(string(info)),
		formatAttribute: number(x.Format), NonceAttribute: str(x.Nonce), SerialAttribute: number(x.Serial),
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

func decode(it item) *LockItem {
	if len(it) == 0 {
		return nil
	}
	info, hasInfo := stringOf(it, InfoAttribute)
	return &LockItem{Record: record.DecodeInfo([]byte(info)).Extend(extensionOf(it)), InfoText: info, HasInfo: hasInfo}
}

func extensionOf(it item) record.Extension {
	var (
		x  record.Extension
		ok bool
	)
	if x.Serial, ok = numberOf(it, SerialAttribute); !ok {
		return x
	}
	x.Nonce, _ = stringOf(it, NonceAttribute)
	x.Format, _ = numberOf(it, formatAttribute)
	x.LeaseMillis, _ = numberOf(it, leaseAttribute)
	written, _ := stringOf(it, writtenAttribute)
	x.Written, _ = time.Parse(time.RFC3339Nano, written)
	if seal, ok := it[sealAttribute].(*types.AttributeValueMemberBOOL); ok {
		x.Seal = seal.Value
	}
	return x
}

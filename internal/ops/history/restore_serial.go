package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/statelock/statelock/internal/parallel"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
)

// headSize is ample for the fields that a client writes ahead of a state's serial.
const headSize = 1 << 10

// highestSerial returns the highest serial among the versions that are states. After a failure
// it still returns the highest that it could read.
func highestSerial(ctx context.Context, b s3store.VersionReader, versions []s3store.Version) (uint64, error) {
	serials := make([]uint64, len(versions))
	var downloading sync.Mutex // It keeps all but one whole state out of memory.
	errs := parallel.Each(requests, versions, func(i int, v s3store.Version) error {
		if v.Marker {
			return nil
		}
		head, err := b.ReadVersion(ctx, v, headSize)
		serial, found := leadingSerial(head)
		if err == nil && !found && v.Size > headSize {
			downloading.Lock()
			defer downloading.Unlock()
			var whole Snapshot
			whole, err = download(ctx, b, v)
			serial = whole.Serial
		}
		serials[i] = serial
		if errors.Is(err, state.ErrNotState) || errors.Is(err, s3store.ErrNoVersion) {
			return nil
		}
		return err
	})
	return slices.Max(append(serials, 0)), cmp.Or(errs...)
}

// leadingSerial finds a state's serial in its first bytes.
func leadingSerial(head []byte) (serial uint64, found bool) {
	decoder := json.NewDecoder(bytes.NewReader(head))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return 0, false
	}
	for {
		var value json.RawMessage
		name, err := decoder.Token()
		// A number that ends with the bytes may have more digits.
		if err != nil || decoder.Decode(&value) != nil || decoder.InputOffset() == int64(len(head)) {
			return 0, false
		}
		if name == "serial" {
			if serial, err = strconv.ParseUint(string(value), 10, 63); err != nil {
				return 0, false
			}
			return serial, true
		}
	}
}

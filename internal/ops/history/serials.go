package history

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
)

// headSize is ample for the fields that a client writes ahead of a state's serial.
const headSize = 1 << 10

// highestSerialSince returns the highest serial among the versions that are newer than wanted.
// After a failure it still returns the highest that it could read.
func highestSerialSince(ctx context.Context, b s3store.VersionReader, versions *versionList, wanted Snapshot) (uint64, error) {
	var newer []s3store.Version
	for i := 0; versions.has(i) && versions.listed[i].ID != wanted.ID; i++ {
		if v := versions.listed[i]; !v.Marker {
			newer = append(newer, v)
		}
	}
	var (
		serials = make([]uint64, len(newer))
		group   errgroup.Group
		// downloading keeps all but one whole state out of memory.
		downloading sync.Mutex
	)
	group.SetLimit(requests)
	for i, v := range newer {
		group.Go(func() error {
			head, err := b.ReadVersion(ctx, v, headSize)
			serial, found := leadingSerial(head)
			if err == nil && !found && v.Size > headSize {
				downloading.Lock()
				defer downloading.Unlock()
				var whole Snapshot
				whole, err = download(ctx, b, v)
				serial = whole.Serial
			}
			if serials[i] = serial; errors.Is(err, state.ErrNotState) || errors.Is(err, s3store.ErrNoVersion) {
				return nil
			}
			return err
		})
	}
	err := errors.Join(group.Wait(), versions.err)
	return slices.Max(append(serials, 0)), err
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

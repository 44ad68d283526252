package state

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
)

// A glimpse is what the start of a state says, and the ETag under which that state is stored.
type glimpse struct {
	etag    string
	serial  uint64
	lineage string
	isState bool
}

// peek reads no further than the serial and the lineage, which clients write near the start.
func peek(data []byte, etag string) glimpse {
	r, decoder := glimpse{etag: etag}, json.NewDecoder(bytes.NewReader(data))
	first, err := decoder.Token()
	for hasSerial := false; err == nil && first == json.Delim('{') && !r.isState && decoder.More(); {
		switch name, _ := decoder.Token(); name { // After an error here, Decode fails too.
		case "serial":
			hasSerial, err = true, decoder.Decode(&r.serial)
		case "lineage":
			err = decoder.Decode(&r.lineage)
		default:
			err = decoder.Decode(new(view))
		}
		// A number that ends with the data may have more digits.
		r.isState = err == nil && hasSerial && r.lineage != "" && decoder.InputOffset() < int64(len(data))
	}
	return r
}

// PeekSerial returns the serial of a state whose first bytes are head, if those have it and the lineage.
func PeekSerial(head []byte) (serial uint64, found bool) {
	if start := peek(head, ""); start.isState && start.serial <= math.MaxInt64 {
		return start.serial, true
	}
	return 0, false
}

// WriteUnlessStale is Write, but gives ErrStale if data and the stored object are both states,
// and data is older or unrelated.
func (s *Session) WriteUnlessStale(ctx context.Context, data []byte) error {
	if err := s.checkWritable(data); err != nil {
		return err
	}
	return s.exclusively(ctx, func(ctx context.Context) error {
		if err := s.checkNotStale(ctx, data); err != nil {
			return err
		}
		return s.write(ctx, data)
	})
}

// checkNotStale sends no request for a state with a higher serial, which is the usual write.
func (s *Session) checkNotStale(ctx context.Context, data []byte) error {
	next, known := peek(data, ""), s.known
	follows := !known.isState || next.lineage == known.lineage && next.serial > known.serial
	if !next.isState || follows && known.etag == s.etag && len(s.unsure) == 0 {
		return nil
	}
	stored, etag, err := s.store.download(ctx, s.key)
	if err != nil || etag != s.etag && !s.unsure[sha256.Sum256(stored)] {
		return err // The write will find the conflict.
	}
	if why := whyStale(stored, data); why != "" {
		return fmt.Errorf("%w: %s has %s; it was left as it is", ErrStale, s.store.url(s.key), why)
	}
	return nil
}

// whyStale returns "" if next may replace stored, or if either is no state.
func whyStale(stored, next []byte) string {
	before, err := ParseHeader(stored)
	after, nextErr := ParseHeader(next)
	switch {
	case err != nil || nextErr != nil || bytes.Equal(stored, next):
		return ""
	case after.Lineage != before.Lineage:
		return fmt.Sprintf("the lineage %q, and the new state has %q", before.Lineage, after.Lineage)
	case after.Serial < before.Serial:
		return fmt.Sprintf("serial %d, and the new state has %d", before.Serial, after.Serial)
	case after.Serial == before.Serial && !before.Encrypted && !after.Encrypted && !reflect.DeepEqual(contentOf(stored), contentOf(next)):
		return fmt.Sprintf("other resources or outputs under the same serial, %d", before.Serial)
	}
	return ""
}

// content is what a serial stands for. Before version 4, Modules has it all.
type content struct {
	Resources, Modules []any
	Outputs            map[string]any
}

func contentOf(data []byte) content {
	c := content{Resources: []any{}, Modules: []any{}, Outputs: map[string]any{}} // Absent is the same as empty.
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&c) // The JSON is valid, and a field of the wrong type is skipped.
	return c
}

package state

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/statelock/statelock/lock"
)

// Update reads the state, and writes what change makes of it with the next serial, which
// makes every saved plan stale. change gets nil if there is no state.
func (s *Session) Update(ctx context.Context, change func([]byte) ([]byte, error)) error {
	if change == nil {
		return fmt.Errorf("%w: Update needs a function", lock.ErrInvalid)
	}
	return s.exclusively(ctx, func(ctx context.Context) error {
		stored, etag, err := s.store.read(ctx, s.key)
		if err != nil {
			return err
		}
		var (
			before Header
			given  []byte
		)
		if len(stored) > 0 {
			if before, err = s.editableHeader("the stored object", stored); err != nil {
				return err
			}
			given = bytes.Clone(stored) // change may edit it in place.
		}
		s.setKnown(etag)
		changed, err := change(given)
		if err != nil || bytes.Equal(changed, stored) {
			return err
		}
		if changed, err = s.successor(before, changed); err != nil {
			return err
		}
		// A stored state that fails the same check may be of a version that we do not know.
		if err := checkReadable(changed); err != nil && (len(stored) == 0 || checkReadable(stored) == nil) {
			return fmt.Errorf("%w: cannot update %s, because Terraform could not read the function's result: %w", lock.ErrInvalid, s.store.url(s.key), err)
		}
		return s.write(ctx, changed)
	})
}

// successor returns changed with the serial that follows before's. The zero Header stands for no state.
func (s *Session) successor(before Header, changed []byte) ([]byte, error) {
	if err := s.checkWritable(changed); err != nil {
		return nil, err
	}
	after, err := s.editableHeader("the function's result", changed)
	if err != nil {
		return nil, err
	}
	if before.Lineage != "" && after.Lineage != before.Lineage {
		return nil, fmt.Errorf("%w: %s has the lineage %q and the function's result has %q, so that is another state; only Overwrite replaces one state by another",
			lock.ErrInvalid, s.store.url(s.key), before.Lineage, after.Lineage)
	}
	if changed, err = WithSerial(changed, before.Serial+1); err != nil {
		return nil, err
	}
	return changed, s.checkWritable(changed) // The serial may have gained a digit.
}

func (s *Session) editableHeader(what string, data []byte) (Header, error) {
	header, err := ParseHeader(data)
	switch {
	case err != nil:
		return Header{}, fmt.Errorf("%w: cannot update %s, because of %s: %w", lock.ErrInvalid, s.store.url(s.key), what, err)
	case header.Encrypted:
		return Header{}, fmt.Errorf("%w: cannot update %s, because %s is encrypted, and its serial with it", lock.ErrInvalid, s.store.url(s.key), what)
	}
	return header, nil
}

// outline has the parts of a state that a client decodes without a provider.
type outline struct {
	Version          int
	TerraformVersion string `json:"terraform_version"`
	Outputs          map[string]struct{ Value, Type view }
	Resources        []struct {
		Mode, Type, Name, Provider string
		Instances                  []struct {
			SchemaVersion uint64 `json:"schema_version"`
			Private       []byte
			Dependencies  []string
		}
	}
}

var clientVersion = regexp.MustCompile(`^(v?\d.*)?$`)

// checkReadable finds the faults of form that make a client refuse a whole state. Its errors
// quote no value from data.
func checkReadable(data []byte) error {
	var state outline
	err := json.Unmarshal(data, &state)
	switch wrong, isType := errors.AsType[*json.UnmarshalTypeError](err); {
	case isType:
		return fmt.Errorf("its %s has the wrong type", strings.ToLower(wrong.Field))
	case err != nil:
		return errors.New("an instance's private data is not base64")
	case state.Version != formatVersion:
		return fmt.Errorf(`it lacks "version": %d`, formatVersion)
	case !clientVersion.MatchString(state.TerraformVersion):
		return errors.New("its terraform_version is not a version")
	}
	for name, output := range state.Outputs {
		if output.Value == nil || output.Type == nil {
			return fmt.Errorf("its output %q lacks a value or a type", name)
		}
	}
	for _, r := range state.Resources {
		if r.Mode != "managed" && r.Mode != "data" {
			return fmt.Errorf(`its resource %q needs the mode "managed" or "data"`, r.Type+"."+r.Name)
		}
	}
	return nil
}

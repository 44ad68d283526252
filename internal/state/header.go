package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/google/uuid"
)

// ErrNotState means that some bytes are not a state of Terraform's or OpenTofu's.
var ErrNotState = errors.New("it is not a state")

// A Header is what a state says about itself. An encrypted state has one too.
type Header struct {
	// Serial counts the changes within one Lineage. A saved plan is stale once either differs.
	Serial  uint64
	Lineage string
	// Encrypted is set for OpenTofu's encrypted state. The serial that counts is inside its payload.
	Encrypted bool

	// data[serialStart:serialEnd] is the serial's digits.
	serialStart, serialEnd int
}

// ParseHeader reads the top level of a state. Its errors wrap ErrNotState, and quote nothing of data.
func ParseHeader(data []byte) (Header, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, _ := decoder.Token(); first != json.Delim('{') || !json.Valid(data) {
		return Header{}, fmt.Errorf("%w: it is not one whole JSON object", ErrNotState)
	}
	var h Header
	for decoder.More() {
		name, _ := decoder.Token() // The JSON is valid, so neither of these fails.
		var value view
		_ = decoder.Decode(&value)
		switch name {
		case "serial":
			serial, err := strconv.ParseUint(string(value), 10, 63)
			if err != nil || h.serialEnd != 0 {
				return Header{}, fmt.Errorf("%w: its serial is not one whole number", ErrNotState)
			}
			h.Serial, h.serialEnd = serial, int(decoder.InputOffset())
			h.serialStart = h.serialEnd - len(value)
		case "lineage":
			if json.Unmarshal(value, &h.Lineage) != nil {
				return Header{}, fmt.Errorf("%w: its lineage is not text", ErrNotState)
			}
		case "encrypted_data":
			h.Encrypted = true
		}
	}
	if h.serialEnd == 0 || h.Lineage == "" {
		return Header{}, fmt.Errorf("%w: it lacks a serial or a lineage", ErrNotState)
	}
	return h, nil
}

// A view is a JSON value in the decoder's own buffer, valid until the decoder's next call.
// It spares a copy of the state's resources.
type view []byte

func (v *view) UnmarshalJSON(value []byte) error {
	*v = value
	return nil
}

// WithSerial returns a copy of a state with this serial, and every other byte as it was.
func WithSerial(data []byte, serial uint64) ([]byte, error) {
	h, err := ParseHeader(data)
	if err != nil {
		return nil, err
	}
	if h.Encrypted {
		return nil, errors.New("the serial of an encrypted state cannot be changed")
	}
	return slices.Concat(data[:h.serialStart], strconv.AppendUint(nil, serial, 10), data[h.serialEnd:]), nil
}

// formatVersion is the version of the states that every client since Terraform 0.12 writes.
const formatVersion = 4

// Empty returns a state with no resources and a new lineage.
func Empty() []byte {
	return fmt.Appendf(nil, `{"version":%d,"serial":0,"lineage":%q,"outputs":{},"resources":[]}`, formatVersion, uuid.NewString())
}

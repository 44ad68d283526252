package s3lock

import (
	"fmt"
	"log/slog"

	"github.com/statelock/statelock/internal/text"
)

// Format converts to a local type of the same name. That has no methods, so fmt prints its fields.

// Format prints as fmt does for any struct, with SSECustomerKey hidden.
func (c Config) Format(f fmt.State, verb rune) {
	type withMethods = Config
	type Config withMethods
	fmt.Fprintf(f, fmt.FormatString(f, verb), Config(text.HideFields(c)))
}

// LogValue gives slog the fields that are set, hiding what [Config.Format] hides.
func (c Config) LogValue() slog.Value { return text.LogFields(c) }

// MarshalJSON encodes what [Config.LogValue] gives. The result is for reading, not for decoding.
func (c Config) MarshalJSON() ([]byte, error) { return text.MarshalFields(c) }

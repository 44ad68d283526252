package tfconfig

import (
	"fmt"
	"log/slog"

	"github.com/statelock/statelock/internal/text"
)

// Format converts to a local type of the same name. That has no methods, so fmt prints its fields.

// Format prints as fmt does for any struct, with the values in BackendConfig, Variables and Environ hidden.
func (o Options) Format(f fmt.State, verb rune) {
	type withMethods = Options
	type Options withMethods
	fmt.Fprintf(f, fmt.FormatString(f, verb), Options(text.HideFields(o)))
}

// LogValue gives slog the fields that are set, hiding what [Options.Format] hides.
func (o Options) LogValue() slog.Value { return text.LogFields(o) }

// MarshalJSON encodes what [Options.LogValue] gives. The result is for reading, not for decoding.
func (o Options) MarshalJSON() ([]byte, error) { return text.MarshalFields(o) }

// Format prints as fmt does for any struct, hiding what [backend.Config.Format] hides.
func (found Found) Format(f fmt.State, verb rune) {
	type withMethods = Found
	type Found withMethods
	fmt.Fprintf(f, fmt.FormatString(f, verb), Found(found))
}

// LogValue gives slog the fields that are set, hiding what [backend.Config.Format] hides.
func (found Found) LogValue() slog.Value { return text.LogFields(found) }

package backend

import (
	"fmt"
	"log/slog"

	"github.com/statelock/statelock/internal/text"
)

// Format prints as fmt does for any struct, with keys, tokens, passwords and the values of Environ hidden.
func (c Config) Format(f fmt.State, verb rune) { text.FormatFields(f, verb, c) }

// LogValue gives slog the fields that are set, hiding what [Config.Format] hides.
func (c Config) LogValue() slog.Value { return text.LogFields(c) }

// MarshalJSON encodes what [Config.LogValue] gives. The result is for reading, not for decoding.
func (c Config) MarshalJSON() ([]byte, error) { return text.MarshalFields(c) }

// Format prints as fmt does for any struct, with each URL's user, password and query hidden.
func (e Endpoints) Format(f fmt.State, verb rune) { text.FormatFields(f, verb, e) }

// LogValue gives slog the fields that are set, hiding what [Endpoints.Format] hides.
func (e Endpoints) LogValue() slog.Value { return text.LogFields(e) }

// MarshalJSON encodes what [Endpoints.LogValue] gives. The result is for reading, not for decoding.
func (e Endpoints) MarshalJSON() ([]byte, error) { return text.MarshalFields(e) }

// Format prints as fmt does for any struct, with ExternalID hidden.
func (r AssumeRole) Format(f fmt.State, verb rune) { text.FormatFields(f, verb, r) }

// LogValue gives slog the fields that are set, hiding what [AssumeRole.Format] hides.
func (r AssumeRole) LogValue() slog.Value { return text.LogFields(r) }

// MarshalJSON encodes what [AssumeRole.LogValue] gives. The result is for reading, not for decoding.
func (r AssumeRole) MarshalJSON() ([]byte, error) { return text.MarshalFields(r) }

// Format prints as fmt does for any struct, with Token hidden.
func (w WebIdentity) Format(f fmt.State, verb rune) { text.FormatFields(f, verb, w) }

// LogValue gives slog the fields that are set, hiding what [WebIdentity.Format] hides.
func (w WebIdentity) LogValue() slog.Value { return text.LogFields(w) }

// MarshalJSON encodes what [WebIdentity.LogValue] gives. The result is for reading, not for decoding.
func (w WebIdentity) MarshalJSON() ([]byte, error) { return text.MarshalFields(w) }

// Package handle is the one way between a public type and the internal value that it is
// made of. A public struct embeds an [Of] under an unexported name. That adds no exported
// field or method, so users cannot reach the value, or convert one public type to another.
package handle

// Of holds the value behind a public type.
type Of[Inner any] struct{ inner Inner } //nolint:unused // The linter does not follow generic methods.

func (h *Of[Inner]) slot() *Inner { return &h.inner } //nolint:unused // As above.

// Wrap returns a new Public around inner, as in Wrap[backend.Backend](b).
func Wrap[Public, Inner any, Pointer interface {
	*Public
	slot() *Inner
}](inner Inner) *Public {
	public := new(Public)
	*Pointer(public).slot() = inner
	return public
}

// Unwrap returns the value behind a public one.
func Unwrap[Inner any](public interface{ slot() *Inner }) Inner { return *public.slot() }

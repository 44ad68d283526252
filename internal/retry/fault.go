// Package retry says what a failed request may have done, and paces its repeats.
package retry

import (
	"errors"
	"time"
)

// MaxInFlight is how long a request that got no answer can still be applied. After that,
// the store refuses its signature as expired.
const MaxInFlight = 15 * time.Minute

// Effect is what a request that failed for a passing reason may have done.
type Effect int

const (
	// NotApplied means that it never reached the store, or was turned away unread.
	NotApplied Effect = iota + 1
	// MaybeApplied means that the store answered with a failure, such as a 500 or a 409.
	// The request may have taken effect, but cannot do so later.
	MaybeApplied
	// Unanswered means that it may have taken effect, or may yet.
	Unanswered
)

// A Fault is a failure that is worth another try. Any other error from a store is
// permanent, and its request had no effect.
type Fault struct {
	Effect Effect
	// Throttled is set when the store asked for fewer requests.
	Throttled bool
	// Unreachable is set when nothing that speaks HTTP answered.
	Unreachable bool
	// Expired is set when the credentials had expired. The next try gets fresh ones, if there are any.
	Expired bool
	// Contended is set when the store works, and only refused a condition.
	Contended bool
	Err       error
}

func (f *Fault) Error() string { return f.Err.Error() }

func (f *Fault) Unwrap() error { return f.Err }

// FaultOf returns the Fault in err, or the zero Fault if there is none.
func FaultOf(err error) Fault {
	if fault, ok := errors.AsType[*Fault](err); ok {
		return *fault
	}
	return Fault{}
}

// Transient reports whether err is a Fault.
func Transient(err error) bool { return FaultOf(err).Effect != 0 }

// Lasting reports whether err is a refusal that waiting will not cure. previous is the result of
// the try before: expired credentials count only once fresh ones have been refused too.
func Lasting(previous, err error) bool {
	return err != nil && !Transient(err) || FaultOf(err).Expired && FaultOf(previous).Expired
}

// Uncertain reports whether the request that failed with err may have been applied.
func Uncertain(err error) bool { return FaultOf(err).Effect >= MaybeApplied }

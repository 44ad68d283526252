package state

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// When a put or a delete gets no reply, the store may have applied it, may never do so, or may do
// so later. So a Session remembers the bytes of each such change, and reads the state back to see
// whether it is one of them. It adopts the stored ETag only if it sent those bytes, so another
// writer's state is never replaced.

// A fingerprint stands for the bytes of a change. A delete's is that of no bytes.
type fingerprint = [sha256.Size]byte

// A changeInFlight is a put or a delete that got no answer.
type changeInFlight struct {
	bytes  fingerprint
	ifETag string
	sent   retry.Instant
}

// noteUnsure remembers a put of data, or a delete for nil, that failed with err and may have been applied.
func (s *Session) noteUnsure(data []byte, err error) {
	sum := sha256.Sum256(data)
	s.unsure[sum] = true
	if retry.FaultOf(err).Effect == retry.Unanswered {
		s.changesInFlight = append(s.changesInFlight, changeInFlight{sum, s.etag, s.store.Retry.Clock.Now()})
	}
}

// setKnown makes etag the state that the next write may replace. Of the earlier changes,
// only those in flight that could land on it stay unsure.
func (s *Session) setKnown(etag string) {
	if etag == s.etag {
		return
	}
	s.etag = etag
	clear(s.unsure)
	for _, c := range s.stillInFlight() {
		if s.canLand(c) {
			s.unsure[c.bytes] = true
		}
	}
}

// stillInFlight returns the changes that may still arrive, and forgets the rest.
func (s *Session) stillInFlight() []changeInFlight {
	now := s.store.Retry.Clock.Now()
	s.changesInFlight = slices.DeleteFunc(s.changesInFlight, func(c changeInFlight) bool { return now.AtLeastSince(c.sent) >= retry.MaxInFlight })
	return s.changesInFlight
}

// canLand reports whether the store would accept a change in flight if it arrived now. An
// ETag is a hash, so writing the old bytes again makes an old condition true again. And
// MinIO takes any condition as true when there is no state.
func (s *Session) canLand(c changeInFlight) bool {
	return c.ifETag == s.etag || s.etag == "" && !s.store.Objects.Trusted()
}

// checkSettled follows a write of data, or a delete for nil. It returns an unknown outcome
// if a change in flight could still undo that.
func (s *Session) checkSettled(data []byte) error {
	for _, c := range s.stillInFlight() {
		if s.canLand(c) && c.bytes != sha256.Sum256(data) {
			return fmt.Errorf("%w: %s is as you asked, but an earlier write or delete got no answer and could undo that for up to 15 minutes",
				lock.ErrUnknownOutcome, s.store.url(s.key))
		}
	}
	return nil
}

// readBack reads the state to find out what a refused or failed put means. It returns nil
// if data is stored, and a transient error if another put may follow.
func (w *write) readBack(ctx context.Context, failure error) error {
	if len(w.unsure) == 0 {
		return w.conflict()
	}
	h := sha256.New()
	etag, err := w.store.hashInto(ctx, w.key, h)
	if err != nil {
		return err
	}
	w.doubtful = false
	switch found := fingerprint(h.Sum(nil)); {
	case etag != "" && w.unsure[found] && found == sha256.Sum256(w.data):
		w.setKnown(etag)
		return nil
	case etag != "" && w.unsure[found] && etag != w.etag:
		w.setKnown(etag)
		w.inFlight = w.inFlight && w.mayLandOn(etag)
		return &retry.Fault{Effect: retry.NotApplied, Err: errors.New("an earlier write arrived late")}
	case etag != w.etag:
		w.inFlight = w.inFlight && w.mayLandOn(etag)
		return w.conflict()
	case errors.Is(failure, protocol.ErrRefused):
		return w.conflict()
	}
	return failure
}

// mayLandOn reports whether a late put could replace the state with this ETag, although its
// condition names another. In table-only mode no lockfile has proved that the store
// enforces conditions. And MinIO takes any condition as true when there is no state.
func (w *write) mayLandOn(etag string) bool {
	return !w.store.Objects.Trusted() && (w.store.TableOnly || etag == "")
}

// failure returns err as an unknown outcome if a put may have been applied, or may be yet.
func (w *write) failure(err error) error {
	if w.doubtful || w.inFlight {
		return fmt.Errorf("%w: %s may have been written, or may be yet; keep the data, and write it again: %w",
			lock.ErrUnknownOutcome, w.store.url(w.key), err)
	}
	return err
}

// findKnown returns the ETag that a delete may name, or "" if there is no state. It returns a
// conflict if this session has neither read nor sent those bytes.
func (s *Session) findKnown(ctx context.Context) (string, error) {
	etag, err := s.store.ETag(ctx, s.key)
	if err != nil || etag == "" || etag == s.etag {
		return etag, err
	}
	if len(s.unsure) > 0 {
		h := sha256.New()
		if etag, err = s.store.hashInto(ctx, s.key, h); err != nil || etag == "" {
			return "", err
		}
		if s.unsure[fingerprint(h.Sum(nil))] {
			s.setKnown(etag)
			return etag, nil
		}
	}
	return "", s.conflict()
}

package state_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/lock"
)

type traceKey struct{}

func traced(t *testing.T, name string) context.Context {
	return context.WithValue(t.Context(), traceKey{}, name)
}

// A recorder is an observer and a log handler. It notes the trace of each context that it gets.
type recorder struct {
	// blocked, if set, holds up Observe until it is closed.
	blocked chan struct{}

	mu       sync.Mutex
	events   []lock.Event
	observed []string
	logged   []string
}

func (b *sandbox) record() *recorder {
	r := &recorder{}
	b.cfg.Observer, b.cfg.Logger = r, slog.New(r)
	return r
}

func (r *recorder) Observe(ctx context.Context, e lock.Event) {
	if r.blocked != nil {
		<-r.blocked
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events, r.observed = append(r.events, e), append(r.observed, fmt.Sprint(ctx.Value(traceKey{}), ": ", e.Kind))
}

func (r *recorder) Handle(ctx context.Context, record slog.Record) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logged = append(r.logged, fmt.Sprint(ctx.Value(traceKey{}), ": ", record.Message))
	return nil
}

func (*recorder) Enabled(context.Context, slog.Level) bool { return true }
func (r *recorder) WithAttrs([]slog.Attr) slog.Handler     { return r }
func (r *recorder) WithGroup(string) slog.Handler          { return r }

func TestObserverGetsEachHoldsEventsInOrderWithItsCallersContext(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		r := b.record()
		opened := b.open()
		s, err := opened.Lock(traced(t, "lock"), "dev", lock.Request{ID: "run"})
		testbed.Must(t, err)
		testbed.Must(t, s.Write(traced(t, "write"), []byte("state")))
		testbed.Must(t, s.Detach())
		s, err = opened.Resume(traced(t, "resume"), "dev", lock.Request{ID: "run"})
		testbed.Must(t, err)
		rival, err := opened.Resume(traced(t, "rival"), "dev", lock.Request{ID: "run"})
		testbed.Must(t, err)
		testbed.WantError(t, s.Overwrite(t.Context(), []byte("deposed")), lock.ErrLost)
		testbed.WantError(t, s.Unlock(t.Context()), lock.ErrLost)
		for range 2 {
			testbed.Must(t, rival.Unlock(traced(t, "unlock")))
		}
		opened.Close()

		testbed.Equal(t, "the events", strings.Join(r.observed, ", "),
			"lock: acquired, write: state written, lock: detached, resume: acquired, rival: acquired, resume: lost, unlock: released")
		for _, e := range r.events {
			testbed.Equal(t, "the lock", e.Bucket+" "+e.Key+" "+e.ID, b.Bucket+" env:/dev/"+stateKey+" run")
			testbed.Equal(t, "that it has a cause", e.Err != nil, e.Kind == lock.EventLost)
			testbed.Equal(t, "that it has a time and a duration", !e.Time.IsZero() && (e.Duration > 0 || b.inMemory), true)
		}
	})
}

func TestObserverIsToldOfAWaitATakeOverRenewalsAndALoss(t *testing.T) {
	inMemory(t, clients.Modes, func(t *testing.T, b *sandbox) {
		r := b.record()
		dead, err := b.open().Lock(traced(t, "dead"), "default", lock.Request{Lease: time.Minute})
		testbed.Must(t, err)
		testbed.Must(t, dead.Detach())
		began := time.Now()
		s, err := b.open().Lock(traced(t, "run"), "default", lock.Request{Wait: time.Hour, Lease: 30 * time.Second})
		testbed.Must(t, err)
		waited := time.Since(began)
		time.Sleep(25 * time.Second)
		b.forceUnlock()
		<-s.Context().Done()
		testbed.WantError(t, s.Unlock(t.Context()), lock.ErrLost)
		b.open().Close()

		testbed.Equal(t, "the events", strings.Join(r.observed, ", "),
			"dead: acquired, dead: detached, run: waiting, run: acquired, run: taken over, run: renewed, run: renewed, <nil>: force-unlocked, run: lost")
		testbed.Equal(t, "the holder that was waited for", r.events[2].Other, dead.Info())
		testbed.Equal(t, "the duration of the Lock", r.events[3].Duration, waited)
		testbed.Equal(t, "the holder that was replaced", r.events[4].Other, dead.Info())
		testbed.Equal(t, "the duration of the hold", r.events[8].Duration, 30*time.Second)
		testbed.Equal(t, "the log", strings.Join(r.logged, ", "), "run: waiting for the lock, run: took over an expired lease")
	})
}

func TestAnObserverThatHangsDelaysNoRenewalAndLosesOnlyRenewals(t *testing.T) {
	inMemory(t, []clients.Mode{clients.Dual}, func(t *testing.T, b *sandbox) {
		r := b.record()
		r.blocked = make(chan struct{})
		s, err := b.open().Lock(traced(t, "run"), "default", lock.Request{Lease: 3 * time.Second})
		testbed.Must(t, err)
		time.Sleep(6000 * time.Second)
		testbed.Must(t, s.Unlock(t.Context()))
		b.open().Close() // It gives up on the observer.
		close(r.blocked)
		b.open().Close()

		testbed.Equal(t, "the number of events", len(r.events), 1+5000+1)
		testbed.Equal(t, "the last event", r.events[5001].Kind, lock.EventReleased)
		testbed.Equal(t, "the log", strings.Join(r.logged, ", "), "run: the observer is too slow; events are being dropped")
	})
}

func TestWarningsCarryTheirCallersContext(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Table)
	r := b.record()
	_, table := b.proxies()
	b.cfg.MaxRetries = 1
	opened := b.open()
	s, err := opened.Lock(t.Context(), "default", lock.Request{})
	testbed.Must(t, err)
	table.Add(faultproxy.Rule{Match: putDigest, Times: faultproxy.Always, Do: faultproxy.Answer(serverError)})
	testbed.Must(t, s.Write(traced(t, "write"), []byte("state")))
	table.Add(faultproxy.Rule{Match: faultproxy.Operation("DeleteItem"), Times: faultproxy.Always, Do: faultproxy.Answer(serverError)})
	testbed.WantError(t, s.Unlock(traced(t, "unlock")), lock.ErrUnknownOutcome)
	opened.Close()

	testbed.WantText(t, strings.Join(r.logged, "\n"), "write: the state was written without a digest")
	testbed.Equal(t, "that a record has no context", slices.ContainsFunc(r.logged, func(line string) bool { return strings.HasPrefix(line, "<nil>") }), false)
	testbed.Equal(t, "the last event", r.observed[2], "unlock: released")
	testbed.WantError(t, r.events[2].Err, lock.ErrUnknownOutcome)
}

package supervise

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/run/child"
	"github.com/statelock/statelock/internal/run/unfinished"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/lock"
)

// An ending looks after what a client leaves: a state that it could not save, or an apply that it did not finish.
type ending struct {
	*barrier
	// base is the stored state that the client starts from.
	base recovery.Base

	// errored is the path of errored.tfstate, and erroredBefore the time of any earlier one.
	errored       string
	erroredBefore time.Time
	// marked is set if the mark on the lock is this client's own.
	marked bool
}

// prepareEnding comes just before the client starts. It sets the mark for an apply.
func (b *barrier) prepareEnding(base recovery.Base) *ending {
	e := &ending{barrier: b, base: base}
	e.errored, _ = filepath.Abs(e.client.Path("errored.tfstate")) // The client could not work without a directory either.
	e.erroredBefore = writtenAt(e.errored)
	if !e.client.Applies() || e.OnExpired == Take {
		return e
	}
	m := e.readMark()
	if e.marked = m == nil; e.marked {
		m = &mark{At: time.Now()}
	}
	if m.Serial == nil && len(base.Data()) > 0 {
		m.Serial = new(serialOf(base.Data()))
	}
	e.setMark(*m)
	return e
}

func (e *ending) finish(ctx context.Context, ended child.Result, err error) Result {
	result := Result{Status: ended.Status, Err: err}
	switch {
	case e.leftErrored(ended):
		result.Advice, result.unsaved = e.keep(ctx), true
	case !ended.Aborted && !ended.Killed || !e.client.WritesState():
		if e.marked {
			e.clearMark()
		}
	case e.lock.Err() != nil:
		result.Advice = "What this run created since it last saved is in no state. Run plan, and import what exists already."
	default:
		e.cleanUp(ctx)
	}
	return result
}

// leftErrored reports whether this client has written errored.tfstate. A run in another
// workspace of the same directory may have done so, and a wrapper may hide a failure.
func (e *ending) leftErrored(ended child.Result) bool {
	if !e.client.WritesState() || writtenAt(e.errored).Equal(e.erroredBefore) || ended.Status == 0 && !e.client.wrapped() {
		return false
	}
	content, _ := os.ReadFile(e.errored) // keep reports a failure.
	base, baseErr := state.ParseHeader(e.base.Data())
	errored, err := state.ParseHeader(content)
	return baseErr != nil || err != nil || errored.Lineage == base.Lineage
}

// keep stores errored.tfstate, and returns the sentences that say where the work is.
func (e *ending) keep(ctx context.Context) string {
	const doNotPush = "Do not push errored.tfstate, which could overwrite another run's work. "
	if e.blind {
		return "What this run did is only in " + e.errored + ". " + doNotPush + "In its directory, run: lockctl recover --file errored.tfstate"
	}
	var kept recovery.Kept
	content, err := os.ReadFile(e.errored)
	if err == nil {
		kept, err = recovery.Keep(ctx, e.state.Backend, e.state.Key, e.lock, e.base, content)
	}
	if err != nil {
		e.setMark(mark{At: time.Now(), Unsaved: true})
		e.Say("could not store errored.tfstate: " + err.Error())
		return "What this run did is only in " + e.errored + ", so keep that file. " + doNotPush + "Run: " + e.state.Command("recover", "--file", e.errored)
	}
	// The new state has a higher serial. A copy stops every writer until its recovery raises that.
	e.clearMark()
	if kept.AsState {
		return e.client.Client + " could not save its state, so lockctl has stored " + e.errored + " as " + e.state.URL + ". Nothing is lost. Do not push that file; run: " + e.client.Client + " plan"
	}
	return "What this run did is kept in s3://" + e.state.States().Bucket + "/" + kept.CopyKey + ". " + doNotPush + e.state.recoverAdvice()
}

// cleanUp follows a client that died while the lock was still ours.
func (e *ending) cleanUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	if err := unfinished.MendDigest(ctx, e.state.Backend, e.state.Key, lock.Record{Info: e.lock.Info()}); err != nil {
		e.Warn("could not check the digest that " + e.client.Client + " left: " + err.Error())
	}
	if m := e.readMark(); m != nil && e.client.Applies() {
		m.At = time.Now()
		e.setMark(*m)
		if e.makePlansStale(ctx, e.client) == nil { // Otherwise the release tries again.
			e.Say(e.client.Client + " did not finish, so every plan that was saved before now has been made stale")
		}
	}
}

// writtenAt is zero for a file that is not there.
func writtenAt(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

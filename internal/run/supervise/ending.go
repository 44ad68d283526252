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
	// job is nil if the client's state is in doubt, so that nothing of the client's may be stored.
	job  *job
	base recovery.Base

	// errored is the path of errored.tfstate, and erroredBefore the time of any earlier one.
	errored       string
	erroredBefore time.Time
	// marked is set if the mark on the lock is this client's own.
	marked bool
}

// begin comes just before the client starts.
func (e *ending) begin(g *guard, c *Client) {
	e.errored, _ = filepath.Abs(c.Path("errored.tfstate")) // The client could not work without a directory either.
	e.erroredBefore = writtenAt(e.errored)
	if !c.Applies() || g.OnExpired == Take {
		return
	}
	m := g.readMark()
	if e.marked = m == nil; e.marked {
		m = &mark{At: time.Now()}
	}
	if m.Serial == nil && len(e.base.Data()) > 0 {
		m.Serial = new(serialOf(e.base.Data()))
	}
	g.setMark(*m)
}

func (e *ending) finish(ctx context.Context, g *guard, c *Client, ended child.Result, err error) Result {
	result := Result{Status: ended.Status, Err: err}
	switch {
	case e.leftErrored(c, ended):
		result.Advice, result.unsaved = e.keep(ctx, g, c), true
	case !ended.Aborted && !ended.Killed || !c.WritesState():
		if e.marked {
			g.clearMark()
		}
	case g.lock.Err() != nil:
		result.Advice = "What this run created since it last saved is in no state. Run plan, and import what exists already."
	default:
		e.cleanUp(ctx, g, c)
	}
	return result
}

// leftErrored reports whether this client has written errored.tfstate. A run in another
// workspace of the same directory may have done so, and a wrapper may hide a failure.
func (e *ending) leftErrored(c *Client, ended child.Result) bool {
	if !c.WritesState() || writtenAt(e.errored).Equal(e.erroredBefore) || ended.Status == 0 && !c.wrapped() {
		return false
	}
	content, _ := os.ReadFile(e.errored) // keep reports a failure.
	base, baseErr := state.ParseHeader(e.base.Data())
	errored, err := state.ParseHeader(content)
	return baseErr != nil || err != nil || errored.Lineage == base.Lineage
}

// keep stores errored.tfstate, and returns the sentences that say where the work is.
func (e *ending) keep(ctx context.Context, g *guard, c *Client) string {
	const doNotPush = "Do not push errored.tfstate, which could overwrite another run's work. "
	if e.job == nil {
		return "What this run did is only in " + e.errored + ". " + doNotPush + "In its directory, run: lockctl recover --file errored.tfstate"
	}
	var kept recovery.Kept
	content, err := os.ReadFile(e.errored)
	if err == nil {
		kept, err = recovery.Keep(ctx, g.state.Backend, g.state.Key, g.lock, e.base, content)
	}
	if err != nil {
		g.setMark(mark{At: time.Now(), Unsaved: true})
		g.Say("could not store errored.tfstate: " + err.Error())
		return "What this run did is only in " + e.errored + ", so keep that file. " + doNotPush + "Run: " + g.state.Command("recover", "--file", e.errored)
	}
	// The new state has a higher serial. A copy stops every writer until its recovery raises that.
	g.clearMark()
	if kept.AsState {
		return c.Client + " could not save its state, so lockctl has stored " + e.errored + " as " + g.state.URL + ". Nothing is lost. Do not push that file; run: " + c.Client + " plan"
	}
	return "What this run did is kept in s3://" + g.state.States().Bucket + "/" + kept.CopyKey + ". " + doNotPush + e.job.recoverAdvice()
}

// cleanUp follows a client that died while the lock was still ours.
func (e *ending) cleanUp(ctx context.Context, g *guard, c *Client) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	if err := unfinished.MendDigest(ctx, g.state.Backend, g.state.Key, lock.Record{Info: g.lock.Info()}); err != nil {
		g.Warn("could not check the digest that " + c.Client + " left: " + err.Error())
	}
	if m := g.readMark(); m != nil && c.Applies() {
		m.At = time.Now()
		g.setMark(*m)
		if g.makePlansStale(ctx, c) == nil { // Otherwise the release tries again.
			g.Say(c.Client + " did not finish, so every plan that was saved before now has been made stale")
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

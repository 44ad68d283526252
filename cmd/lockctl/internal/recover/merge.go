package recovercmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

// A source is a failed run's state, from a copy in the bucket or else from a file.
type source struct {
	run     recovery.Run
	waiting *recovery.Copy
	file    string
	// baseVersion is the version that stands in for a file's base, if one was found.
	baseVersion string
}

// A storedState is the state that runs are merged into.
type storedState struct {
	data []byte
	// session is nil in a dry run.
	session *state.Session
	// staleDigest is set if Terraform would refuse the state, so that it must be written even without a change.
	staleDigest bool
}

// recoverAll merges the file or, if that is nil, the copies that wait.
func (j *job) recoverAll(ctx context.Context, file []byte) error {
	if err := j.CheckLockIsKnown(j.dryRun); err != nil {
		return err
	}
	if file == nil {
		if copies, err := j.waiting(ctx); err != nil || len(copies) == 0 {
			return err
		}
	}
	if j.dryRun {
		data, err := j.Backend.States().ReadUnchecked(ctx, j.Target.Key)
		if err == nil {
			err = j.mergeAll(ctx, file, &storedState{data: data})
		}
		if err == nil {
			j.Console.Say("dry run: nothing was written")
		}
		return err
	}
	return j.Locked(ctx, j.request, func(hold *protocol.Hold) error {
		into, err := read(ctx, j.Backend.States().Session(j.Target.Key, hold))
		if err != nil {
			return err
		}
		return j.mergeAll(ctx, file, into)
	})
}

// read accepts a stale digest, because the run may have failed between writing the state and its digest.
func read(ctx context.Context, session *state.Session) (s *storedState, err error) {
	s = &storedState{session: session}
	if s.data, err = session.Read(ctx); errors.Is(err, state.ErrDigestMismatch) {
		s.staleDigest = true
		s.data, err = session.ReadUnchecked(ctx)
	}
	return s, err
}

// mergeAll takes the copies oldest first, and stops at one that leaves something to settle.
func (j *job) mergeAll(ctx context.Context, file []byte, into *storedState) error {
	if file != nil {
		from, err := j.sourceOfFile(ctx, file)
		if err != nil {
			return err
		}
		if from.waiting == nil && mayFollow(file, into.data) {
			j.Console.Warn("the failed run may or may not have started from the stored state, so some of its changes may be left out; " +
				"if you know that nobody has applied since, terraform state push stores the file whole")
		}
		return j.merge(ctx, from, into)
	}
	// Whoever had the lock before us may have recovered some.
	copies, err := j.waiting(ctx)
	if err != nil {
		return err
	}
	for i, c := range copies {
		run, err := c.Load(ctx, j.Backend)
		if err != nil {
			return j.advise(fmt.Errorf("%s: %w", j.url(c), err), source{waiting: &c})
		}
		if err := j.merge(ctx, source{run: run, waiting: &c}, into); err != nil {
			return err
		}
		if j.result.Unfinished {
			j.reportLaterCopies(len(copies) - i - 1)
			break
		}
	}
	return nil
}

// mayFollow reports whether the serials allow that nobody has written the state since the file's run started.
func mayFollow(file, stored []byte) bool {
	after, _ := state.ParseHeader(file)
	before, err := state.ParseHeader(stored)
	return err == nil && !before.Encrypted && before.Lineage == after.Lineage && before.Serial < after.Serial
}

// sourceOfFile finds a file's base: in a copy of the same file, or else among the state's versions.
func (j *job) sourceOfFile(ctx context.Context, file []byte) (source, error) {
	copies, _ := recovery.Waiting(ctx, j.Backend, j.Target.Key) // A file needs no access to copies.
	for _, c := range copies {
		if run, err := c.Load(ctx, j.Backend); err == nil && bytes.Equal(run.Errored, file) {
			return source{run: run, waiting: &c, file: j.file}, nil
		}
	}
	base, version, err := recovery.FindBase(ctx, j.Backend.Bucket(), j.Target.Key, file)
	switch {
	case errors.Is(err, lock.ErrAccessDenied) || errors.Is(err, s3store.ErrArchived) || errors.Is(err, s3store.ErrNoVersion):
		j.Console.Warn("the state's earlier versions cannot be read: " + err.Error())
	case err != nil && !errors.Is(err, s3store.ErrNoVersions):
		return source{}, err
	}
	return source{run: recovery.Run{Errored: file, Base: base}, file: j.file, baseVersion: version}, nil
}

// merge writes the state before it deletes the copy. After a crash in between, merging again changes nothing.
func (j *job) merge(ctx context.Context, from source, into *storedState) error {
	merge, err := from.run.Merge(into.data, j.depose)
	if err != nil {
		return j.advise(err, from)
	}
	r := resultOf(from).with(merge)
	if err := j.show(r); err != nil {
		return err
	}
	content := merge.Content
	if content == nil && into.staleDigest {
		content = into.data
	}
	finished := merge.Settled() && from.waiting != nil
	if !j.dryRun && (content != nil || finished) {
		if err := j.Console.Confirm(ctx, j.yes, question(merge)); err != nil {
			return err
		}
		err := j.write(ctx, into, content, &r)
		if err == nil && finished {
			err = j.deleteMerged(ctx, *from.waiting)
			r.CopyDeleted = err == nil
		}
		if err != nil {
			j.result.Runs, j.result.Unfinished = append(j.result.Runs, r), true
			return err
		}
	}
	if content != nil {
		into.data, into.staleDigest = content, false
	}
	j.result.Runs, j.result.Unfinished = append(j.result.Runs, r), !merge.Settled()
	j.sayWhatIsNext(r, from)
	return nil
}

func (j *job) deleteMerged(ctx context.Context, c recovery.Copy) error {
	if err := c.Delete(ctx, j.Backend); err != nil {
		return cli.AdvisedError{
			Err:    fmt.Errorf("the state has all of the copy, but the copy could not be deleted: %w", err),
			Advice: "To finish: " + j.Target.Command("recover"),
		}
	}
	return nil
}

func question(merge recovery.Merge) string {
	if merge.Content == nil && merge.Settled() {
		return "The state needs nothing from this run. Finish its recovery?"
	}
	return "This changes the state, and not the infrastructure. Store it?"
}

// write stores content, unless it is nil.
func (j *job) write(ctx context.Context, into *storedState, content []byte, r *runResult) error {
	if content == nil {
		return nil
	}
	if err := into.session.Inherit(ctx, ""); err != nil {
		return err
	}
	replaced := j.Backend.Bucket().KeptVersion(ctx, j.Target.Key)
	if err := into.session.Write(ctx, content); err != nil {
		return err
	}
	r.Stored, r.Replaced = true, replaced
	j.Console.Say(fmt.Sprintf("stored %s with serial %d; run terraform plan to compare it with what exists", j.Target.URL(), r.Serial))
	if t := j.Target; t.Mode == protocol.ModeS3 && t.Config.DynamoDBTable != "" {
		j.Console.Warn("table " + t.Config.DynamoDBTable + " was left out; if it has a digest, Terraform refuses the state until you run: " +
			t.StateCommand("migrate repair"))
	}
	if replaced == "" {
		return nil
	}
	r.Undo = j.Target.Command("restore", "--version", replaced)
	if j.JSON {
		return nil
	}
	return j.Console.Print("To undo: " + r.Undo + "\n")
}

// advise adds the next step to an error that keeps a run from being merged at all.
func (j *job) advise(err error, from source) error {
	var advice string
	switch {
	case errors.Is(err, recovery.ErrStateGone):
		advice = "Restore the state first. To see its versions: " + j.Target.Command("history")
	case errors.Is(err, recovery.ErrUnreadable):
		advice = "To delete the copy: " + j.Target.Command("recover", "--discard")
	case !errors.Is(err, recovery.ErrEncrypted) && !errors.Is(err, recovery.ErrOtherLineage) && !errors.Is(err, state.ErrNotState):
		return err
	case from.waiting != nil:
		advice = "To take the copy out of the bucket and work on it by hand: " + j.Target.Command("recover", "--output", "errored.tfstate", "--discard")
	case errors.Is(err, recovery.ErrEncrypted):
		advice = "If nobody has applied since the failed run, store the file with tofu state push."
	default:
		advice = "Check that the target and its workspace are those of the failed run."
	}
	return cli.AdvisedError{Err: err, Advice: advice}
}

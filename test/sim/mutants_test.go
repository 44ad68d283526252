//go:build long

package sim

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// A mutant is the real code with one safeguard taken out.
type mutant struct {
	name string
	// The text old must stand exactly once in the file, which is under internal, and within a function.
	file, old, new string
	// The test must then fail, with a breach of this promise.
	test   string
	breaks promise
}

const seeded = "TestPromisesHoldUnderFaults"

var mutants = []mutant{
	{
		"own-nonce read-back", "protocol/claim.go",
		"if c.owns(found) {", "if c.owns(found) && found.Serial == c.current.Serial {",
		seeded, noAccident,
	},
	{
		"read before a repeated delete", "protocol/remove.go",
		`!r.done; revision = "" {`, "!r.done; revision = known {",
		seeded, noRemoval,
	},
	{
		"read before a first delete on MinIO", "protocol/remove.go",
		"if !s.Trusted || r.uncertain {", "if r.uncertain {",
		seeded, noRemoval,
	},
	{
		"conditional state write", "state/write.go",
		"Objects.Put(ctx, w.key, w.data, w.etag)", "Objects.Overwrite(ctx, w.key, w.data)",
		seeded, noLostUpdate,
	},
	{
		"conditional state write, by porcupine alone", "state/write.go",
		"Objects.Put(ctx, w.key, w.data, w.etag)", "Objects.Overwrite(ctx, w.key, w.data)",
		seeded, stateHistory,
	},
	{"lease margin", "protocol/expiry.go", "return lease - lease/6", "return lease", seeded, exclusion},
	{"lease margin, by porcupine alone", "protocol/expiry.go", "return lease - lease/6", "return lease", seeded, lockHistory},
	{"dual roll-back", "protocol/acquire.go", "if c.held() || c.unsure {", "if len(a.claims) == 1 && (c.held() || c.unsure) {", seeded, noAccident},
	{
		"digest deleted first", "state/write.go",
		"w.takeTicket(ctx); err", "ctx.Err(); err",
		seeded, readable,
	},
	{
		"digest's ticket", "state/digest.go",
		"ticket := uuid.NewString()", "ticket := uuid.Nil.String()",
		"TestALateDigestAndACrashLeaveTheStateReadable", readable,
	},
	{"expiry of leases alone", "protocol/expiry.go", "if found.Lease > 0 {", "if found.Exists() {", seeded, onlyLeases},
	{"expiry", "protocol/expiry.go", "if found.Lease > 0 {", "if false {", seeded, liveness},
	{"Inspect's errors", "protocol/inspect.go", "if err := join(errs...); err != nil {", "if err := join(errs[:0]...); err != nil {", seeded, noGuess},
	{
		"ending the call after an unanswered roll-back", "protocol/acquire.go",
		"if deleteInFlight {", "if false {",
		"TestALateRollBackNeverRemovesTheRetrysLock", exclusion,
	},
	{
		"lease counted from the write that landed", "protocol/claim.go",
		"c.current = landed", "c.current = landed; c.current.sent = c.failed[c.serial].sent",
		"TestALeaseCountsFromTheCreateThatLandedNotFromItsRetry", exclusion,
	},
	{
		"deadline watched while a renewal waits", "protocol/schedule.go",
		"if h.supervised {\n\t\t<-renewing", "if true {\n\t\t<-renewing",
		"TestALeaseThatGetsNoTurnToRenewEndsBeforeItIsTakenOver", exclusion,
	},
	{"one second for a confirmation", "protocol/confirm.go", "return max(freshFor,", "return max(time.Minute,", seeded, fenced},
	{
		"no confirmation during a lapse", "protocol/confirm.go", "return h.TimeLeft() > 0", "return true",
		"TestReadsAloneDoNotConfirmALapsedLease", fenced,
	},
	{"renewal after a lapse", "protocol/hold.go", "supervised: supervised,", "", seeded, noGuess},
	{"veto", "protocol/terms.go", "return vetoError{err}", "return nil", seeded, approval},
	{
		"holder's doubt of a late renewal", "protocol/revive.go", "c.recreated = true", "",
		"TestARenewalThatRecreatesALockLongAfterItsReadConfirmsNoOne", fenced,
	},
	{
		"guest's doubt of a late renewal", "protocol/guest.go", "!g.mayBeRecreated(*r, now)", "true",
		"TestARenewalThatRecreatesALockLongAfterItsReadConfirmsNoOne", fenced,
	},
	{
		"outdated write as a loss", "protocol/confirm.go", "stored.outdates(found)", "stored == nil",
		"TestAnOutdatedWriteThatBringsALockBackConfirmsNoOne", fenced,
	},
	{"resuming only that lock", "protocol/resume.go", "!r.isThatLock(c.seen.Object) || c == first", "c == first", seeded, continuity},
	{
		"first of two resumers wins", "protocol/resume.go", "c == first && r.hasRival(0)", "c == nil",
		"TestOfTwoThatResumeTheSameRecordOnlyTheFirstSucceeds", continuity,
	},
	{
		"lockfile read before a resumer tries the item again", "protocol/resume.go", "if c != first && !c.held() {", "if false {",
		"TestTheItemGoesToTheResumerThatHasTheLockfile", continuity,
	},
	{
		"lockfile read after a resumer has the item", "protocol/resume.go", "if len(r.claims) > 1 {", "if false {",
		"TestTheItemGoesToTheResumerThatHasTheLockfile", continuity,
	},
	{
		"release of a half that cannot be resumed", "protocol/resume.go", "r.giveUp(ctx))", "ctx.Err())",
		"TestAResumeThatMeetsTheReleaseLeavesNoHalfBehind", noAccident,
	},
	{
		"only the head tries", "protocol/queuewait.go", "if w.free && w.mayTry() {", "if w.free {",
		"TestWaitersAreServedInOrderOfArrival", inTurn,
	},
	{"removal of dead waiters", "protocol/queuewait.go", `idle := w.idleHead != "" &&`, "idle := false &&", seeded, liveness},
	{
		"place kept by a removed waiter", "protocol/queue.go", "return q.wasAhead[w.Nonce]", "return true",
		"TestALateDeleteOfAnEmptyQueueCostsNoWaiterItsTurn", inTurn,
	},
	{
		"old place in a queue whose numbers began again", "protocol/queue.go", "if q.wasListed {", "if false {",
		"TestAWaiterComesBackBeforeThoseWhoStartedANewQueue", inTurn,
	},
	{
		"removal of waiters that are passed over", "protocol/queuewait.go", "idle || w.passedOver()", "idle",
		"TestKilledWaitersStarveNoOneWhileOthersKeepTheLockBusy", inTurn,
	},
	{
		"giving way to a head that was only passed over", "protocol/queuewait.go", "if !headIdle || len(w.ahead) > 1 {", "if len(w.ahead) > 1 {",
		"TestAHeadThatWasOnlyPassedOverIsGivenTimeToComeBack", inTurn,
	},
	{
		"giving way to those who were removed too", "protocol/queuewait.go", "(*w.yieldedAt) >= returnTime", "(*w.yieldedAt) >= 0",
		"TestALateDeleteOfAnEmptyQueueCostsNoWaiterItsTurn", inTurn,
	},
	{
		"waiting without a queue that fails", "protocol/queuewait.go", "return w.run(ctx)", "return w.queue.unusable",
		"TestAnUnusableQueueGivesOneWarningAndThePlainWait", liveness,
	},
	{
		"ETag kept after a read-back", "state/write.go",
		"case etag != w.etag:\n\t\tw.", "case etag != w.etag: w.setKnown(etag)\n\t\tw.",
		"TestAReadBackNeverAdoptsAnotherWritersETag", noLostUpdate,
	},
}

// This builds nothing, so it also runs with -short, where the mutants do not.
func TestEveryMutantStillFitsTheCode(t *testing.T) {
	listed, err := exec.CommandContext(t.Context(), os.Args[0], "-test.list", "^Test").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			m.branch(t)
			if !slices.Contains(strings.Fields(string(listed)), m.test) {
				t.Errorf("there is no %s: bring this mutant up to date", m.test)
			}
		})
	}
}

func TestRemovingASafeguardIsCaught(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the simulation again")
	}
	program := buildWithMutants(t)
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), program, "-test.run", "^"+m.test+"$", "-test.timeout", "10m", "-promise", string(m.breaks))
			cmd.Env = append(os.Environ(), mutantVariable+"="+m.name)
			out, err := cmd.CombinedOutput()
			for line := range strings.Lines(string(out)) {
				if err != nil && strings.Contains(line, "broke "+string(m.breaks)+":") {
					t.Log(strings.TrimSpace(line))
					return
				}
			}
			t.Errorf("%s did not find a breach of %s (%v):\n%s", m.test, m.breaks, err, out)
		})
	}
}

package sim

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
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
		"own-nonce read-back", "protocol/lock_lost_reply.go",
		"if c.owns(found) {", "if c.owns(found) && found.Serial == c.current.Serial {",
		seeded, noAccident,
	},
	{
		"read before a repeated delete", "protocol/lock_release.go",
		`!r.done; revision = "" {`, "!r.done; revision = known {",
		seeded, noRemoval,
	},
	{
		"read before a first delete on MinIO", "protocol/lock_release.go",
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
	{"lease margin", "protocol/lease_hold.go", "return lease - lease/6", "return lease", seeded, exclusion},
	{"lease margin, by porcupine alone", "protocol/lease_hold.go", "return lease - lease/6", "return lease", seeded, lockHistory},
	{"dual roll-back", "protocol/lock_acquire.go", "if c.held() || c.sent.unsure {", "if len(a.claims) == 1 && (c.held() || c.sent.unsure) {", seeded, noAccident},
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
	{"expiry of leases alone", "protocol/lock_claim.go", "if found.Lease > 0 {", "if found.Exists() {", seeded, onlyLeases},
	{"expiry", "protocol/lock_claim.go", "if found.Lease > 0 {", "if false {", seeded, liveness},
	{"Inspect's errors", "protocol/lock_inspect.go", "if err := join(errs...); err != nil {", "if err := join(errs[:0]...); err != nil {", seeded, noGuess},
	{
		"ending the call after an unanswered roll-back", "protocol/lock_acquire.go",
		"if deleteInFlight {", "if false {",
		"TestALateRollBackNeverRemovesTheRetrysLock", exclusion,
	},
	{
		"lease counted from the write that landed", "protocol/lock_lost_reply.go",
		"delete(c.sent.failed, found.Serial)", "c.current.sent = c.sent.failed[c.sent.serial].sent",
		"TestALeaseCountsFromTheCreateThatLandedNotFromItsRetry", exclusion,
	},
	{
		"deadline watched while a renewal waits", "protocol/lease_schedule.go",
		"if h.supervised() {\n\t\t<-renewing", "if true {\n\t\t<-renewing",
		"TestALeaseThatGetsNoSlotToRenewEndsBeforeItIsTakenOver", exclusion,
	},
	{"one second for a confirmation", "protocol/supervise_confirm.go", "return max(freshFor,", "return max(time.Minute,", seeded, fenced},
	{
		"no confirmation during a lapse", "protocol/supervise_confirm.go", "return h.TimeLeft() > 0", "return true",
		"TestReadsAloneDoNotConfirmALapsedLease", fenced,
	},
	{"renewal after a lapse", "protocol/lock_hold.go", "if a.supervisor.Supervised {", "if false {", seeded, noGuess},
	{"veto", "protocol/supervise_takeover.go", "return vetoError{err}", "return nil", seeded, approval},
	{
		"holder's doubt of a late renewal", "protocol/supervise_late_renewal.go", "|| late ||", "|| late && false ||",
		"TestARenewalThatRecreatesALockLongAfterItsReadConfirmsNoOne", fenced,
	},
	{
		"guest's doubt of a late renewal", "protocol/supervise_guest.go", "!g.mayBeRecreated(*r, now)", "true",
		"TestARenewalThatRecreatesALockLongAfterItsReadConfirmsNoOne", fenced,
	},
	{
		"outdated write as a loss", "protocol/lock_hold.go", "stored.outdates(found)", "stored == nil && false",
		"TestAnOutdatedWriteThatBringsALockBackConfirmsNoOne", fenced,
	},
	{"suspension of both halves", "protocol/lease_renew.go", "|| lease != l.round.lease {", "{", seeded, noLeaseUnfenced},
	{"wait for the suspension", "protocol/supervise_suspend.go", "case !status.changing:", "case true:", seeded, noLeaseUnfenced},
	{"lease counted during its suspension", "protocol/lease_hold.go", "|| status.suspended() {", "|| status.suspend {", seeded, exclusion},
	{
		"lease counted during its restoration", "protocol/lease_hold.go", "|| status.suspended() {", "|| status.suspend != status.changing {",
		"TestALeaseCountsFromARestorationThatSeemedToFail", exclusion,
	},
	{
		"holder's doubt of a late suspension", "protocol/supervise_late_renewal.go", "case !c.timelyByOurClock(read):", "case lease > 0 && !c.timelyByOurClock(read):",
		"TestASuspensionThatRecreatesALockIsALoss", fenced,
	},
	{
		"guest's doubt of a late suspension", "protocol/supervise_guest.go", "o.Lease == 0 && (!r.previous.Exists() || len(r.formerNonces) > 0)", "o.Lease == 0",
		"TestASuspensionThatRecreatesALockIsALoss", fenced,
	},
	{
		"repeat of a slow suspension", "protocol/supervise_late_renewal.go", "return errSlowSuspension", "return nil",
		"TestASlowSuspensionLeavesNoGuestInDoubt", liveness,
	},
	{"mark in the take-over", "protocol/supervise_takeover.go", "c.draft = draft", "_ = c", seeded, markKept},
	{
		"mark in the lockfile before the item", "protocol/supervise_takeover.go", "if lockfile.hasOldOperation() {", "if false {",
		"TestBothHalvesCarryTheMarkWhenOnlyTheItemWasDead", markKept,
	},
	{
		"mark left by a take-over that fails", "protocol/lock_acquire.go", "if a.mustLeaveMark() {", "if false {",
		"TestAnInterruptedTakeOverLeavesItsMarkForTheNextRun", markKept,
	},
	{"abandonment of statelock's records alone", "protocol/supervise_takeover.go", `!= nil && c.seen.Nonce != ""`, "!= nil && c.seen.Exists()", seeded, onlyLeases},
	{"abandonment of no seal", "protocol/supervise_takeover.go", "&& !c.seen.Seal &&", "&&", seeded, noRemoval},
	{
		"refused read returned at once", "protocol/supervise_confirm.go", "refusals[i] = err", "",
		"TestConfirmReturnsALastingRefusalAtOnceAndCanSucceedLater", liveness,
	},
	{
		"refused renewal returned at once", "protocol/supervise_confirm.go", "if status.refused {", "if false {",
		"TestConfirmReturnsALastingRefusalAtOnceAndCanSucceedLater", liveness,
	},
	{"passing failures waited through", "protocol/supervise_confirm.go", "if retry.Lasting(first, err) {", "if err != nil || first != nil {", seeded, noGuess},
	{"guest that follows a Resume", "protocol/lock_resume.go", "c.sent.serial = max(c.sent.serial, c.seen.Serial)", "", seeded, noGuess},
	{
		"guest's distrust of a resumer's clock", "protocol/supervise_guest.go", "return r.previousAsked", "return r.latest.Written",
		"TestAGuestCountsAResumedLeaseByItsOwnClock", fenced,
	},
	{
		"guest shut out by a reused ID", "protocol/supervise_guest.go", " && a.Info.Created.Equal(b.Info.Created)", "",
		"TestAGuestDoesNotFollowItsIDToALaterLock", fenced,
	},
	{"resuming only that lock", "protocol/lock_resume.go", "!r.isThatLock(c.seen.Object) || c == first", "c == first", seeded, continuity},
	{
		"first of two resumers wins", "protocol/lock_resume.go", "c == first && r.hasRival(0)", "c == nil",
		"TestOfTwoThatResumeTheSameRecordOnlyTheFirstSucceeds", continuity,
	},
	{
		"lockfile read before a resumer tries the item again", "protocol/lock_resume.go", "if c != first && !c.held() {", "if false {",
		"TestTheItemGoesToTheResumerThatHasTheLockfile", continuity,
	},
	{
		"lockfile read after a resumer has the item", "protocol/lock_resume.go", "if len(r.claims) > 1 {", "if false {",
		"TestTheItemGoesToTheResumerThatHasTheLockfile", continuity,
	},
	{
		"release of a half that cannot be resumed", "protocol/lock_resume.go", "r.giveUp(ctx))", "ctx.Err())",
		"TestAResumeThatMeetsTheReleaseLeavesNoHalfBehind", noAccident,
	},
	{
		"only the head tries", "protocol/queue_wait.go", "if w.free && w.mayTry() {", "if w.free {",
		"TestWaitersAreServedInOrderOfArrival", inTurn,
	},
	{"removal of dead waiters", "protocol/queue_wait.go", `idle := w.idleHead != "" &&`, "idle := false &&", seeded, liveness},
	{
		"place kept by a removed waiter", "protocol/queue_object.go", "return q.wasAhead[w.Nonce]", "return true",
		"TestALateDeleteOfAnEmptyQueueCostsNoWaiterItsTurn", inTurn,
	},
	{
		"old place in a queue whose numbers began again", "protocol/queue_object.go", "if q.wasListed {", "if false {",
		"TestAWaiterComesBackBeforeThoseWhoStartedANewQueue", inTurn,
	},
	{
		"removal of waiters that are passed over", "protocol/queue_wait.go", "idle || w.passedOver()", "idle",
		"TestKilledWaitersStarveNoOneWhileOthersKeepTheLockBusy", inTurn,
	},
	{
		"giving way to a head that was only passed over", "protocol/queue_wait.go", "if !headIdle || len(w.ahead) > 1 {", "if len(w.ahead) > 1 {",
		"TestAHeadThatWasOnlyPassedOverIsGivenTimeToComeBack", inTurn,
	},
	{
		"giving way to those who were removed too", "protocol/queue_wait.go", "(*w.evictedAt) >= returnTime", "(*w.evictedAt) >= 0",
		"TestALateDeleteOfAnEmptyQueueCostsNoWaiterItsTurn", inTurn,
	},
	{
		"waiting without a queue that fails", "protocol/queue_wait.go", "return w.run(ctx)", "return w.queue.unusable",
		"TestAnUnusableQueueGivesOneWarningAndThePlainWait", liveness,
	},
	{
		"ETag kept after a read-back", "state/lost_reply.go",
		"case etag != w.etag:\n\t\tw.", "case etag != w.etag: w.setKnown(etag)\n\t\tw.",
		"TestAReadBackNeverAdoptsAnotherWritersETag", noLostUpdate,
	},
}

// This builds nothing, so it is in every run. The mutants themselves need the build tag long.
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

// A branch is code to insert at the start of a function. If its mutant is on, it runs a
// changed copy of that function's body and returns.
type branch struct {
	path, source string
	offset       int
	code         string
}

// branch fails the test unless the mutant's old text is there once, as code in a function.
func (m mutant) branch(t *testing.T) branch {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "..", "internal", m.file))
	if err != nil {
		t.Fatal(err)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	source := string(content)
	if n := strings.Count(source, m.old); n != 1 {
		t.Fatalf("%q stands %d times in internal/%s, not once: bring this mutant up to date", m.old, n, m.file)
	}
	before, _, _ := strings.Cut(source, m.old)
	if line := before[strings.LastIndex(before, "\n")+1:]; strings.Contains(line, "//") {
		t.Fatalf("%q stands only in a comment of internal/%s: bring this mutant up to date", m.old, m.file)
	}
	file, err := parser.ParseFile(token.NewFileSet(), path, source, 0)
	if err != nil {
		t.Fatal(err)
	}
	offset := func(p token.Pos) int { return int(p - file.FileStart) }
	for _, declaration := range file.Decls {
		f, ok := declaration.(*ast.FuncDecl)
		if !ok || len(before) < offset(f.Body.Pos()) || len(before) >= offset(f.End()) {
			continue
		}
		resultsAndBody := strings.Replace(source[offset(f.Type.Params.End()):offset(f.End())], m.old, m.new, 1)
		call := "return func() " + resultsAndBody + "()"
		if f.Type.Results == nil {
			call = "func() " + resultsAndBody + "(); return"
		}
		return branch{path, source, offset(f.Body.Lbrace) + 1, fmt.Sprintf("if mutantOn == %q { %s };", m.name, call)}
	}
	t.Fatalf("%q stands in no function of internal/%s: bring this mutant up to date", m.old, m.file)
	return branch{}
}

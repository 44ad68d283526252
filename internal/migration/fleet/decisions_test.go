package fleet

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/tf/scan"
	"github.com/statelock/statelock/lock"
)

const table = "locks"

// A trait is one fact about a state.
type trait func(*State)

// stateWith returns a state that exists, is free and has no digest, but for the traits.
func stateWith(traits ...trait) *State {
	s := &State{Status: cutover.Status{Key: "app.tfstate", ETag: "etag", Digest: cutover.DigestNone}}
	for _, apply := range traits {
		apply(s)
	}
	s.byKey = []*cutover.Status{&s.Status}
	return s
}

func digest(d cutover.Digest) trait { return func(s *State) { s.Digest = d } }

func lockedBy(r lock.Record) trait {
	return func(s *State) { s.Lock.Records = append(s.Lock.Records, r) }
}

func declared(kind scan.Kind, lockfile bool, table string) trait {
	return func(s *State) {
		s.Declarations = append(s.Declarations, scan.Declaration{Kind: kind, File: "main.tf", UseLockfile: lockfile, DynamoDBTable: table})
	}
}

var (
	sealed     trait = func(s *State) { s.Sealed = true }
	recorded   trait = func(s *State) { s.Recorded = "md5" }
	changing   trait = func(s *State) { s.Changing = true }
	unreadable trait = func(s *State) { s.Err = lock.ErrAccessDenied }

	matches, stale, orphan = digest(cutover.DigestMatches), digest(cutover.DigestStale), digest(cutover.DigestOrphan)

	applying    = lockedBy(lock.Record{Status: lock.StatusHeld})
	deadLease   = lockedBy(lock.Record{Status: lock.StatusExpired, Lease: time.Minute})
	migrateRuns = lockedBy(lock.Record{Status: lock.StatusHeld, Lease: time.Minute, Info: lock.Info{Operation: cutover.Seal.Operation()}})
	// Without a lease, it would never run out for the next run to take it over.
	namedLikeMigrate = lockedBy(lock.Record{Status: lock.StatusHeld, Info: lock.Info{Operation: cutover.Seal.Operation()}})

	tableOnly    = declared(scan.KindBackend, false, table)
	tableByARN   = declared(scan.KindBackend, false, "arn:aws:dynamodb:eu-west-1:111122223333:table/"+table)
	dual         = declared(scan.KindBackend, true, table)
	lockfileOnly = declared(scan.KindBackend, true, "")
	noLock       = declared(scan.KindBackend, false, "")
	otherTable   = declared(scan.KindBackend, false, "others")
	tableReader  = declared(scan.KindRemoteState, false, table)
)

func TestTheNextStepIsTheFirstThatIsSafe(t *testing.T) {
	for name, c := range map[string]struct {
		state *State
		want  Step
	}{
		"unreadable":                       {stateWith(unreadable, stale, dual), StepCheckAccess},
		"split locks":                      {stateWith(tableOnly, lockfileOnly, stale), StepUseDual},
		"split locks that a seal has shut": {stateWith(tableOnly, lockfileOnly, sealed), StepRemoveTable},
		"a migrate run's lock":             {stateWith(dual, migrateRuns), StepRerun},
		"a dead lease":                     {stateWith(dual, deadLease), StepUnlock},
		"a write in progress":              {stateWith(dual, applying, stale), StepWait},
		"a state that keeps changing":      {stateWith(dual, changing, stale), StepWait},
		"an apply after the move":          {stateWith(lockfileOnly, sealed, applying), StepDropTable},
		"an orphan":                        {stateWith(dual, orphan), StepRepairOrphans},
		"a stale digest":                   {stateWith(dual, stale), StepRepair},
		"a stale digest that no one keeps": {stateWith(lockfileOnly, stale), StepSeal},
		"another table":                    {stateWith(otherTable), StepOtherTable},
		"no declaration":                   {stateWith(matches), StepCheckConfig},
		"only a reader":                    {stateWith(tableReader), StepCheckConfig},
		"the table alone":                  {stateWith(tableOnly, matches), StepAddLockfile},
		"the table by its ARN":             {stateWith(tableByARN, matches), StepAddLockfile},
		"no lock":                          {stateWith(noLock), StepAddLockfile},
		"both locks":                       {stateWith(dual, matches), StepSeal},
		"a digest behind a seal":           {stateWith(lockfileOnly, sealed, matches), StepSeal},
		"sealed, with the table":           {stateWith(dual, sealed), StepRemoveTable},
		"sealed, with a reader's table":    {stateWith(lockfileOnly, tableReader, sealed), StepRemoveTable},
		"moved":                            {stateWith(lockfileOnly, sealed), StepDropTable},
	} {
		f := &Fleet{Table: table, States: []*State{c.state}, repository: NewRepository([]string{"."}, c.state.Declarations, nil)}
		backends := map[scan.Declaration]bool{}
		for _, d := range c.state.Declarations {
			backends[d] = true
		}
		f.repository.record(f, backends)
		if got, _ := f.Next(c.state); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestOnlyWhatLosesStateOrStopsClientsIsAHazard(t *testing.T) {
	for name, c := range map[string]struct {
		state *State
		want  []Hazard
	}{
		"sound":                            {stateWith(matches, tableOnly, dual, tableByARN), nil},
		"stale":                            {stateWith(stale), []Hazard{HazardStale}},
		"stale during a write":             {stateWith(stale, applying), nil},
		"stale under a dead lease":         {stateWith(stale, deadLease), []Hazard{HazardStale}},
		"an orphan with split locks":       {stateWith(orphan, tableOnly, dual, lockfileOnly), []Hazard{HazardSplit, HazardOrphan}},
		"moved, with a digest and no seal": {stateWith(lockfileOnly, matches, recorded), []Hazard{HazardUnsealed}},
		"moved and sealed":                 {stateWith(lockfileOnly, sealed), nil},
		"never in the table":               {stateWith(lockfileOnly), nil},
		"two tables":                       {stateWith(tableOnly, otherTable), []Hazard{HazardSplit}},
		"a reader, which never locks":      {stateWith(lockfileOnly, tableReader), nil},
	} {
		if got := c.state.Hazards(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func plan(c cutover.Change, s *State) Result {
	return (&Fleet{Table: table, States: []*State{s}}).Plan(c)[0]
}

func TestAPlanChangesOnlyWhatNeedsItAndIsFree(t *testing.T) {
	changes := [...]cutover.Change{{Verb: cutover.Repair}, {Verb: cutover.Repair, Orphans: true}, {Verb: cutover.Seal}, {Verb: cutover.Unseal}}
	type outcomes = [len(changes)]Outcome
	for name, c := range map[string]struct {
		state *State
		want  outcomes
	}{
		"sound":                  {stateWith(matches), outcomes{Unchanged, Unchanged, Planned, Unchanged}},
		"stale":                  {stateWith(stale), outcomes{Planned, Planned, Planned, Unchanged}},
		"an orphan":              {stateWith(orphan), outcomes{Orphaned, Planned, Orphaned, Unchanged}},
		"sealed":                 {stateWith(sealed), outcomes{Unchanged, Unchanged, Unchanged, Planned}},
		"a digest behind a seal": {stateWith(sealed, matches), outcomes{Unchanged, Unchanged, Planned, Planned}},
		"locked":                 {stateWith(stale, applying), outcomes{Locked, Locked, Locked, Unchanged}},
		"a migrate run's lock":   {stateWith(sealed, migrateRuns), outcomes{Planned, Planned, Planned, Planned}},
		"a lock named like one":  {stateWith(stale, namedLikeMigrate), outcomes{Locked, Locked, Locked, Unchanged}},
		"unreadable":             {stateWith(unreadable), outcomes{Failed, Failed, Failed, Failed}},
	} {
		for i, change := range changes {
			r := plan(change, c.state)
			if needsReason := r.Outcome != Planned && r.Outcome != Unchanged; r.Outcome != c.want[i] || needsReason != (r.Reason != nil) {
				t.Errorf("%s, %+v: got %s (%v), want %s", name, change, r.Outcome, r.Reason, c.want[i])
			}
		}
	}
}

func TestAPlanWarnsOfTheBackendsThatItWorksAgainst(t *testing.T) {
	for _, c := range []struct {
		verb  cutover.Verb
		state *State
		want  string
	}{
		{cutover.Seal, stateWith(dual, tableReader), ""},
		{cutover.Seal, stateWith(noLock), "takes no lock"},
		{cutover.Seal, stateWith(tableOnly), "shuts it out until"},
		{cutover.Seal, stateWith(otherTable), "uses table others"},
		{cutover.Unseal, stateWith(sealed, dual), ""},
		{cutover.Unseal, stateWith(sealed, lockfileOnly), "uses only the lockfile"},
		{cutover.Repair, stateWith(stale, lockfileOnly), "uses only the lockfile"},
	} {
		got := strings.Join(plan(cutover.Change{Verb: c.verb}, c.state).Warnings, "\n")
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s of %+v: got %q, want %q", c.verb, c.state.Declarations, got, c.want)
		}
	}
}

func TestAHeldStateIsAFailureIfOurOwnLockMayRemain(t *testing.T) {
	held := &lock.HeldError{}
	if got := outcomeOf(false, held); got != Locked {
		t.Errorf("held: got %s", got)
	}
	if got := outcomeOf(false, errors.Join(&lock.UnknownOutcomeError{}, held)); got != Failed {
		t.Errorf("held, and a lock may remain: got %s", got)
	}
}

func TestADeclarationIsFoundByTheKeyOfEachOfItsWorkspaces(t *testing.T) {
	x := scope.NewIndex([]scan.Declaration{
		{Kind: scan.KindBackend, File: "backend", Key: "a/app.tfstate", WorkspaceKeyPrefix: "env:"},
		{Kind: scan.KindBackend, File: "bare", Key: "db.tfstate"},
		{Kind: scan.KindRemoteState, File: "reader", Key: "a/app.tfstate", WorkspaceKeyPrefix: "env:", Workspace: "blue"},
	})
	for key, want := range map[string][]string{
		"a/app.tfstate": {"backend"}, "env:/green/a/app.tfstate": {"backend"}, "env:/blue/a/app.tfstate": {"reader", "backend"},
		"blue/db.tfstate": {"bare"}, "env:/blue/db.tfstate": nil, "env:/a/app.tfstate": nil,
	} {
		var got []string
		for _, d := range x.Find(key) {
			got = append(got, d.File)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", key, got, want)
		}
	}
}

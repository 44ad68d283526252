package fleet

import (
	"slices"

	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/tf/scan"
)

// A Step is the next safe thing to do for a state.
type Step string

// The steps.
const (
	StepCheckAccess   Step = "check-access"
	StepUseDual       Step = "use-dual"
	StepRepair        Step = "repair"
	StepRepairOrphans Step = "repair-orphans"
	StepRerun         Step = "rerun"
	StepUnlock        Step = "unlock"
	StepWait          Step = "wait"
	StepOtherTable    Step = "other-table"
	StepCheckConfig   Step = "check-config"
	StepAddLockfile   Step = "add-lockfile"
	StepCorrectKey    Step = "correct-key"
	StepSeal          Step = "seal"
	StepNotYet        Step = "not-yet"
	StepRemoveTable   Step = "remove-table"
	StepCheckRest     Step = "check-rest"
	StepDropTable     Step = "drop-table"
	StepDone          Step = "done"
)

// Steps has the troubles first, and then the stages of a migration in order.
var Steps = []Step{
	StepCheckAccess, StepUseDual, StepRepair, StepRepairOrphans, StepRerun, StepUnlock, StepWait, StepOtherTable,
	StepCheckConfig, StepAddLockfile, StepSeal, StepCorrectKey, StepNotYet, StepRemoveTable, StepCheckRest, StepDropTable, StepDone,
}

// Next returns the state's next step, and the declarations that it is about.
func (f *Fleet) Next(s *State) (Step, []scan.Declaration) {
	var (
		writers      = where(s.Declarations, scan.Declaration.Writes)
		withTable    = where(s.Declarations, func(d scan.Declaration) bool { return d.Names(f.Table) })
		otherTable   = where(s.Declarations, func(d scan.Declaration) bool { return d.DynamoDBTable != "" && !d.Names(f.Table) })
		noLockfile   = where(s.Declarations, needsLockfile)
		aliased      = where(writers, func(d scan.Declaration) bool { return s.Exists() && s.isAliasedBy(d) })
		mustWait     = func(d scan.Declaration) bool { return d.Names(f.Table) && f.repository.Obstacle(d) != "" }
		lockfileOnly = len(writers) > 0 && !slices.ContainsFunc(writers, func(d scan.Declaration) bool { return d.Mode() != protocol.ModeS3 })
	)
	switch {
	case s.Err != nil:
		return StepCheckAccess, nil
	case f.Table == "" && len(noLockfile) > 0:
		return StepAddLockfile, noLockfile
	case f.Table == "":
		return StepDone, nil
	case s.locksAreSplit() && !s.Sealed:
		return StepUseDual, writers
	case s.LockedByMigrate():
		return StepRerun, nil
	case s.Locked() && !s.InUse():
		return StepUnlock, nil
	case s.InUse() && (!s.Sealed || s.Digest != cutover.DigestNone):
		return StepWait, nil
	case s.Digest == cutover.DigestOrphan:
		return StepRepairOrphans, nil
	case s.Digest == cutover.DigestStale && !lockfileOnly:
		// With lockfiles alone a repair would last one write, and let old checkouts in.
		return StepRepair, nil
	case len(otherTable) > 0:
		return StepOtherTable, otherTable
	case s.Sealed && s.Digest != cutover.DigestNone:
		return StepSeal, nil
	case len(aliased) > 0 && !s.Sealed:
		// The key must change before a lockfile can be added, and that changes the lock.
		return StepSeal, nil
	case len(aliased) > 0 && !slices.ContainsFunc(aliased, mustWait):
		return StepCorrectKey, aliased
	case s.Sealed && len(withTable) > 0:
		if waiting := where(withTable, mustWait); len(waiting) > 0 {
			return StepNotYet, waiting
		}
		return StepRemoveTable, withTable
	case len(noLockfile) > 0:
		return StepAddLockfile, noLockfile
	case s.Sealed:
		return StepDropTable, nil
	case len(writers) == 0:
		return StepCheckConfig, nil
	}
	return StepSeal, nil
}

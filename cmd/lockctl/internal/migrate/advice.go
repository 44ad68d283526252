package migrate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/migration/fleet"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/scan"
)

// These are placeholders, for a command that the user must run once for each of several states.
const (
	anyKey       = "KEY"
	anyWorkspace = "WORKSPACE"
)

// stepChanges are the steps that a command takes.
var stepChanges = map[fleet.Step]cutover.Change{
	fleet.StepRepair:        {Verb: cutover.Repair},
	fleet.StepRepairOrphans: {Verb: cutover.Repair, Orphans: true},
	fleet.StepSeal:          {Verb: cutover.Seal},
}

// A finding is a state, its next step, and the declarations that the step is about.
type finding struct {
	*fleet.State
	part  *part
	step  fleet.Step
	about []scan.Declaration
}

func (m *migration) findings() (all []finding) {
	for _, p := range m.parts {
		for _, s := range p.States {
			f := finding{State: s, part: p}
			if f.step, f.about = p.Next(s); f.step == fleet.StepDropTable && m.isIncomplete() {
				f.step = fleet.StepCheckRest
			}
			all = append(all, f)
		}
	}
	return all
}

// places returns the lines to change, each once.
func (f finding) places() (places []string) {
	for _, d := range f.about {
		switch f.step {
		case fleet.StepRemoveTable, fleet.StepNotYet, fleet.StepOtherTable:
			places = append(places, d.TablePlace())
		case fleet.StepAddLockfile:
			places = append(places, d.LockfilePlace())
		default:
			places = append(places, d.Place())
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// obstacles says why each table line of a state must stay.
func (m *migration) obstacles(f finding) (reasons []string) {
	for _, d := range f.about {
		if f.step == fleet.StepNotYet {
			reasons = append(reasons, d.TablePlace()+": "+m.repository.Obstacle(d)+".")
		} else if doubt := m.repository.Doubt(d); f.step == fleet.StepRemoveTable && doubt != "" {
			reasons = append(reasons, d.TablePlace()+": "+doubt+".")
		}
	}
	return slices.Compact(reasons)
}

// advise returns one state's next step as a sentence, with its command if there is one.
func (m *migration) advise(f finding) string {
	words := append([]string{m.stepWords(f)}, m.obstacles(f)...)
	if f.step == fleet.StepRemoveTable {
		words[0] += " (" + strings.Join(f.places(), ", ") + ")"
	}
	return strings.TrimSpace(strings.Join(append(words, m.stepCommand(f, []finding{f})), " "))
}

// stepCommand returns the command for a step, or "". If only has any states, a change is kept to them.
func (m *migration) stepCommand(f finding, only []finding) string {
	change, isChange := stepChanges[f.step]
	verb := string(change.Verb)
	var flags []string
	if change.Orphans {
		flags = append(flags, "--orphans")
	}
	switch {
	case m.recursive != nil && (f.step == fleet.StepAddLockfile || f.step == fleet.StepRemoveTable):
		return m.command(f.part.target, "edit")
	case m.recursive != nil && f.step == fleet.StepDropTable:
		if len(m.tree.Dirs) == 1 { // With --config, drop-table checks the repository's backends again.
			flags = append([]string{"--config"}, m.tree.Words()[1:]...)
		}
		return m.backendCommand(f.part, f.part.target.Declarations[0], "drop-table", flags...)
	case f.step == fleet.StepDropTable:
		return m.command(f.part.target, "drop-table")
	case isChange && len(only) == 0:
		return m.command(f.part.target, verb, flags...)
	case isChange && len(only) == 1:
		return m.commandOn(f.part, f.Key, verb, flags...)
	case isChange:
		return m.commandOn(f.part, anyKey, verb, flags...)
	}
	return ""
}

// stepSentences explain the steps.
var stepSentences = map[fleet.Step]string{
	fleet.StepCheckAccess:   "It could not be read. Check the permissions, and pass any encryption key with --backend-config.",
	fleet.StepUseDual:       "Its backends can apply at once. Give each use_lockfile = true and the same dynamodb_table.",
	fleet.StepRepair:        "It was written without its digest, so clients that use the table fail. If the state is right, run:",
	fleet.StepRepairOrphans: "The state is gone. Restore it or, if it was deleted on purpose, run:",
	fleet.StepRerun:         "A migrate command has its lock. If that command was killed, run it again.",
	fleet.StepUnlock:        "Its lock is expired or unreadable. Clear it with lockctl unlock.",
	fleet.StepWait:          "It is in use. Look again later; if the holder is dead, clear the lock with lockctl unlock.",
	fleet.StepOtherTable:    "It is declared with more than one table. Seal it in each, and then remove them.",
	fleet.StepCheckConfig:   "No backend under --config declares it. Seal it if it is unused, or once its backends have use_lockfile = true.",
	fleet.StepAddLockfile:   "Add use_lockfile = true to its backends, and keep any dynamodb_table.",
	fleet.StepSeal:          "Seal it, and then remove dynamodb_table from its backends. Run:",
	fleet.StepCorrectKey: "It is sealed. Clients that have use_lockfile take its backend's key literally, and would find no state. " +
		"In one edit, write the key as the object has it, add use_lockfile = true and remove dynamodb_table.",
	fleet.StepNotYet:      "It is sealed, but do not remove dynamodb_table: not yet. Every state that the line serves must be sealed first.",
	fleet.StepRemoveTable: "It is sealed. Remove dynamodb_table where it is still declared; backends need use_lockfile = true.",
	fleet.StepCheckRest:   "It is sealed, but part of the tree was not checked and may still use the table.",
	fleet.StepDropTable:   "It is sealed. Once every state of every bucket is, and no backend names the table, run:",
	fleet.StepDone:        "It has only a lockfile. If it once used a table that still exists, add --table NAME to check that it is sealed there.",
}

// stepWords explains a state's step. For two steps, the advice depends on how the states were named.
func (m *migration) stepWords(f finding) string {
	switch {
	case f.step == fleet.StepOtherTable && m.recursive == nil:
		return "It is declared with another table than " + f.part.Table + ". Run this again with that --table."
	case f.step == fleet.StepCheckConfig && m.recursive != nil:
		return "This tree only reads it. Seal it from the repository that has its backend."
	case f.step == fleet.StepCheckConfig && m.config == "":
		return "Add --config DIR to see how its backends lock. Once all have use_lockfile = true, seal it."
	}
	return stepSentences[f.step]
}

// legend explains the steps in status's NEXT column.
func (m *migration) legend(findings []finding) string {
	byStep := map[fleet.Step][]finding{}
	for _, f := range findings {
		byStep[f.step] = append(byStep[f.step], f)
	}
	var out strings.Builder
	for _, step := range fleet.Steps {
		if group := byStep[step]; len(group) > 0 {
			out.WriteString(string(step) + " (" + console.Count(len(group), "state") + ")\n")
			for _, line := range m.explain(group) {
				out.WriteString("  " + text.Escape(line) + "\n")
			}
		}
	}
	return out.String() + "\n"
}

// explain returns the legend's lines for the states of one step. The step's command is for
// the whole target only if it would change no other step's state.
func (m *migration) explain(group []finding) []string {
	first := group[0]
	var only []finding
	if change, isChange := stepChanges[first.step]; isChange && m.reachesOthers(change, first.step) {
		only = group
	}
	var details []string
	seen := map[string]bool{"": true}
	for i, f := range group {
		own := m.obstacles(f)
		if m.recursive != nil && len(only) > 0 {
			own = append(own, m.stepCommand(f, group[i:i+1]))
		} else if i == 0 || f.part != group[i-1].part {
			own = append(own, m.stepCommand(f, only))
		}
		for _, detail := range own {
			if !seen[detail] {
				seen[detail], details = true, append(details, detail)
			}
		}
	}
	lines := []string{m.stepWords(first)}
	saySome(func(detail string) { lines = append(lines, "  "+detail) }, details, "--json has them all")
	if len(only) > 1 && first.part.target.Dir == "" {
		lines = append(lines, "KEY is each of these states, or a prefix that has no others.")
	}
	return lines
}

// reachesOthers reports whether the change would alter a state whose next step is another.
func (m *migration) reachesOthers(change cutover.Change, step fleet.Step) bool {
	return slices.ContainsFunc(m.parts, func(p *part) bool {
		return slices.ContainsFunc(p.Plan(change), func(r fleet.Result) bool {
			next, _ := p.Next(r.State)
			return next != step && (r.Outcome == fleet.Planned || len(r.Warnings) > 0)
		})
	})
}

// command returns the command line of another migrate subcommand, for the same states.
func (m *migration) command(t *target.Target, name string, extra ...string) string {
	if m.config != "" {
		extra = slices.Concat(extra, []string{"--config", m.config}, m.tree.Words())
	}
	return t.ScopeCommand("migrate "+name, extra...)
}

// commandOn is like command, for the one state with this key, which may be anyKey.
func (m *migration) commandOn(p *part, key, name string, extra ...string) string {
	switch scope := p.target.Scope(); {
	case m.recursive != nil:
		for _, d := range scope.Declaring(key) {
			if d.Writes() {
				return m.backendCommand(p, d, name, append(extra, "--workspace", d.WorkspaceOf(key))...)
			}
		}
		return m.backendCommand(p, scan.Declaration{Dir: "s3://" + p.target.Config.Bucket + "/" + key}, name, extra...)
	case p.target.Dir != "" && scope.Only == "":
		workspace, _ := p.target.Layout().Workspace(key)
		if key == state.CleanKey(p.target.Config.Key) {
			workspace = state.DefaultWorkspace
		}
		return m.command(p.target, name, append(extra, "--workspace", cmp.Or(workspace, anyWorkspace))...)
	}
	t := *p.target
	t.Key = key
	return m.command(&t, name, extra...)
}

// backendCommand returns a migrate subcommand for one of the backends under -r, reached as that backend is.
func (m *migration) backendCommand(p *part, d scan.Declaration, name string, extra ...string) string {
	if !d.Writes() {
		d = scan.Declaration{Dir: "s3://" + d.Bucket}
	}
	if d.DynamoDBTable == "" && m.Flags.Table == "" {
		extra = append(extra, "--table", p.Table)
	}
	return strings.TrimSpace(p.target.BackendCommand("migrate "+name, d) + " " + text.Command(extra...))
}

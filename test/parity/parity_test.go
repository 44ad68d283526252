//go:build linux

// Package parity_test shows that lockctl wrap never ends worse than plain Terraform. It plays
// each scenario twice with a real client, once plain and once wrapped, and compares the outcomes.
package parity_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

var (
	otherLockctl = flag.String("lockctl", "", "test the lockctl at this absolute path, such as an earlier release")
	everySetup   = flag.Bool("all", false, "play every scenario in every setup")
)

// A setup is a client, a lock mode and a transport.
type setup struct {
	program tools.Program
	mode    clients.Mode
	tls     bool
}

func (s setup) String() string {
	client := map[tools.Program]string{tools.Terraform: "terraform", tools.OpenTofu: "tofu"}[s.program]
	return fmt.Sprintf("%s-%s-%s", client, s.mode, map[bool]string{false: "http", true: "https"}[s.tls])
}

// setups returns the combinations that suit, ordered so that neighbours differ in client and mode.
func setups(suits func(setup) bool) (all []setup) {
	for i := range 12 {
		s := setup{[]tools.Program{tools.Terraform, tools.OpenTofu}[i%2], clients.Modes[i%3], i/2%2 == 1}
		if suits == nil || suits(s) {
			all = append(all, s)
		}
	}
	return all
}

func overHTTP(s setup) bool     { return !s.tls }
func overTLS(s setup) bool      { return s.tls }
func withTable(s setup) bool    { return s.mode != clients.Lockfile }
func withLockfile(s setup) bool { return s.mode != clients.Table }
func withOpenTofu(s setup) bool { return s.program == tools.OpenTofu }

// A scenario is something that happens in CI. Its play function also asserts whatever
// lockctl promises beyond plain Terraform.
type scenario struct {
	name  string
	suits func(setup) bool // nil suits every setup
	route route
	play  func(*trial)
	// stored names the resources that the wrapped run must leave in the stored state.
	stored []string
	// mayBeShutOut allows the wrapped run to leave in errored.tfstate what the plain one stored.
	mayBeShutOut bool
	// onlyLong leaves a slow scenario, or a variation on another, to the build tag "long".
	onlyLong bool
}

// sample returns the setups in which to play the nth scenario: one or, with the build tag "long",
// two that differ in client and transport where the scenario suits those.
func (sc scenario) sample(n int) []setup {
	switch all := setups(sc.suits); {
	case *everySetup:
		return all
	case testbed.Long:
		first := all[n%len(all)]
		rest := slices.Concat(all[n%len(all)+1:], all[:n%len(all)])
		differences := func(s setup) (count int) {
			for _, differs := range []bool{s.program != first.program, s.tls != first.tls, s.mode != first.mode} {
				if differs {
					count++
				}
			}
			return count
		}
		return []setup{first, slices.MaxFunc(rest, func(a, b setup) int { return differences(a) - differences(b) })}
	case sc.onlyLong:
		return nil
	default:
		return all[n%len(all):][:1]
	}
}

// An outcome is what a trial left behind.
type outcome struct {
	stored, errored []string        // the resources in the state, and in errored.tfstate
	rivals, heirs   map[string]bool // whether each got in; see trial.rival and trial.heir
	effects         map[string]int  // how often each resource's side effect ran
}

func TestWrapIsNoWorseThanPlain(t *testing.T) {
	t.Parallel()
	for n, sc := range slices.Concat(proofScenarios, leaseScenarios, refusalScenarios, stopScenarios, planScenarios, mannerScenarios) {
		for _, s := range sc.sample(n) {
			t.Run(sc.name+"/"+s.String(), func(t *testing.T) {
				t.Parallel()
				var plain, wrapped *outcome
				t.Run("plain", func(t *testing.T) { plain = sc.playIn(t, s, false) })
				t.Run("wrapped", func(t *testing.T) { wrapped = sc.playIn(t, s, true) })
				if plain != nil && wrapped != nil {
					t.Logf("\nplain:   %+v\nwrapped: %+v", *plain, *wrapped)
					sc.compare(t, plain, wrapped)
				}
			})
		}
	}
}

func (sc scenario) playIn(t *testing.T, s setup, wrapped bool) *outcome {
	tr := newTrial(t, s, sc.route, wrapped)
	sc.play(tr)
	return tr.outcome()
}

func (sc scenario) compare(t *testing.T, plain, wrapped *outcome) {
	mustBeStored := sc.stored
	if !sc.mayBeShutOut {
		mustBeStored = slices.Concat(sc.stored, plain.stored)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(mustBeStored))) {
		if !slices.Contains(wrapped.stored, name) {
			t.Errorf("the resource %q is not in the stored state", name)
		}
	}
	for _, name := range slices.Concat(plain.stored, plain.errored) {
		if !slices.Contains(slices.Concat(wrapped.stored, wrapped.errored), name) {
			t.Errorf("the plain run kept the resource %q, and the wrapped run lost it", name)
		}
	}
	for name, gotIn := range wrapped.rivals {
		if gotIn && !plain.rivals[name] {
			t.Errorf("%s was kept out of the plain run, and got into the wrapped one", name)
		}
	}
	for name, gotIn := range plain.heirs {
		if gotIn && !wrapped.heirs[name] {
			t.Errorf("%s got into the plain run, and was kept out of the wrapped one", name)
		}
	}
	for name, times := range wrapped.effects {
		if times > max(1, plain.effects[name]) {
			t.Errorf("the side effect of %q ran %d times wrapped, and %d plain", name, times, plain.effects[name])
		}
	}
}

package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anishathalye/porcupine"
)

const forever = time.Duration(math.MaxInt64)

// A mode is the halves of the lock that a client takes.
type mode []place

var (
	lockfileOnly = mode{atLockfile}
	tableOnly    = mode{atItem}
	dual         = mode{atLockfile, atItem}
)

func (m mode) has(at place) bool { return slices.Contains(m, at) }

// A scenario is what a seed decides before the run. Each seed has only some kinds of
// trouble, since a run with all of them at once seldom gets far.
type scenario struct {
	server server
	mode   mode
	// partner is the mode of those clients that have not moved to dual locking.
	partner mode

	clients                   int
	terraform, operator, seal bool
	leaseShare                float64
	// supervisedShare is the part of the clients' rounds that lockctl plays.
	supervisedShare float64
	// queueShare is the part of the Lock calls that ask to queue. A vandal spoils the queue.
	queueShare float64
	vandal     bool
	// restarts adds a server that resumes the locks of the others.
	restarts bool

	faults                               []event
	writeFaultRate, readFaultRate        float64
	crashRate, freezeRate, partitionRate float64
	badClocks, denials                   bool
	outages                              []outage
	// script, if set, decides the fates instead. The zero fate is an ordinary one.
	script func(*request) fate
}

func drawScenario(d *random) scenario {
	s := scenario{
		server: pick(d, aws, minio), mode: pick(d, lockfileOnly, tableOnly, dual, dual),
		clients: 2 + d.below(3), terraform: d.chance(0.4), operator: d.chance(0.6), leaseShare: pick(d, 0.3, 0.8, 1, 1),
		writeFaultRate: pick(d, 0.03, 0.1, 0.25, 0.5), readFaultRate: pick(d, 0, 0.03, 0.15),
		crashRate: pick(d, 0, 0.002, 0.01), freezeRate: pick(d, 0, 0.005, 0.03),
		partitionRate: pick(d, 0, 0, 0.005, 0.015), badClocks: d.chance(0.6), denials: d.chance(0.15),
	}
	if s.partner = s.mode; len(s.mode) == 2 {
		s.partner, s.seal = pick(d, dual, dual, lockfileOnly, tableOnly), d.chance(0.4)
	}
	if d.chance(0.02) {
		s.server = oldMinio
	}
	for range 1 + d.below(5) {
		s.faults = append(s.faults, pick(d, networkFaults...))
	}
	if s.denials {
		s.faults = append(s.faults, pick(d, faultDenied, faultDenied, faultExpired))
	}
	for range d.below(4) {
		from := d.between(0, 15*time.Second)
		s.outages = append(s.outages, outage{
			interval: interval{from, from + d.spread(time.Second, 15*time.Second)},
			table:    pick(d, s.mode...).inTable(), client: pick(d, "", "A", "B"), fault: pick(d, s.faults...),
		})
	}
	s.supervisedShare = pick(d, 0, 0, 0.5, 1)
	if own := d.fork(int64(atQueue)); own.chance(0.3) {
		s.queueShare, s.vandal = pick(&own, 0.6, 1), own.chance(0.4)
	}
	s.restarts = d.chance(0.3)
	return s
}

func (s scenario) String() string {
	return fmt.Sprintf("%s, locks %v and %v, %d clients", s.server, s.mode, s.partner, s.clients)
}

// A world is one run: the stores, everything that happened, and the verdict.
type world struct {
	scenario
	start time.Time
	// calm stops all faults.
	calm     atomic.Bool
	inFlight sync.WaitGroup

	// mu guards the stores, the history and what the judge knows of each job.
	mu       sync.Mutex
	versions [5][]*version
	jobs     []*job
	jobsBy   map[string]int
	history  []porcupine.Operation

	// reportMu guards the rest, and is never held while another mutex is taken.
	reportMu sync.Mutex
	counts   map[event]int
	breaches []breach
	tracing  bool
	lines    []line
}

type breach struct {
	promise promise
	text    string
}

type line struct {
	at   time.Duration
	text string
}

// simulate plays one run in virtual time, and judges it.
func simulate(t *testing.T, s scenario, tracing bool, play func(*world)) (w *world) {
	w = &world{scenario: s, jobsBy: map[string]int{}, counts: map[event]int{}, tracing: tracing}
	for at := range w.versions {
		w.versions[at] = []*version{{stored: interval{0, forever}}}
	}
	defer func() {
		// The bubble panics if its goroutines outlast the run.
		if stuck := recover(); stuck != nil {
			w.breaches = append(w.breaches, breach{noLeak, fmt.Sprint(stuck)})
		}
	}()
	synctest.Test(t, func(*testing.T) {
		w.start = time.Now()
		done := make(chan struct{})
		go func() {
			defer close(done)
			play(w)
			w.inFlight.Wait()
		}()
		select {
		case <-done:
		case <-time.After(time.Hour):
			w.breach(liveness, "a call has not returned after an hour")
		}
	})
	w.checkHistories()
	return w
}

// playSeed runs the actors side by side, and then checks that the system recovers.
func playSeed(t *testing.T, seed uint64, tracing bool) *world {
	d := random(seed).fork(0)
	return simulate(t, drawScenario(&d), tracing, func(w *world) {
		var actors sync.WaitGroup
		start := func(name string, rounds int, act func(*process, *random)) {
			own := random(d.next())
			actors.Go(func() { w.live(name, rounds, &own, act) })
		}
		for i := range w.clients {
			m := w.mode
			if i == 1 {
				m = w.partner
			}
			start(string(rune('A'+i)), 2+d.below(2), func(p *process, d *random) {
				if d.chance(w.supervisedShare) {
					superviseOnce(p, d, m)
				} else {
					applyOnce(p, d, m)
				}
			})
		}
		if w.terraform {
			start("terraform", 4, terraformOnce)
		}
		if w.operator {
			start("operator", 5, operateOnce)
		}
		if w.seal {
			start("migrator", 2, migrateOnce)
		}
		if w.vandal {
			start("vandal", 6, spoilQueueOnce)
		}
		if w.restarts {
			start("server", 5, restartOnce)
		}
		actors.Wait()
		w.checkRecovery()
		w.checkQueueRecovery()
	})
}

// live runs an actor's rounds, in a new process after each crash.
func (w *world) live(name string, rounds int, d *random, act func(*process, *random)) {
	p := w.spawnFlawed(name, d)
	for range rounds {
		time.Sleep(d.spread(50*time.Millisecond, 6*time.Second))
		if p.dead() {
			p = w.spawnFlawed(name, d)
		}
		act(p, d)
	}
}

func (w *world) now() time.Duration { return time.Since(w.start) }

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) count(e event) {
	w.reportMu.Lock()
	defer w.reportMu.Unlock()
	w.counts[e]++
}

func (w *world) log(format string, args ...any) {
	if !w.tracing {
		return
	}
	l := line{w.now(), fmt.Sprintf(format, args...)}
	w.reportMu.Lock()
	defer w.reportMu.Unlock()
	w.lines = append(w.lines, l)
}

func (w *world) note(e event, format string, args ...any) {
	w.count(e)
	w.log(format, args...)
}

func (w *world) breach(p promise, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	w.log("!!! BROKEN %s: %s", p, text)
	w.reportMu.Lock()
	defer w.reportMu.Unlock()
	w.breaches = append(w.breaches, breach{p, text})
}

// trace returns the log. Lines of one instant have no order, so they are sorted.
func (w *world) trace() string {
	slices.SortFunc(w.lines, func(a, b line) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.text, b.text)) })
	var out strings.Builder
	fmt.Fprintln(&out, w.scenario)
	for _, l := range slices.Compact(w.lines) {
		fmt.Fprintf(&out, "%10.6f  %s\n", l.at.Seconds(), l.text)
	}
	return out.String()
}

package sim

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// fullSeeds is the size of a run that must reach every event in exercised, and catch every mutant.
const fullSeeds = 2000

// long is set by the build tag of that name.
var long bool

// sample returns the size of a sample: all of it with the build tag long, a fifth of it in an
// ordinary run, and a twentieth with -short.
func sample(full int) int {
	switch {
	case long:
		return full
	case testing.Short():
		return max(full/20, 1)
	}
	return max(full/5, 1)
}

func seedCount() uint64 { return cmp.Or(*seeds, uint64(sample(fullSeeds))) }

var (
	seeds     = flag.Uint64("seeds", 0, "how many seeds to run; by default 400, or 100 with -short, or 2000 with the build tag long")
	firstSeed = flag.Uint64("first", 1, "the first seed")
	showTrace = flag.Bool("trace", false, "print the trace of every seed")
	only      = flag.String("promise", "", "fail only on a breach of this promise")
)

// exercised is the events that a run of fullSeeds must reach, or it proves too
// little, by the least number of seeds that must have each.
var exercised = map[int][]event{
	100: slices.Concat(networkFaults, []event{
		faultDenied, faultRead, faultOutage, faultPartition, faultCrash, faultPause, faultSuspend, faultClock, faultInterrupt,
		grantIn(lockfileOnly, aws), grantIn(tableOnly, aws), grantIn(dual, aws),
		grantIn(lockfileOnly, minio), grantIn(tableOnly, minio), grantIn(dual, minio),
		seenStockGrant, seenHeld, seenTakeOver, seenLeftLease, seenLoss, seenUnknown,
		seenWrite, seenConflict, seenSeal, seenUnseal, seenLateEffect, exceptForced, exceptForeignWrite,
		seenDeposed, seenGuestPassage, seenGuestLoss, seenQueued, seenNoQueue, seenSpoiled, seenDetach, seenSuspension, seenMark,
	}),
	20: {
		resumptionIn(lockfileOnly, aws), resumptionIn(tableOnly, aws), resumptionIn(dual, aws),
		resumptionIn(lockfileOnly, minio), resumptionIn(tableOnly, minio), resumptionIn(dual, minio), seenRival,
		faultExpired, seenAbandoned, seenRefusal,
	},
	3: {
		revivalIn(lockfileOnly, aws), revivalIn(tableOnly, aws), revivalIn(dual, aws),
		revivalIn(lockfileOnly, minio), revivalIn(tableOnly, minio), revivalIn(dual, minio),
		seenVeto, exceptLastSecond, seenHalfResumed, seenGuestFollows,
	},
	5: {seenIdleRemoved, seenUnsafe, seenCleared, seenFencedDigest, exceptWindow, exceptStockDelete, exceptRecreated, exceptAnnounced},
}

// A tally is how often each event happened, and in how many seeds.
type tally struct {
	mu           sync.Mutex
	times, seeds map[event]int
}

func (t *tally) add(w *world) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for e, n := range w.counts {
		t.times[e] += n
		t.seeds[e]++
	}
}

func (t *tally) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%9s %7s\n", "times", "seeds")
	for _, e := range slices.Sorted(maps.Keys(t.times)) {
		fmt.Fprintf(&out, "%9d %7d  %s\n", t.times[e], t.seeds[e], e)
	}
	return out.String()
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	var (
		taken   atomic.Uint64
		failed  atomic.Bool
		workers sync.WaitGroup
		total   = tally{times: map[event]int{}, seeds: map[event]int{}}
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := taken.Add(1); n <= seedCount() && !failed.Load(); n = taken.Add(1) {
				seed := *firstSeed + n - 1
				w := playSeed(t, seed, *showTrace)
				total.add(w)
				if verdict := w.verdict(); verdict != "" && !failed.Swap(true) {
					t.Errorf("seed %d:\n%s\nseed %d %sreplay: go test ./test/sim -run %s -first %d -seeds 1",
						seed, playSeed(t, seed, true).trace(), seed, verdict, t.Name(), seed)
				} else if *showTrace {
					t.Logf("seed %d:\n%s", seed, w.trace())
				}
			}
		})
	}
	workers.Wait()
	if t.Failed() {
		return
	}
	t.Logf("%d seeds from %d:\n%s", seedCount(), *firstSeed, &total)
	for least, events := range exercised {
		for _, e := range events {
			if seedCount() >= fullSeeds && total.seeds[e] < least {
				t.Errorf("%q happened in %d seeds, want at least %d", e, total.seeds[e], least)
			}
		}
	}
}

// verdict returns the breaches, one a line.
func (w *world) verdict() string {
	var out strings.Builder
	for _, b := range w.breaches {
		if *only == "" || *only == string(b.promise) {
			fmt.Fprintf(&out, "broke %s: %s\n", b.promise, b.text)
		}
	}
	return out.String()
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+max(seedCount()/40, 1); seed++ {
		first := strings.Split(playSeed(t, seed, true).trace(), "\n")
		second := strings.Split(playSeed(t, seed, true).trace(), "\n")
		// Both end in the only empty line, so one that is longer differs there.
		for i := range min(len(first), len(second)) {
			if first[i] != second[i] {
				t.Errorf("seed %d: after\n%s\none run has\n%s\nand the other\n%s",
					seed, strings.Join(first[max(i-10, 0):i], "\n"), first[i], second[i])
				break
			}
		}
	}
}

func TestALeftGoroutineIsCaught(t *testing.T) {
	w := simulate(t, scenario{}, false, func(*world) { go time.Sleep(time.Minute) })
	if len(w.breaches) != 1 || w.breaches[0].promise != noLeak {
		t.Errorf("got the breaches %v, want one of %s", w.breaches, noLeak)
	}
}

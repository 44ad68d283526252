package sim

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

// A lineUp is a holder, and waiters that queue behind it. Each is named by one letter.
type lineUp struct {
	*world
	holder  *job
	waiters map[rune]*job
	running sync.WaitGroup
	// served has the names in the order of their grants.
	served string
}

// playLineUp has H take the lock, and the named waiters arrive 200 ms apart, before it calls play.
func playLineUp(t *testing.T, s scenario, rules []rule, names string, play func(*lineUp)) *world {
	t.Helper()
	return playScript(t, s, rules, func(w *world) {
		l := &lineUp{world: w, holder: w.client("H", w.mode), waiters: map[rune]*job{}}
		if expect(t, "H's Lock", l.holder.lock(l.holder.ctx, 0, 0), nil) {
			l.arrive(names)
			play(l)
		}
		l.running.Wait()
	})
}

func (l *lineUp) arrive(names string) {
	for _, name := range names {
		j := l.queuer(string(name))
		l.waiters[name] = j
		l.running.Go(func() {
			if j.lock(j.ctx, 0, 2*time.Minute) == nil {
				l.locked(func() { l.served += string(name) })
				j.idle(100 * ms)
				_ = j.unlock()
			}
		})
		time.Sleep(200 * ms)
	}
}

func (l *lineUp) kill(names string) {
	for _, name := range names {
		l.waiters[name].crash(errCrashed)
	}
}

// release lets the waiters in, and returns when all have finished.
func (l *lineUp) release() (released time.Duration) {
	_ = l.holder.unlock()
	released = l.now()
	l.running.Wait()
	return released
}

func (l *lineUp) wantServed(order string) {
	if l.served != order {
		l.breach(inTurn, "the order was %q, want %q", l.served, order)
	}
}

func TestWaitersAreServedInOrderOfArrival(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		w := playLineUp(t, s, nil, "ABCDEFG", func(l *lineUp) {
			l.sleepUntil(30 * time.Second)
			_ = l.holder.unlock()
			l.arrive("N") // It finds the lock free.
			l.running.Wait()
			l.wantServed("ABCDEFGN")
			if left := l.stored(atQueue); left != "nothing" {
				t.Errorf("the queue is left as %s", left)
			}
		})
		if w.counts[seenIdleRemoved] > 0 {
			t.Errorf("a live waiter was taken for dead:\n%s", w.trace())
		}
	})
}

func TestKilledWaitersDelayTheRestBySeconds(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		for _, c := range []struct {
			killed, served string
			limit          time.Duration
		}{{"A", "BCDEFGIJKL", 3500 * ms}, {"ABCDEFG", "IJKL", longestDeadDelay}} {
			playLineUp(t, s, nil, "ABCDEFGIJKL", func(l *lineUp) {
				l.kill(c.killed)
				l.sleepUntil(10 * time.Second)
				released := l.release()
				l.wantServed(c.served)
				if delay := l.waiters[rune(c.served[0])].granted - released; delay > c.limit {
					t.Errorf("with %s killed, the next waited %v for a free lock", c.killed, delay)
				}
			})
		}
	})
}

func TestAHeadThatWasOnlySlowComesBackAtItsOldPlace(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		playLineUp(t, s, nil, "A", func(l *lineUp) {
			b := l.queuer("B")
			l.running.Go(func() {
				if expect(t, "B's Lock", b.lock(b.ctx, 0, time.Minute), nil) {
					l.sleepUntil(15 * time.Second)
					_ = b.unlock()
				}
			})
			time.Sleep(200 * ms)
			l.arrive("CD")
			l.waiters['A'].freeze(8*time.Second, false)
			time.Sleep(time.Second)
			l.release()
			l.wantServed("ACD")
			if b.granted > l.waiters['A'].granted {
				t.Error("B did not pass the frozen head")
			}
		})
	})
}

// B passes the frozen A and empties the queue, so the numbers of C and D start again, under A's.
func TestAWaiterComesBackBeforeThoseWhoStartedANewQueue(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		playLineUp(t, s, nil, "XYA", func(l *lineUp) {
			b := l.queuer("B")
			l.running.Go(func() {
				if expect(t, "B's Lock", b.lock(b.ctx, 0, time.Minute), nil) {
					l.sleepUntil(30 * time.Second)
					_ = b.unlock()
				}
			})
			l.sleepUntil(2 * time.Second)
			l.waiters['A'].freeze(20*time.Second, false)
			_ = l.holder.unlock()
			l.sleepUntil(15 * time.Second)
			if left := l.stored(atQueue); left != "nothing" {
				t.Errorf("the queue is %s, want none", left)
			}
			l.arrive("CD")
			l.running.Wait()
			l.wantServed("XYACD")
		})
	})
}

// barge has clients that do not queue hold the lock for 3 s each, until the given time. They
// leave it free for gap in between.
func (l *lineUp) barge(gap, until time.Duration) {
	_ = l.holder.unlock()
	for p := l.spawn("P", random('P')); l.now() < until; time.Sleep(gap) {
		if j := p.newJob(l.mode); j.lock(j.ctx, 0, 0) == nil {
			j.idle(3 * time.Second)
			_ = j.unlock()
		}
	}
	l.running.Wait()
}

// The lock is never free for long enough to show that the head is dead.
func TestKilledWaitersStarveNoOneWhileOthersKeepTheLockBusy(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		for killed, served := range map[string]string{"A": "BCD", "AB": "CD"} {
			playLineUp(t, s, nil, "ABCD", func(l *lineUp) {
				l.kill(killed)
				l.barge(time.Second, time.Minute)
				l.wantServed(served)
				if at := l.waiters[rune(served[0])].granted; at > 30*time.Second {
					l.breach(inTurn, "with %s killed, the next got the lock only at %v", killed, at)
				}
			})
		}
	})
}

func TestLiveWaitersKeepTheirOrderWhileOthersKeepTheLockBusy(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		playLineUp(t, s, nil, "ABCDEFG", func(l *lineUp) {
			l.barge(ms, time.Minute)
			l.wantServed("ABCDEFG")
		})
	})
}

// A is alive, and just misses the lock each time that it is free. Once B has removed A, the lock stays free.
func TestAHeadThatWasOnlyPassedOverIsGivenTimeToComeBack(t *testing.T) {
	playLineUp(t, scenario{server: aws, mode: lockfileOnly}, nil, "AB", func(l *lineUp) {
		p := l.spawn("P", random('P'))
		for range 2 {
			time.Sleep(3 * time.Second)
			l.waiters['A'].freeze(300*ms, false)
			_ = l.holder.unlock()
			l.holder = p.newJob(l.mode)
			expect(t, "P's Lock", l.holder.lock(l.holder.ctx, 0, 0), nil)
		}
		for end := l.now() + 3*time.Second; l.stored(atQueue) != "[B1]"; time.Sleep(ms) {
			if l.now() > end {
				t.Error("B did not remove A")
				break
			}
		}
		l.waiters['A'].freeze(time.Second, false)
		l.release()
		l.wantServed("AB")
	})
}

// Z gives up, and its delete of the empty queue arrives when others have joined. MinIO
// ignores its condition. The lock is freed just then, with every waiter unlisted.
func TestALateDeleteOfAnEmptyQueueCostsNoWaiterItsTurn(t *testing.T) {
	for _, m := range []mode{lockfileOnly, tableOnly, dual} {
		rules := []rule{{job: "Z1", verb: del, place: atQueue, nth: 1, fate: landsAfter(10 * time.Second)}}
		playLineUp(t, scenario{server: minio, mode: m}, rules, "", func(l *lineUp) {
			z := l.queuer("Z")
			expect(t, "Z's Lock", z.lock(z.ctx, 0, time.Second), lock.ErrHeld)
			l.arrive("ABCDEFG")
			for l.stored(atQueue) != "nothing" {
				time.Sleep(ms)
			}
			l.release()
			l.wantServed("ABCDEFG")
		})
	}
}

func TestAnUnusableQueueGivesOneWarningAndThePlainWait(t *testing.T) {
	failing := func(v verb, f fate) []rule {
		return []rule{{job: "A1", verb: v, place: atQueue, nth: 1, onward: true, fate: f}}
	}
	crowd := make([]record.Waiter, record.MaxWaiters)
	for i := range crowd {
		crowd[i] = record.Waiter{Number: 1, Nonce: fmt.Sprint(i)}
	}
	full, _ := record.EncodeQueue(crowd, "", 1) // It has no time that could fail to encode.
	for name, c := range map[string]struct {
		rules []rule
		body  []byte
	}{
		"reads denied":  {rules: failing(get, failsWith(faultDenied))},
		"writes denied": {rules: failing(put, failsWith(faultDenied))},
		"reads hang":    {rules: failing(get, fate{faultDropped, ms, time.Minute})},
		"writes fail":   {rules: failing(put, failsWith(faultFailed))},
		"damaged":       {body: []byte("{")},
		"full":          {body: full},
	} {
		t.Run(name, func(t *testing.T) {
			w := playLineUp(t, scenario{server: aws, mode: dual}, c.rules, "", func(l *lineUp) {
				if c.body != nil {
					_, _ = store(l.holder.ctx, atQueue, always, queueVersion(c.body))
				}
				l.arrive("A")
				l.sleepUntil(20 * time.Second)
				if released := l.release(); l.served != "A" || l.waiters['A'].granted > released+500*ms {
					l.breach(liveness, "A was not served within half a second of the release")
				}
			})
			if n := w.counts[seenNoQueue]; n != 1 {
				t.Errorf("got %d warnings, want 1", n)
			}
		})
	}
}

// The lock is freed, and the wait ends, during the write that makes A give up on the queue.
func TestAWaitThatEndsWhileTheQueueHangsStillGetsItsLastTry(t *testing.T) {
	rules := []rule{{job: "A1", verb: put, place: atQueue, nth: 1, onward: true, fate: fate{faultDropped, ms, time.Minute}}}
	playLineUp(t, scenario{server: aws, mode: tableOnly}, rules, "", func(l *lineUp) {
		l.running.Go(func() {
			time.Sleep(4 * time.Second)
			_ = l.holder.unlock()
		})
		if a := l.queuer("A"); expect(t, "A's Lock", a.lock(a.ctx, 0, 5*time.Second), nil) {
			_ = a.unlock()
		}
	})
}

func TestTheLastWaiterLeavesAQueueThatItMayNotDelete(t *testing.T) {
	rules := []rule{{job: "A1", verb: del, place: atQueue, nth: 1, onward: true, fate: failsWith(faultDenied)}}
	playLineUp(t, scenario{server: aws, mode: lockfileOnly}, rules, "A", func(l *lineUp) {
		l.release()
		if left := l.stored(atQueue); left != "[]" {
			t.Errorf("the queue is left as %s, want it empty", left)
		}
	})
}

func TestAWaitThatEndsLeavesTheQueueAndNamesTheHolder(t *testing.T) {
	playLineUp(t, scenario{server: aws, mode: dual}, nil, "AB", func(l *lineUp) {
		late, cancelled := l.queuer("L"), l.queuer("C")
		began := l.now()
		if err := late.lock(late.ctx, 0, 3*time.Second); expect(t, "L's Lock", err, lock.ErrHeld) && !strings.Contains(err.Error(), "H1") {
			t.Errorf("the error does not name the holder: %v", err)
		}
		if took := l.now() - began; took < 3*time.Second || took > 3500*ms {
			t.Errorf("a wait of 3 s took %v", took)
		}
		ctx, cancel := context.WithTimeout(cancelled.ctx, time.Second)
		defer cancel()
		expect(t, "C's Lock", cancelled.lock(ctx, 0, time.Minute), context.DeadlineExceeded)
		if got := l.stored(atQueue); got != "[A1 B1]" {
			t.Errorf("the queue is %s, want A1 and B1", got)
		}
		l.release()
	})
}

// The wait of S ends while the lock is free, and the head is slow to take it.
func TestAWaitThatEndsOnAFreeLockDoesNotJumpTheQueue(t *testing.T) {
	playLineUp(t, scenario{server: aws, mode: lockfileOnly}, nil, "", func(l *lineUp) {
		a, short := l.queuer("A"), l.queuer("S")
		l.running.Go(func() { expect(t, "A's Lock", a.lock(a.ctx, 0, time.Minute), nil) })
		time.Sleep(time.Second)
		a.freeze(1500*ms, false)
		time.Sleep(400 * ms)
		_ = l.holder.unlock()
		expect(t, "S's Lock", short.lock(short.ctx, 0, 100*ms), lock.ErrHeld)
	})
}

func TestTheHeadTakesOverADeadHoldersLease(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		playScript(t, s, nil, func(w *world) {
			l := &lineUp{world: w, holder: w.client("H", w.mode), waiters: map[rune]*job{}}
			if expect(t, "H's Lock", l.holder.lock(l.holder.ctx, longestLease, 0), nil) {
				l.holder.crash(errCrashed)
				l.arrive("ABC")
				l.release()
				l.wantServed("ABC")
			}
		})
	})
}

func TestTheQueueCostsLittleWhereNoOneElseWaits(t *testing.T) {
	var sent [atQueue + 1][del + 1]atomic.Int64
	s := scenario{server: aws, mode: lockfileOnly, script: func(r *request) fate {
		if r.job.name == "A" {
			sent[r.place][r.verb].Add(1)
		}
		return fate{out: time.Microsecond, done: 2 * time.Microsecond}
	}}
	simulate(t, s, false, func(w *world) {
		a, holder := w.queuer("A"), w.client("H", w.mode)
		if expect(t, "a Lock on a free state", a.lock(a.ctx, 0, time.Minute), nil) {
			_ = a.unlock()
		}
		if reads, writes := sent[atQueue][get].Load(), sent[atQueue][put].Load(); reads != 1 || writes != 0 {
			t.Errorf("a free lock cost %d reads and %d writes of the queue", reads, writes)
		}
		expect(t, "H's Lock", holder.lock(holder.ctx, 0, 0), nil)
		a = w.queuer("A")
		expect(t, "a Lock on a held state", a.lock(a.ctx, 0, time.Minute), lock.ErrHeld)
		reads := float64(sent[atQueue][get].Load()+sent[atLockfile][get].Load()) / 60
		if writes := sent[atQueue][put].Load(); reads > 4.5 || writes != 1 {
			t.Errorf("a long wait cost %.1f reads a second, and %d writes of the queue", reads, writes)
		}
	})
}

// Six clients ask again as soon as they have released. A tenth of the queue's requests meet a
// fault, and the queue is deleted, or an old one put back. Without a queue, one
// client would wait out nearly all 150 turns of the others.
func TestNoLiveWaiterStarves(t *testing.T) {
	t.Parallel()
	const clients, rounds = 6, 30
	faults := []fate{failsWith(faultTurnedAway), failsWith(faultFailed), failsWith(faultApplied), failsWith(faultReplyLost), landsAfter(300 * ms), landsAfter(3 * time.Second)}
	for seed := range random(sample(20)) {
		d := seed.fork(1)
		s := scenario{server: pick(&d, aws, minio), mode: pick(&d, lockfileOnly, tableOnly, dual), script: func(r *request) fate {
			if d := r.job.roll(int64(seed), int64(r.verb)); r.place == atQueue && d.chance(0.1) {
				return pick(&d, faults...)
			}
			return fate{}
		}}
		w := simulate(t, s, *showTrace, func(w *world) {
			w.inFlight.Go(func() {
				for i := range 4 {
					time.Sleep(d.between(time.Second, 8*time.Second))
					w.queuer(fmt.Sprint("vandal", i)).upsetQueue(&d)
				}
			})
			if most := w.contend(clients, rounds, true).mostTurnsWaited(); most > 5*clients {
				w.breach(inTurn, "a live waiter saw %d turns go to others", most)
			}
		})
		if verdict := w.verdict(); verdict != "" {
			t.Fatalf("seed %d:\n%s%s", seed, w.trace(), verdict)
		}
	}
}

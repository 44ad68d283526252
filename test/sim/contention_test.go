package sim

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A turn is one Lock call that succeeded.
type turn struct {
	job            string
	asked, granted time.Duration
}

// A contest is what happened when many clients took one lock again and again.
type contest struct {
	turns   []turn
	elapsed time.Duration
}

// contend has each client take the lock so many times, hold it for 50 ms, and ask again at once.
func (w *world) contend(clients, rounds int, queue bool) (c contest) {
	var all sync.WaitGroup
	began := w.now()
	for i := range clients {
		p := w.queuer(fmt.Sprint("client", i, "-")).process
		all.Go(func() {
			p.idle(0)
			for range rounds {
				j, asked := p.newJob(w.mode), w.now()
				j.queues = queue
				if err := j.lock(j.ctx, 0, 10*time.Minute); err != nil {
					w.breach(liveness, "%s starved: %v", j.id, outcome{err})
					return
				}
				w.locked(func() { c.turns = append(c.turns, turn{j.id, asked, w.now()}) })
				p.idle(50 * ms)
				_ = j.unlock()
			}
		})
	}
	all.Wait()
	c.elapsed = w.now() - began
	return c
}

func (c contest) longestWait() (longest time.Duration) {
	for _, t := range c.turns {
		longest = max(longest, t.granted-t.asked)
	}
	return longest
}

// mostTurnsWaited is the most grants that one call saw go to others.
func (c contest) mostTurnsWaited() (most int) {
	for i, t := range c.turns {
		first := i
		for first > 0 && c.turns[first-1].granted > t.asked {
			first--
		}
		most = max(most, i-first)
	}
	return most
}

// atRoundTrip returns a scenario in which every request takes about 20 ms, and is counted.
func atRoundTrip(s server, m mode, requests *atomic.Int64) scenario {
	return scenario{server: s, mode: m, partner: m, script: func(r *request) fate {
		requests.Add(1)
		d := r.job.roll(int64(r.place))
		return fate{out: d.between(9*ms, 11*ms), done: d.between(19*ms, 22*ms)}
	}}
}

type load struct {
	contest
	requests int64
}

func measure(t *testing.T, s server, m mode, clients, rounds int, queue bool) (l load) {
	var requests atomic.Int64
	w := simulate(t, atRoundTrip(s, m, &requests), false, func(w *world) { l.contest = w.contend(clients, rounds, queue) })
	if verdict := w.verdict(); verdict != "" {
		t.Fatal(verdict)
	}
	l.requests = requests.Load()
	return l
}

// These are the targets of BenchmarkQueue with a margin, in virtual time.
func TestAQueueShortensTheLongestWaitAtLittleCost(t *testing.T) {
	if !long {
		t.Skip("plays 2,000 holds, so it needs the build tag long")
	}
	t.Parallel()
	for _, m := range []mode{lockfileOnly, tableOnly, dual} {
		t.Run(fmt.Sprint(m), func(t *testing.T) {
			alone, plain, queued := measure(t, minio, m, 1, 32, false), measure(t, minio, m, 32, 10, false), measure(t, minio, m, 32, 10, true)
			shorter := float64(plain.longestWait()) / float64(queued.longestWait())
			throughput := 10 * float64(alone.elapsed) / float64(queued.elapsed)
			requests := float64(queued.requests) / float64(plain.requests)
			figures := fmt.Sprintf("the longest wait, %v and %d turns, is %.1f times shorter, at %.0f%% of one client's throughput and %.2f times the requests",
				queued.longestWait(), queued.mostTurnsWaited(), shorter, 100*throughput, requests)
			if t.Log(figures); shorter < 4.5 || throughput < 0.7 || requests > 1.4 {
				t.Error("want 4.5 times, 70% and 1.4 times")
			}
		})
	}
}

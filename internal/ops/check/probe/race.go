package probe

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/awscall"
)

// Racers is how many clients create one key at once in a plain race.
const Racers = 32

// SeveralPools names the known cause of a race with several winners.
const SeveralPools = "MinIO does this when it has several server pools"

const (
	// There are several plain races, unless the store is slow.
	maxPlainRaces  = 3
	plainRacesTime = 3 * time.Second

	// A race behind a stalled upload catches two equal pools 7 times of 16, so 20 of
	// them miss once in 100,000 runs.
	stalledRaces  = 20
	stalledRacers = 4

	// lineUpTime bounds the wait for requests to send their headers. The two
	// after it are how long the server then gets to act on the headers.
	lineUpTime        = time.Second
	plainServerTime   = 50 * time.Millisecond
	stalledServerTime = 250 * time.Millisecond
)

// A Race is the outcome of several clients' creates of one key. A sound store has one winner.
type Race struct {
	Winners, Racers int
}

// Race has clients create one key at once, in several races. It returns the first race
// without exactly one known winner, if there is one. An error says why a winner may be uncounted.
func (s Store) Race(ctx context.Context) (race Race, err error) {
	plainRaces, mayHavePools := maxPlainRaces, s.place != Item && !s.scratch.backend.Bucket().OnAWS()
	if mayHavePools {
		plainRaces = 1
	}
	started := time.Now()
	for range plainRaces {
		race, err = s.race(ctx, s.scratch.Key(), Racers, func() { time.Sleep(plainServerTime) })
		if race.Winners != 1 || err != nil || time.Since(started) > plainRacesTime {
			break
		}
	}
	if race.Winners != 1 || err != nil || !mayHavePools {
		return race, err
	}

	var races [stalledRaces]Race
	var errs [stalledRaces]error
	var running sync.WaitGroup
	for i := range stalledRaces {
		running.Go(func() { races[i], errs[i] = s.raceBehindStalledUpload(ctx) })
	}
	running.Wait()
	for i, stalled := range races {
		if stalled.Winners > 1 {
			return stalled, nil
		}
		err = worseError(err, errs[i])
	}
	return race, err
}

// raceBehindStalledUpload finds a server that looks for a key in several places, with no
// lock over them all. MinIO does so with its pools, and a plain race seldom shows it.
//
// An upload that never sends its body locks the key in one pool. The racers find the other
// pools empty, and wait for that one. Then the upload is broken off. If the first racer to go
// on writes to another pool, the rest find their last pool empty too, and one can win there.
func (s Store) raceBehindStalledUpload(ctx context.Context) (Race, error) {
	key := s.scratch.Key()
	stalling, abortUpload := context.WithCancel(ctx)
	defer abortUpload()
	upload := lineUp(stalling, 1, func(ctx context.Context, _ int) {
		// Its failure is intended. With no body it cannot be stored later, so Clean need not warn of it.
		if _, err := s.records.Put(ctx, key, Record(), ""); err == nil {
			s.scratch.noteWrite(s.place, key, nil)
		}
	})
	time.Sleep(stalledServerTime)
	return s.race(ctx, key, stalledRacers, func() {
		time.Sleep(stalledServerTime)
		abortUpload()
		upload(context.Canceled)
	})
}

// race holds back every racer's body until all the headers are sent and beforeBodies has
// returned. That catches a store which looks for the key only when a request begins. A
// racer whose reply was lost counts as a winner if its record is the one there.
func (s Store) race(ctx context.Context, key string, racers int, beforeBodies func()) (Race, error) {
	policy := s.scratch.backend.Retry()
	records, outcomes := make([]record.Record, racers), make([]error, racers)
	finish := lineUp(ctx, racers, func(ctx context.Context, i int) {
		records[i] = Record()
		_, outcomes[i] = retry.Do(ctx, policy, func() (string, error) { return s.Put(ctx, key, records[i], "") })
	})
	beforeBodies()
	finish(nil)

	race := Race{Racers: racers}
	found, err := retry.Do(ctx, policy, func() (protocol.Object, error) { return s.Read(ctx, key) })
	for i, outcome := range outcomes {
		if outcome == nil || found.Nonce == records[i].Nonce {
			race.Winners++
		} else if !errors.Is(outcome, protocol.ErrRefused) {
			err = worseError(err, outcome)
		}
	}
	return race, err
}

// worseError returns one of two errors, either of which may be nil. It prefers any other error to throttling.
func worseError(a, b error) error {
	if a == nil || b != nil && retry.FaultOf(a).Throttled {
		return b
	}
	return a
}

// lineUp starts n writes, and returns once they have sent their headers. Calling finish
// lets them send their bodies or, given an error, breaks them off. It waits for them to end.
func lineUp(ctx context.Context, n int, write func(ctx context.Context, i int)) (finish func(error)) {
	var (
		ready, release = make(chan struct{}, n), make(chan struct{})
		abort          error
		running        sync.WaitGroup
	)
	for i := range n {
		running.Go(func() {
			linedUp := sync.OnceFunc(func() { ready <- struct{}{} })
			defer linedUp()
			write(awscall.PauseBeforeBody(ctx, func() error { linedUp(); <-release; return abort }), i)
		})
	}
	waiting, stop := context.WithTimeout(ctx, lineUpTime)
	defer stop()
	for range n {
		select {
		case <-ready:
		case <-waiting.Done():
		}
	}
	return func(err error) {
		abort = err
		close(release)
		running.Wait()
	}
}

package doctor

import (
	"context"
	"fmt"

	"github.com/statelock/statelock/internal/ops/check/probe"
	"github.com/statelock/statelock/internal/retry"
)

func (s *placeChecker) race(ctx context.Context) (Check, error) {
	switch race, err := s.store.Race(ctx); {
	case race.Winners > 1:
		return s.severalWinners(race), nil
	case race.Winners == 1 && retry.FaultOf(err).Throttled:
		return skipped("the store throttled the simultaneous clients"), nil
	case err != nil:
		return Check{}, err
	case race.Winners == 0:
		return s.cannotCreate(fmt.Sprintf("all %d simultaneous clients were refused a key that did not exist", race.Racers)), nil
	}
	return passed(fmt.Sprintf("exactly one of %d simultaneous clients created a key", probe.Racers)), nil
}

func (s *placeChecker) severalWinners(race probe.Race) Check {
	found := s.cannotCreate(fmt.Sprintf("%d of %d simultaneous clients created the same key", race.Winners, race.Racers))
	if s.report.status(s.prefix+"create") != OK {
		return found
	}
	if s.place != probe.Item {
		found.Detail += "; " + probe.SeveralPools
	}
	if s.place == probe.Lockfile {
		found.Advice = "Lock with a DynamoDB table alone (dynamodb_table without use_lockfile), or keep states on a server with one pool."
	}
	if s.place != probe.State {
		found = found.breaks(noGuess, "the store passes the check that a client makes before it locks")
	}
	return found
}

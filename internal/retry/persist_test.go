package retry

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestPersistenceOutlastsTroubleButNotARefusedCondition(t *testing.T) {
	for name, c := range map[string]struct {
		policy   Policy
		err      error
		persists bool
	}{
		"throttling":          {err: &Fault{Effect: NotApplied, Throttled: true, Err: passing.Err}, persists: true},
		"expired credentials": {err: &Fault{Effect: NotApplied, Expired: true, Err: passing.Err}},
		"a refused condition": {err: &Fault{Effect: NotApplied, Contended: true, Err: passing.Err}},
		"a permanent error":   {err: errors.New("403")},
		"MaxRetries":          {policy: Policy{MaxRetries: 2}, err: passing},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, tries, announced := time.Now(), 0, 0
				ctx := Persist(t.Context(), func(error) { announced++ })
				err := Run(ctx, c.policy, func() error {
					tries++
					return c.err
				})
				if took := time.Since(start); !errors.Is(err, c.err) || (took >= PersistFor) != c.persists {
					t.Errorf("got %v after %v", err, took)
				}
				if (announced == 1) != c.persists {
					t.Errorf("the trouble was announced %d times", announced)
				}
				// The pauses grow to between a half and a whole second.
				if tries > 70 {
					t.Errorf("it sent %d requests", tries)
				}
			})
		})
	}
}

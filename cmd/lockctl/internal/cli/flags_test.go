package cli

import (
	"testing"
	"time"
)

func TestADurationMayStartWithDaysAndIsNeverNegative(t *testing.T) {
	for value, want := range map[string]time.Duration{"0": 0, "90s": 90 * time.Second, "7d": 168 * time.Hour, "1d12h": 36 * time.Hour} {
		var got Duration
		if err := got.Set(value); err != nil || time.Duration(got) != want {
			t.Errorf("%q: got %v, %v", value, time.Duration(got), err)
		}
	}
	for _, value := range []string{"", "5", "-1s", "1d-1h", "1.5d", "d", "1w", "9999d2562047h"} {
		if err := new(Duration).Set(value); err == nil {
			t.Errorf("%q was accepted", value)
		}
	}
}

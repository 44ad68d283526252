package clients

import "time"

// OutlastConfirmation sleeps until a fence no longer relies on what it read before its lock was
// force-unlocked. A confirmation is valid for a second, or longer on a slow store, and on an
// idle machine a successor's whole apply takes less than that.
func OutlastConfirmation(unlocked time.Time) { time.Sleep(time.Until(unlocked.Add(3 * time.Second))) }

package minio_test

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/backend/ddblock"
	"github.com/statelock/statelock/backend/s3lock"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/engine/locker"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/lock"
)

type skewedClock struct {
	retry.Clock
	skew time.Duration
}

func (c skewedClock) Now() retry.Instant {
	now := c.Clock.Now()
	now.Wall = now.Wall.Add(c.skew)
	return now
}

// skewedLocker returns a Locker whose wall clock is off, though its signatures are not.
func (r *rig) skewedLocker(skew time.Duration) lock.Locker {
	return r.lockerOn(r.place, protocol.Options{Retry: retry.Policy{Clock: skewedClock{retry.SystemClock(), skew}}})
}

// lockerOn returns the protocol's own Locker, for options that the public ones lack.
func (r *rig) lockerOn(p place, opts protocol.Options) *protocol.Locker {
	bucket, err := s3lock.New(p.S3.S3Client(r.T), s3lock.Config{Bucket: r.Bucket, TrustStore: r.mode.trusted})
	testbed.Must(r.T, err)
	table, err := ddblock.New(p.DynamoDB.DynamoDBClient(r.T), ddblock.Config{Table: r.Table, Bucket: r.Bucket})
	testbed.Must(r.T, err)
	opts.UnlockCommand = locker.UnlockCommand
	lockfiles := protocol.New(handle.Unwrap(bucket).Locks, opts)
	items := protocol.New(handle.Unwrap(table).Locks, opts)
	dual, err := protocol.Dual(lockfiles, items)
	testbed.Must(r.T, err)
	return map[mode]*protocol.Locker{
		lockfileMode: lockfiles, trustedLockfile: lockfiles, tableMode: items, dualMode: dual, trustedDual: dual,
	}[r.mode]
}

func TestClocksThatAreHoursApartTakeNoLiveLease(t *testing.T) {
	inModes(t, threeModes, func(r *rig) {
		hold := take(r.T, r.skewedLocker(-5*time.Hour), lock.Request{Lease: liveLease})
		ahead := r.skewedLocker(5 * time.Hour)
		if r.mode.lockfile {
			wantStatus(r.T, ahead, lock.StatusHeld)
		} else {
			// The table has no clock, so this lease looks dead until it is watched.
			seen := wantStatus(r.T, ahead, lock.StatusExpired)
			testbed.Equal(r.T, "Presumed", seen.Records[0].Presumed, true)
			wantOnly(r.T, ahead.ForceUnlock(r.Context(), seen), lock.ErrHeld)
		}
		wantOnly(r.T, tryLock(r.T, ahead, lock.Request{Wait: liveLease + time.Second}), lock.ErrHeld)
		testbed.Must(r.T, hold.Check(r.Context()))
		testbed.Must(r.T, hold.Unlock(r.Context()))
	})
}

func TestAClockThatIsHoursBehindStillTakesOverADeadLease(t *testing.T) {
	inModes(t, threeModes, func(r *rig) {
		r.killHolder()
		replaced, _ := take(r.T, r.skewedLocker(-5*time.Hour), lock.Request{Wait: patience}).Replaced()
		testbed.Equal(r.T, "the replaced holder", replaced.ID, "dead")
	})
}

// Inside a bubble the SDK signs with the bubble's time, which MinIO refuses at first.
func TestAMachineWhoseClockFailsTheSignatureCheckStillLocks(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{-5 * time.Hour, 5 * time.Hour} {
		for _, m := range []mode{lockfileMode, trustedDual} {
			t.Run(fmt.Sprint(m.name, "/", skew), func(t *testing.T) {
				r := newRig(t, m, newPlace(t))
				wrongTime := time.Now().Add(skew)
				synctest.Test(t, func(t *testing.T) {
					time.Sleep(time.Until(wrongTime))
					// An idle connection would keep the bubble's clock from moving.
					client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
					l := r.lockerWith(t, m,
						r.proxied.S3.S3Client(t, func(o *s3.Options) { o.HTTPClient = client }),
						r.proxied.DynamoDB.DynamoDBClient(t, func(o *dynamodb.Options) { o.HTTPClient = client }),
					)
					hold := take(t, l, lock.Request{})
					wantStatus(t, l, lock.StatusHeld)
					testbed.Must(t, hold.Unlock(t.Context()))
				})
				testbed.Equal(t, "MinIO's first answer", r.s3.Log()[0].Status, http.StatusForbidden)
				r.wantFree()
			})
		}
	}
}

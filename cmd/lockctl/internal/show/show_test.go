package show

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/cli/clitest"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/lock"
)

const state = "s3://bkt/k"

// showing prints a report and then, if the lock is not free, what a blocked user is told.
func showing(found report) func(*cli.Env) *cobra.Command {
	return func(env *cli.Env) *cobra.Command {
		return newCommand(env, func(ctx context.Context, o *options) error {
			t, err := o.Resolve(ctx, o.args)
			if err == nil {
				err = found.print(env, t)
			}
			if err != nil || len(found.entry.Records) == 0 {
				return err
			}
			return cli.AdviseOnHolder(ctx, &lock.HeldError{Entry: found.entry}, t)
		})
	}
}

func TestOnlyAHolderThatRenewsItsLeaseIsCalledAlive(t *testing.T) {
	const unlock = "lockctl unlock " + state + " --id 1"
	now := time.Now()
	end := view.Time(now.Add(time.Hour))
	for _, c := range []struct {
		operation string
		status    lock.Status
		lease     time.Duration
		written   time.Time
		alive     int
		phrases   []string
	}{
		{"apply", lock.StatusHeld, time.Hour, now, 2, []string{"Stop it before you unlock. To unlock: " + unlock}},
		{"apply", lock.StatusHeld, time.Minute, now.Add(-time.Hour), 0, []string{"--wait longer than its lease"}},
		{"apply", lock.StatusExpired, time.Hour, now, 0, []string{"stopped renewing", "To unlock: " + unlock}},
		{"apply", lock.StatusHeld, 0, now, 0, []string{"if its holder is dead: " + unlock}},
		{"lockctl lock until then", lock.StatusHeld, time.Hour, now, 0, []string{"its end is " + end, "frozen until " + end}},
		{"lockctl lock until then", lock.StatusExpired, time.Hour, now, 0, []string{"expired: its --for has run out"}},
	} {
		r := lock.Record{Store: lock.StoreS3, Status: c.status, Lease: c.lease, Written: c.written, Info: lock.Info{ID: "1", Operation: c.operation}}
		command := showing(report{entry: lock.Entry{Bucket: "bkt", Key: "k", Records: []lock.Record{r}}})
		clitest.WantOutput(t, command, state, cli.ExitHeld, c.phrases...)
		if _, screen := clitest.Run(t, command, state); strings.Count(screen.Stdout.String()+screen.Stderr.String(), "holder is alive") != c.alive {
			t.Errorf("%+v:\n%s%s", r, &screen.Stdout, &screen.Stderr)
		}
	}
}

func TestAFreeLockIsShownWithWhatMayMislead(t *testing.T) {
	command := showing(report{
		state:  target.Presence{Exists: new(false), Near: []target.NearKey{{Key: "kk", HasLockfile: true}}},
		copies: []view.Copy{{Key: "k.errored", Time: time.Date(2026, 12, 25, 9, 0, 0, 0, time.UTC)}},
	})
	clitest.WantOutput(t, command, state, 0, "free, but there is no state", "add --table", "Did you mean: s3://bkt/kk, which is locked")
	clitest.WantOutput(t, command, state+" --table locks --endpoint http://me:hidden@localhost", 0,
		"1 failed run, kept since 2026-12-25 09:00:00 UTC", "To recover: lockctl recover "+state+" --table locks", "REDACTED")
	clitest.WantOutput(t, command, state+" --json", 0, `"state_exists": false`, `"unrecovered": [ { "key": "k.errored", "time": "2026-12-25T09:00:00Z" } ]`)
}

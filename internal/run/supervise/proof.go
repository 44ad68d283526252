package supervise

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/lock"
)

// Our reading of the configuration holds only for the client's own binary. Behind a
// wrapper we ask the client which state it uses, with a command that changes nothing.

// askTimeout ends a question to a wrapper that waits for something, such as a password.
const askTimeout = 2 * time.Minute

// A doubt is a reason to leave a client its own locking after all.
type doubt struct{ error }

// ask runs another subcommand through the same program, and returns all that it printed.
func (c *Client) ask(ctx context.Context, env []string, subcommand string, words ...string) string {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	args, cleared := c.Query(subcommand, words...)
	// setup-terraform's wrapper would make the answer an output of the job's step.
	question := c.command(args, slices.Concat(env, cleared, []string{"GITHUB_OUTPUT=" + os.DevNull}))
	cmd := exec.CommandContext(ctx, question.Args[0], question.Args[1:]...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), question.Env...), 2*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	output, _ := cmd.CombinedOutput() // Only the output is evidence.
	return string(output)
}

// sees reports whether this very lock is the client's. Asked to remove a lock under a wrong
// ID, a client refuses and describes the one that it found. The ID alone would not do,
// since many states can be locked under one, and a wrapper may print its variables.
func (c *Client) sees(ctx context.Context, info lock.Info, env []string) bool {
	answer := c.ask(ctx, env, "force-unlock", "-force", rand.Text())
	return strings.Contains(answer, info.ID) && strings.Contains(answer, info.Path) &&
		strings.Contains(answer, info.Created.Format("2006-01-02 15:04:05.999999999"))
}

// reads reports whether the client's state is the stored one. It needs no lock, and no right to write.
func (c *Client) reads(ctx context.Context, stored []byte) bool {
	header, err := state.ParseHeader(stored)
	if err != nil {
		return false
	}
	answer := c.ask(ctx, nil, "state pull")
	return strings.Contains(answer, header.Lineage) && regexp.MustCompile(fmt.Sprintf(`"serial":\s*%d\b`, header.Serial)).MatchString(answer)
}

func (j *job) unproved() error {
	return doubt{fmt.Errorf("%s is a wrapper, and the client behind it did not show that it uses the lock on %s", j.client.program.Path, j.state.URL)}
}

// wouldWaitInVain reports whether someone holds our state, and a wrapped client uses another.
// Waiting for that lock would block a run that plain Terraform lets through.
func (j *job) wouldWaitInVain(ctx context.Context) bool {
	if !j.client.wrapped() {
		return false
	}
	before, err := j.state.Locker().Inspect(ctx, j.state.Key)
	if err != nil || len(before.Records) == 0 || before.Status() != lock.StatusHeld && !before.Sealed() {
		return false
	}
	holder := before.Records[0].Info
	if j.client.sees(ctx, holder, nil) {
		return false
	}
	after, err := j.state.Locker().Inspect(ctx, j.state.Key)
	return err == nil && len(after.Records) > 0 && after.Records[0].Info.Created.Equal(holder.Created)
}

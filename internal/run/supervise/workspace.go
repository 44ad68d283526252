package supervise

import (
	"context"
	"errors"
	"fmt"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/state"
)

// lacksState reports whether the client's workspace is one that any of its commands would
// first create. It would do that under a lock of its own, in spite of -lock=false.
func (j *job) lacksState(ctx context.Context) (bool, error) {
	if j.used.Workspace == state.DefaultWorkspace {
		return false, nil
	}
	etag, err := j.state.etag(ctx)
	return err == nil && etag == "", err
}

// letClientCreateWorkspace has the client create a missing workspace itself, before we lock it,
// since only the client can write an encrypted state.
func (j *job) letClientCreateWorkspace(ctx context.Context) {
	if j.used.Workspace == state.DefaultWorkspace || !j.client.mayEncrypt() {
		return
	}
	if missing, _ := j.lacksState(ctx); missing { // createWorkspace reports a failure.
		j.client.ask(ctx, nil, "state list")
	}
}

// createWorkspace gives a workspace that has no state an empty one, so that the client is
// not blocked by our lock. One that may encrypt gets an object of no bytes, which it accepts too.
func (j *job) createWorkspace(ctx context.Context) error {
	missing, err := j.lacksState(ctx)
	if missing {
		var content []byte
		if !j.client.mayEncrypt() {
			content = state.Empty()
		}
		err = retry.Run(ctx, j.state.Retry(), func() error {
			_, err := j.state.Objects().Put(ctx, j.state.Key, content, "")
			return err
		})
	}
	// A refusal means that the state exists now, perhaps by a try whose answer was lost.
	if err != nil && !errors.Is(err, protocol.ErrRefused) {
		return fmt.Errorf("create workspace %s: %w", j.used.Workspace, err)
	}
	return nil
}

// prepareToRead creates the workspace for a client that takes no lock otherwise, if
// one of the holds is in its way. After a failure the client has its own error to show.
func (s *Supervisor) prepareToRead(ctx context.Context, c *Client, holds ...outerHold) {
	if !c.ReadsState() || len(holds) == 0 {
		return
	}
	used, err := c.Backend(ctx)
	if err != nil || used.Workspace == state.DefaultWorkspace {
		return
	}
	j, err := s.connect(ctx, c, used)
	if err != nil {
		return
	}
	defer j.state.Close()
	if _, err := j.findHold(ctx, holds...); err == nil {
		_ = j.createWorkspace(ctx)
	}
}

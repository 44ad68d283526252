package supervise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/run/child"
	"github.com/statelock/statelock/internal/run/shim"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/tf/tfargs"
	"github.com/statelock/statelock/internal/tf/tfdir"
	"github.com/statelock/statelock/lock"
)

// A Client is a command line of terraform or tofu.
type Client struct {
	tfargs.Invocation
	Program shim.Program
	// Args start with the real program, never a shim.
	Args []string
}

// FindClient checks that a command can be run. It returns nil if that is no client.
func FindClient(command []string) (*Client, error) {
	client, isClient := tfargs.Parse(command)
	if !isClient {
		return nil, StartFailure(child.Find(command[0]))
	}
	program, err := shim.Find(command)
	if err != nil {
		return nil, StartFailure(err)
	}
	return &Client{Invocation: client, Program: program, Args: slices.Concat([]string{program.Path}, command[1:])}, nil
}

// Unchanged is the client as the user gave it, with these variables.
func (c *Client) Unchanged(env ...string) child.Command { return c.command(c.Args, env) }

func (c *Client) command(args, env []string) child.Command {
	return child.Command{
		Args: slices.Concat(c.Args[:1], args[1:]), Env: slices.Concat(env, []string{c.Program.Trail(args)}), Client: true,
	}
}

// Backend returns the backend of the one state that the client locks, or why that is in doubt.
func (c *Client) Backend(ctx context.Context) (tfdir.ClientBackend, error) {
	client := c.Invocation
	used, err := tfdir.ForClient(ctx, client)
	if err != nil && client.LockOff && client.PlanFile != "" {
		// Its locking is off in any case, so a fence before the likely state can only help.
		client.PlanFile = ""
		used, err = tfdir.ForClient(ctx, client)
	}
	if client.OtherState != "" && !errors.Is(err, tfdir.ErrNotS3) {
		return used, errors.New(client.OtherState)
	}
	return used, err
}

// A ClientState is a client's state, reached as the client will reach it: with its
// endpoints and credentials, whatever flags lockctl has.
type ClientState struct {
	Target  *target.Target
	Backend *engine.Backend

	used tfdir.ClientBackend
}

// Connect opens the client's state. The caller closes the Backend.
func (s *Supervisor) Connect(ctx context.Context, c *Client, used tfdir.ClientBackend) (*ClientState, error) {
	dir, err := filepath.Abs(cmp.Or(c.Chdir, "."))
	if err != nil {
		return nil, err
	}
	t, err := target.OfClient(dir, used.Backend, target.Flags{})
	if err != nil {
		return nil, err
	}
	opened, err := t.Open(ctx, s.Console.Logger(slog.LevelInfo, protocol.TookOverMessage))
	if err != nil {
		return nil, err
	}
	if endpoints := t.Config.Endpoints; used.OldEndpoints && (endpoints.S3 == "" && opened.Bucket().HasCustomEndpoint() ||
		endpoints.DynamoDB == "" && opened.Table() != nil && opened.Table().HasCustomEndpoint()) {
		opened.Close()
		return nil, errors.New("an endpoint comes from AWS_ENDPOINT_URL or a profile, which this version of Terraform ignores")
	}
	return &ClientState{Target: t, Backend: opened, used: used}, nil
}

// checkUnchanged reads the client's backend again. During a wait, someone may have
// selected another workspace in its directory, run init, or replaced its plan.
func (cs *ClientState) checkUnchanged(ctx context.Context, c *Client) error {
	now, err := c.Backend(ctx)
	now.Config.TrustStore = cs.used.Config.TrustStore // That one is lockctl's own.
	if err != nil || !reflect.DeepEqual(now, cs.used) {
		return cmp.Or(context.Cause(ctx), fmt.Errorf(
			"the backend, workspace or plan changed while the lock on %s was being taken; %s was not started", cs.Target.URL(), c.Client))
	}
	return nil
}

// Join proves that one of the holds is the very lock that the client would take, by
// finding it where the client would look. Its error is protocol.ErrNotThatLock if none is.
func (cs *ClientState) Join(ctx context.Context, c *Client, holds ...OuterHold) (*protocol.Guest, error) {
	guest, err := cs.Backend.Locker().Join(ctx, cs.Target.Key, func(info lock.Info) bool {
		_, found := OuterHolds(holds).Find(info)
		return found
	})
	if errors.Is(err, protocol.ErrHalfThatLock) {
		return nil, fmt.Errorf("%s locks this state in both stores, and lockctl holds only one of its locks (%w); "+
			"use the directory as the target, without --mode or --table", c.Client, err)
	}
	return guest, err
}

// CreateWorkspace gives a workspace that has no state an empty one. The client would
// create it under a lock of its own, in spite of -lock=false, and be blocked by ours.
func (cs *ClientState) CreateWorkspace(ctx context.Context) error {
	t, states := cs.Target, cs.Backend.Objects()
	if t.Workspace == state.DefaultWorkspace {
		return nil
	}
	err := retry.Run(ctx, cs.Backend.Retry(), func() error {
		etag, err := states.ETag(ctx, t.Key)
		if err == nil && etag == "" {
			_, err = states.Put(ctx, t.Key, nil, "")
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("create workspace %s: %w", t.Workspace, err)
	}
	return nil
}

// PrepareToRead creates the workspace for a client that takes no lock otherwise, if
// one of the holds is in its way. After a failure the client has its own error to show.
func (s *Supervisor) PrepareToRead(ctx context.Context, c *Client, holds ...OuterHold) {
	if !c.ReadsState() || len(holds) == 0 {
		return
	}
	used, err := c.Backend(ctx)
	if err != nil || used.Workspace == state.DefaultWorkspace {
		return
	}
	cs, err := s.Connect(ctx, c, used)
	if err != nil {
		return
	}
	defer cs.Backend.Close()
	if _, err := cs.Join(ctx, c, holds...); err == nil {
		_ = cs.CreateWorkspace(ctx)
	}
}

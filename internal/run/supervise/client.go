package supervise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"

	"github.com/statelock/statelock/internal/run/child"
	"github.com/statelock/statelock/internal/run/shim"
	"github.com/statelock/statelock/internal/tf/tfargs"
	"github.com/statelock/statelock/internal/tf/tfdir"
)

// A Client is a command line of terraform or tofu.
type Client struct {
	tfargs.Invocation
	program shim.Program
	// args start with the real program, never a shim.
	args []string
	// shims are the variables that lead what the client starts to the shims.
	shims []string
}

// findClient checks that a command can be run. It returns nil if that is no client.
func findClient(command []string) (*Client, error) {
	invocation, isClient := tfargs.Parse(command)
	if !isClient {
		_, err := child.Find(command[0])
		return nil, err
	}
	outerScratch().noteClient()
	program, err := shim.Find(command)
	if err != nil {
		return nil, err
	}
	return &Client{Invocation: invocation, program: program, args: slices.Concat([]string{program.Path}, command[1:])}, nil
}

// wrapped reports whether the program may be a wrapper, such as a script or a version
// manager. A wrapper can change the client's directory, workspace, credentials or proxy.
func (c *Client) wrapped() bool { return !child.IsClient(c.program.Path) }

var (
	configurationFile = regexp.MustCompile(`\.(tf|tofu)(\.json)?$`)
	encryptionBlock   = regexp.MustCompile(`\bencryption\s*\{|"encryption"\s*:`)
)

// mayEncrypt is false if the client is sure to accept a state in plain text.
func (c *Client) mayEncrypt() bool {
	if c.Client != "tofu" {
		return false
	}
	dir := cmp.Or(c.Chdir, ".")
	files, err := os.ReadDir(dir)
	return err != nil || os.Getenv("TF_ENCRYPTION") != "" || c.wrapped() || slices.ContainsFunc(files, func(file os.DirEntry) bool {
		if !configurationFile.MatchString(file.Name()) {
			return false
		}
		content, _ := os.ReadFile(filepath.Join(dir, file.Name())) // The client could not read it either.
		return encryptionBlock.Match(content)
	})
}

// unchanged is the client as the user gave it.
func (c *Client) unchanged() child.Command { return c.command(c.args, nil) }

// withoutLocking is the client with its own locking off, and with further variables.
func (c *Client) withoutLocking(env ...string) child.Command {
	args, changed := c.WithoutLocking()
	return c.command(args, slices.Concat(changed, env))
}

func (c *Client) command(args, env []string) child.Command {
	return child.Command{
		Args: slices.Concat(c.args[:1], args[1:]), Env: slices.Concat(c.shims, env, []string{c.program.Trail(args)}), Client: true,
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

// A job is a client and its state, reached as the client will reach it.
type job struct {
	*Supervisor
	client *Client
	state  *State
	used   tfdir.ClientBackend
}

// connect opens the client's state. The caller closes it.
func (s *Supervisor) connect(ctx context.Context, c *Client, used tfdir.ClientBackend) (*job, error) {
	dir, err := filepath.Abs(cmp.Or(c.Chdir, "."))
	if err != nil {
		return nil, err
	}
	declared := used.Backend
	declared.Config.TrustStore = s.TrustStore
	opened, err := s.Open(ctx, dir, declared)
	if err != nil {
		return nil, err
	}
	if endpoints := used.Config.Endpoints; used.OldEndpoints && (endpoints.S3 == "" && opened.Bucket().HasCustomEndpoint() ||
		endpoints.DynamoDB == "" && opened.Table() != nil && opened.Table().HasCustomEndpoint()) {
		opened.Close()
		return nil, errors.New("an endpoint comes from AWS_ENDPOINT_URL or a profile, which this version of Terraform ignores")
	}
	return &job{Supervisor: s, client: c, state: opened, used: used}, nil
}

// checkUnchanged reads the client's backend again. During a wait, someone may have
// selected another workspace in its directory, run init, or replaced its plan.
func (j *job) checkUnchanged(ctx context.Context) error {
	if now, err := j.client.Backend(ctx); err != nil || !reflect.DeepEqual(now, j.used) {
		return cmp.Or(context.Cause(ctx), fmt.Errorf(
			"the backend, workspace or plan changed while the lock on %s was being taken; %s was not started", j.state.URL, j.client.Client))
	}
	return nil
}

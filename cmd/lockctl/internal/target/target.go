// Package target turns lockctl's target and flags into a state, or a set of them,
// and the way to reach it.
package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/tfconfig"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/tf/scan"
	"github.com/statelock/statelock/internal/tf/tfdir"
)

const scheme = "s3://"

// A UsageError is a mistake on the command line.
type UsageError struct{ error }

// Usage returns a UsageError with this message.
func Usage(message string) error { return UsageError{errors.New(message)} }

// Flags are the command-line flags that say where a state is and how to reach it.
type Flags struct {
	Table, Mode string
	Workspace   string
	// WorkspaceKeyPrefix is nil when not given, since it may be empty.
	WorkspaceKeyPrefix *string
	BackendConfig      []string
	// Variables are the -var and -var-file options of a client that is about to run.
	Variables []string

	Region, Profile            string
	Endpoint, DynamoDBEndpoint string
}

// A Target is one state, the states under a prefix, or a directory's states.
type Target struct {
	// Config has the flags applied. Its table is set even if Mode does not use it.
	Config backend.Config
	Mode   protocol.Mode
	// Key is the state's key, with the workspace applied. It is empty for a prefix.
	Key    string
	Prefix string
	// Dir is empty for an s3:// target.
	Dir string
	// DeclaredTable is the table that Dir's backend names, which --table may have replaced in Config.
	DeclaredTable string
	Workspace     string
	Warnings      []string
	// Declarations is set for one of a Tree's targets, whose Dir is the tree's and which has no Key.
	Declarations []scan.Declaration

	flags Flags
	// tree and scope are set with Declarations.
	tree  *TreeFlags
	scope *scope.Scope
	// pinWorkspace is set if a printed command must name the workspace.
	pinWorkspace bool
}

// Resolve reads a target, which is "." if empty. Client is the program about to run
// in a directory, if that is known. It sends no request.
func Resolve(ctx context.Context, arg string, flags Flags, client string) (*Target, error) {
	t := &Target{flags: flags}
	var err error
	if strings.HasPrefix(arg, scheme) {
		err = t.readURL(strings.TrimPrefix(arg, scheme))
	} else {
		err = t.readDir(ctx, cmp.Or(arg, "."), client)
	}
	if err != nil {
		return nil, err
	}
	return t, t.applyFlags()
}

// OfClient is the state that a client in dir is about to use, with any flags that say how to reach it.
func OfClient(dir string, used tfdir.Backend, flags Flags) (*Target, error) {
	t := &Target{flags: flags, Dir: dir, Config: used.Config, Workspace: used.Workspace, pinWorkspace: used.Workspace != state.DefaultWorkspace}
	return t, t.applyFlags()
}

// EveryBucket is the target of a command that has only a table.
func EveryBucket(flags Flags) (*Target, error) {
	t := &Target{flags: flags}
	if err := t.readArguments(); err != nil {
		return nil, err
	}
	t.Config.Bucket, t.Config.Key = "", ""
	return t, t.applyFlags()
}

func (t *Target) readArguments() error {
	declared, err := tfdir.FromArguments(t.flags.BackendConfig)
	if err != nil {
		return UsageError{err}
	}
	t.Config, t.Warnings = declared.Config, declared.Warnings
	t.Workspace = cmp.Or(t.flags.Workspace, state.DefaultWorkspace)
	return nil
}

func (t *Target) readURL(path string) error {
	bucket, key, _ := strings.Cut(path, "/")
	if err := s3store.CheckBucketName(bucket); err != nil {
		return UsageError{fmt.Errorf("%w; a target looks like s3://BUCKET/KEY", err)}
	}
	if err := t.readArguments(); err != nil {
		return err
	}
	if key == "" || strings.HasSuffix(key, "/") {
		t.Prefix, key = key, ""
		if t.flags.Workspace != "" {
			return Usage("--workspace needs one state's key, not a prefix")
		}
	}
	// The backend file of the stack is a handy source of the rest, so the target wins.
	if t.Config.Bucket != "" && t.Config.Bucket != bucket || key != "" && t.Config.Key != "" && t.Config.Key != key {
		t.Warnings = append(t.Warnings, "--backend-config names another bucket or key than the target; using the target's")
	}
	t.Config.Bucket, t.Config.Key = bucket, key
	return nil
}

func (t *Target) readDir(ctx context.Context, dir, client string) error {
	if info, err := os.Stat(dir); err != nil && !errors.Is(err, os.ErrPermission) || err == nil && !info.IsDir() {
		return NotATarget(dir)
	}
	declared, err := tfconfig.Load(ctx, dir, tfconfig.Options{
		BackendConfig: t.flags.BackendConfig, Workspace: t.flags.Workspace, Client: client, Variables: t.flags.Variables,
		RunTerragrunt: true,
	})
	if problem, ok := errors.AsType[tfdir.Problem](err); ok {
		return problem // Without lock.ErrInvalid, since it is no mistake on the command line.
	} else if err != nil {
		return err
	}
	t.Dir, t.Config, t.Workspace, t.Warnings = dir, declared.Config, declared.Workspace, declared.Warnings
	t.DeclaredTable = t.Config.DynamoDBTable
	if declared.PathStyleImplied && t.flags.Endpoint != "" {
		t.Config.UsePathStyle = nil // The clients' default is for their endpoint, not for this one.
	}
	t.pinWorkspace = t.flags.Workspace != "" || t.Workspace != state.DefaultWorkspace
	return nil
}

func (t *Target) applyFlags() (err error) {
	f, c := t.flags, &t.Config
	declared := ModeOf(*c)
	c.DynamoDBTable = cmp.Or(f.Table, c.DynamoDBTable)
	c.Region = cmp.Or(f.Region, c.Region)
	c.Endpoints.S3 = cmp.Or(f.Endpoint, c.Endpoints.S3)
	c.Endpoints.DynamoDB = cmp.Or(f.DynamoDBEndpoint, c.Endpoints.DynamoDB)
	c.WorkspaceKeyPrefix = cmp.Or(f.WorkspaceKeyPrefix, c.WorkspaceKeyPrefix)
	if f.Profile != "" {
		c.Profile, c.AccessKey, c.SecretKey, c.Token = f.Profile, "", "", ""
	}

	switch t.Mode = protocol.Mode(f.Mode); {
	case t.Mode == "" && f.Table != "" && (t.Dir == "" || declared == ""):
		t.Mode = protocol.ModeDual
	case t.Mode == "":
		t.Mode = cmp.Or(declared, protocol.ModeS3)
	case t.Mode != protocol.ModeS3 && t.Mode != protocol.ModeDynamoDB && t.Mode != protocol.ModeDual:
		return Usage(fmt.Sprintf("--mode is s3, dynamodb or dual, not %q", f.Mode))
	case t.Mode != protocol.ModeS3 && c.DynamoDBTable == "":
		return Usage("--mode " + f.Mode + " needs --table")
	}
	if c.Key != "" {
		if t.Key, err = t.Layout().StateKey(t.Workspace); err != nil {
			return UsageError{err}
		}
	}
	return nil
}

// Layout returns where the target's workspaces are.
func (t *Target) Layout() state.Layout {
	return state.NewLayout(t.Config.Key, t.Config.WorkspaceKeyPrefix)
}

// URL returns the state or the prefix as an s3:// target.
func (t *Target) URL() string { return scheme + t.Config.Bucket + "/" + cmp.Or(t.Key, t.Prefix) }

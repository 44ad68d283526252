package tfdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
	"github.com/statelock/statelock/internal/tf/tfargs"
)

// ErrNotS3 means that a client keeps its state somewhere else, or is not initialised.
var ErrNotS3 = errors.New("no s3 backend is initialised")

// ClientBackend is what a client is about to use.
type ClientBackend struct {
	Backend
	// OldEndpoints is set for Terraform 1.5 and earlier. It heeds neither AWS_ENDPOINT_URL
	// nor a profile's endpoint, so Config has every endpoint that it would use.
	OldEndpoints bool
}

// ForClient returns the backend of a command line. That is the one in its saved plan,
// or else the one that init recorded: where the files now say otherwise, the client
// refuses to run. So only for init itself are the files read.
func ForClient(ctx context.Context, client tfargs.Invocation) (ClientBackend, error) {
	dir, env := cmp.Or(client.Chdir, "."), afterChdir(eval.NewEnv(nil), client.Chdir)
	if client.Subcommand == "init" {
		declared, err := Load(ctx, Options{
			Dir: dir, Environ: env.ForConfig(), Client: client.Client, BackendConfig: client.BackendConfig, Variables: client.Variables,
		})
		if err == nil && hasLocalWorkspaces(dir) {
			err = errors.New("it may copy the workspaces in " + localWorkspaces)
		}
		return ClientBackend{Backend: declared}, err
	}
	data := dataDirectory(env, dir)
	workspace, err := selectWorkspace(env, "", data)
	if err != nil {
		return ClientBackend{}, err
	}
	if client.PlanFile == "" {
		record, err := readInitialised(data)
		if err != nil || record == nil || record.kind != "s3" {
			return ClientBackend{}, cmp.Or(err, ErrNotS3)
		}
		return recordedBackend(record.raw, record.at, workspace, dir, env)
	}
	switch plan, err := client.ReadPlan(); {
	case err != nil:
		return ClientBackend{}, err
	case plan.Backend != "s3":
		return ClientBackend{}, ErrNotS3
	case plan.Workspace != workspace:
		return ClientBackend{}, fmt.Errorf("the plan was made for workspace %s, and workspace %s is selected", plan.Workspace, workspace)
	default:
		return recordedBackend(plan.Arguments, eval.Place{File: client.Path(client.PlanFile)}, workspace, dir, env)
	}
}

// afterChdir makes the variables that name the SDK's files relative to dir, where a client opens them.
func afterChdir(e eval.Env, dir string) eval.Env {
	moved := eval.Env{}
	for _, name := range []string{
		"AWS_CONFIG_FILE", "AWS_SHARED_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CA_BUNDLE", "AWS_WEB_IDENTITY_TOKEN_FILE",
	} {
		if path := e.Get(name); dir != "" && path != "" && !filepath.IsAbs(path) && path[0] != '~' && path[0] != '$' {
			moved[name] = tfargs.Invocation{Chdir: dir}.Path(path)
		}
	}
	return e.With(moved)
}

const localWorkspaces = "terraform.tfstate.d"

// hasLocalWorkspaces reports whether init would offer to copy states besides the current one.
func hasLocalWorkspaces(dir string) bool {
	workspaces, _ := os.ReadDir(filepath.Join(dir, localWorkspaces)) // Mostly it is not there.
	for _, workspace := range workspaces {
		// Init empties the file of a state that it has copied.
		if info, err := os.Stat(filepath.Join(dir, localWorkspaces, workspace.Name(), "terraform.tfstate")); err == nil && info.Size() > 0 {
			return true
		}
	}
	return false
}

func recordedBackend(raw map[string]cty.Value, at eval.Place, workspace, dir string, env eval.Env) (ClientBackend, error) {
	settings := backendargs.Recorded(raw, at)
	config, _, err := settings.Config(dir, env)
	if err != nil {
		return ClientBackend{}, err
	} else if settings.Missing() != "" {
		return ClientBackend{}, at.Because(ErrPartial, "the backend has no %s; run init again", settings.Missing())
	}
	config.Environ = env.ForConfig()
	_, knowsEndpoints := raw["endpoints"]
	if !knowsEndpoints {
		config.Endpoints = withOldEndpoints(env, config.Endpoints)
	}
	// Early releases prefer keys in the environment to a profile. The table is that of the keys' account.
	if config.Profile != "" && config.AccessKey == "" && env.Get("AWS_ACCESS_KEY_ID") != "" {
		switch legacy, known := raw["use_legacy_workflow"]; {
		case !knowsEndpoints:
			config.Profile = ""
		case known && !legacy.RawEquals(cty.False):
			return ClientBackend{}, errors.New("this version may prefer AWS_ACCESS_KEY_ID to the backend's profile; unset one of them")
		}
	}
	return ClientBackend{Backend: clientBackendOf(config, workspace, nil), OldEndpoints: !knowsEndpoints}, nil
}

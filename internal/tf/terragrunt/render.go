package terragrunt

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"strings"

	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/eval"
)

// rendered is the part of terragrunt render's output that bears on the backend.
type rendered struct {
	RemoteState withOrigin[*remoteState] `json:"remote_state"`
	Generate    map[string]withOrigin[generatedFile]
	Inputs      map[string]withOrigin[ctyjson.SimpleJSONValue]
	Dependency  map[string]withOrigin[dependency]
	Terraform   withOrigin[terraformBlock]

	VersionConstraint withOrigin[string] `json:"terraform_version_constraint"`

	Binary           withOrigin[string] `json:"terraform_binary"`
	DownloadDir      withOrigin[string] `json:"download_dir"`
	Role             withOrigin[string] `json:"iam_role"`
	RoleSession      withOrigin[string] `json:"iam_assume_role_session_name"`
	RoleSeconds      withOrigin[int32]  `json:"iam_assume_role_duration"`
	WebIdentityToken withOrigin[string] `json:"iam_web_identity_token"`
}

// withOrigin is a value and the file that it was written in.
type withOrigin[T any] struct {
	Value    T
	Metadata struct {
		File string `json:"found_in_file"`
	}
}

type dependency struct {
	MockOutputs map[string]json.RawMessage `json:"mock_outputs"`
}

type terraformBlock struct {
	Source         string
	ExtraArguments map[string]struct {
		Commands         []string
		Arguments        []string
		EnvVars          map[string]string `json:"env_vars"`
		RequiredVarFiles []string          `json:"required_var_files"`
		OptionalVarFiles []string          `json:"optional_var_files"`
	} `json:"extra_arguments"`
	BeforeHook map[string]hook `json:"before_hook"`
	AfterHook  map[string]hook `json:"after_hook"`
}

type hook struct {
	Commands, Execute []string
	If                *bool
}

type remoteState struct {
	Backend  string
	Config   map[string]ctyjson.SimpleJSONValue
	Generate *generatedFile
}

type generatedFile struct {
	Path     string
	IfExists string `json:"if_exists"`
	Contents string
	Disable  bool
}

// unsafeVariables would make render write files, create buckets for the unit's
// dependencies, or answer for another directory or in another form.
var unsafeVariables = regexp.MustCompile(
	`^(TG|TERRAGRUNT)_(RENDER_\w+|BACKEND_BOOTSTRAP|NON_INTERACTIVE|WORKING_DIR|CONFIG|ALL|FILTER\w*|LOG_\w+)$`)

// render asks terragrunt for a unit's configuration. Prompts get no answer.
func render(ctx context.Context, dir *eval.Directory, at eval.Place, leaveNothing bool) (*rendered, error) {
	env := maps.Clone(dir.Env)
	maps.DeleteFunc(env, func(name, _ string) bool { return unsafeVariables.MatchString(name) })
	if leaveNothing {
		// To read a dependency's outputs, Terragrunt makes a cache there, and copies back any lock file that init writes.
		cache, err := os.MkdirTemp("", "lockctl-render-")
		if err != nil {
			return nil, at.Because(ErrNotRendered, "terragrunt needs a temporary directory: %v", err)
		}
		defer os.RemoveAll(cache)
		env["TG_DOWNLOAD_DIR"], env["TF_CLI_ARGS_init"] = cache, env.Get("TF_CLI_ARGS_init")+" -lockfile=readonly"
	}
	stdout, stderr, err := run(ctx, env.With(eval.Env{
		"TG_BACKEND_REQUIRE_BOOTSTRAP": "true", "TG_DISABLE_BUCKET_UPDATE": "true",
		"TG_NO_COLOR": "true", "TG_LOG_FORMAT": "json", "TG_LOG_LEVEL": "error",
	}), dir.Path, "terragrunt", "render", "--format", "json", "--with-metadata")
	const remedy = "or name the state as s3://BUCKET/KEY"
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return nil, at.Because(ErrNotRendered, "only terragrunt can work out this backend, and it is not on PATH; install it, %s", remedy)
	case err != nil:
		return nil, at.Because(ErrNotRendered, "terragrunt render failed (%s); run it here to see more, %s", renderFailure(stderr, err), remedy)
	}
	// What run_cmd prints comes before the answer, which is the last line.
	output := bytes.TrimSpace(stdout)
	var answer rendered
	if json.Unmarshal(output[bytes.LastIndexByte(output, '\n')+1:], &answer) != nil {
		return nil, at.Because(ErrNotRendered, "terragrunt render gave no JSON that lockctl understands; use Terragrunt 1.0 or later, %s", remedy)
	}
	return &answer, nil
}

// diagnosticHead matches the place and the summary of an HCL diagnostic, and the name of a function that failed.
var diagnosticHead = regexp.MustCompile(`([^\s:"]+:\d+),[\d,-]+: ([A-Z][\w ]+);(?: Call to function "(\w+)" failed:(?: \w+Error:)?)?`)

// renderFailure returns Terragrunt's own reason. It leaves out a sentence that quotes something,
// such as a command or a value, since that may be a secret.
func renderFailure(log []byte, exit error) string {
	for line := range bytes.Lines(log) {
		var entry struct{ Msg string }
		if json.Unmarshal(line, &entry) != nil {
			continue
		}
		for message := range strings.Lines(entry.Msg) {
			// A failure inside a file that another reads is the last on its line.
			heads := diagnosticHead.FindAllStringSubmatch(message, -1)
			if len(heads) == 0 {
				continue
			}
			head := heads[len(heads)-1]
			_, sentence, _ := strings.Cut(message, head[0])
			reason := head[1] + ": " + head[2]
			if head[3] != "" {
				reason = head[1] + ": " + head[3] + " failed"
			}
			if sentence = strings.Trim(sentence, " .\n"); sentence != "" && !strings.Contains(sentence, `"`) {
				reason += ": " + text.HideInSource(sentence)
			}
			return reason
		}
	}
	return exit.Error()
}

package terragrunt

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/mattn/go-shellwords"
	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/tf/eval"
)

var (
	// accessVariable matches the variables that bear on which lock a client reaches.
	accessVariable = regexp.MustCompile(`^(AWS_\w+|TF_WORKSPACE|TF_DATA_DIR|HOME|(?i:(https?|no)_proxy))$`)
	// placeVariable matches those of them that name another lock whenever they differ.
	placeVariable = regexp.MustCompile(`^(AWS_ENDPOINT_URL(_S3|_DYNAMODB)?|AWS_(S3|DYNAMODB)_ENDPOINT|TF_WORKSPACE)$`)
	// fileVariable matches those that hold a path, which starts where the client runs.
	fileVariable = regexp.MustCompile(`^AWS_(\w+_FILE|CA_BUNDLE)$`)
)

// readEnvironment works out the environment in which the unit's client applies:
// Terragrunt's own, then the auth provider's, then env_vars of extra_arguments.
func (u *Unit) readEnvironment(ctx context.Context) error {
	provided, err := u.askAuthProvider(ctx)
	if err != nil {
		return err
	}
	byCommand := map[string]eval.Env{}
	for _, command := range []string{"init", "plan", "apply"} {
		if byCommand[command], err = u.commandVariables(command); err != nil {
			return err
		}
	}
	base := u.Dir.Env.With(u.withPaths(provided))
	plan, apply := base.With(byCommand["plan"]), base.With(byCommand["apply"])
	for _, name := range slices.Sorted(maps.Keys(plan.With(apply))) {
		switch {
		case plan[name] == apply[name]:
		case placeVariable.MatchString(name):
			return u.At.Errorf("extra_arguments gives plan and apply different values of %s, so they take different locks; "+
				"make them agree, or name the state as s3://BUCKET/KEY", name)
		case accessVariable.MatchString(name):
			u.warn("extra_arguments gives plan and apply different values of %s; lockctl uses apply's", name)
		}
	}
	// The backend's variables are evaluated by init.
	maps.DeleteFunc(byCommand["init"], func(name, _ string) bool {
		return !strings.HasPrefix(name, "TF_") || name == "TF_WORKSPACE"
	})
	u.Dir.Env = base.With(byCommand["init"]).With(byCommand["apply"])
	if byCommand["apply"]["AWS_ACCESS_KEY_ID"] != "" {
		u.role = role{} // These keys replace the role's.
	}
	return nil
}

// commandVariables returns what extra_arguments sets for one command. Where two blocks
// set a variable the later wins, but render does not tell their order.
func (u *Unit) commandVariables(command string) (eval.Env, error) {
	set, blocks := eval.Env{}, u.config.Terraform.Value.ExtraArguments
	for _, label := range slices.Sorted(maps.Keys(blocks)) {
		if !slices.Contains(blocks[label].Commands, command) {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(blocks[label].EnvVars)) {
			value, doubt := blocks[label].EnvVars[name], ""
			if earlier, twice := set[name]; twice && earlier != value {
				doubt = "has different values in two extra_arguments blocks"
			} else if u.inDoubt(cty.StringVal(value), u.traceVariable(label, name)) {
				doubt = doubtfulOutput
			}
			if doubt != "" && accessVariable.MatchString(name) {
				return nil, u.At.Errorf("%s %s; give it one plain value, or name the state as s3://BUCKET/KEY", name, doubt)
			}
			set[name], u.doubts[name] = value, cmp.Or(doubt, u.doubts[name])
		}
	}
	return u.withPaths(set), nil
}

func (u *Unit) withPaths(variables eval.Env) eval.Env {
	for name, value := range variables {
		if fileVariable.MatchString(name) && !strings.HasPrefix(value, "$") {
			variables[name] = u.Dir.Env.ResolvePath(u.Dir.Path, value)
		}
	}
	return variables
}

// askAuthProvider runs Terragrunt's auth provider command, if one is set, and
// returns the variables that it gives. No message quotes it, or its output.
func (u *Unit) askAuthProvider(ctx context.Context) (eval.Env, error) {
	const variable = "TG_AUTH_PROVIDER_CMD"
	line := cmp.Or(u.Dir.Env.Get(variable), u.Dir.Env.Get("TERRAGRUNT_AUTH_PROVIDER_CMD"))
	if line == "" {
		return nil, nil
	}
	at := eval.Place{File: variable}
	words, err := new(shellwords.Parser).Parse(filepath.ToSlash(line))
	if err != nil || len(words) == 0 {
		return nil, at.Errorf("cannot be split into words; check its quotes")
	}
	stdout, _, err := run(ctx, u.Dir.Env, u.Dir.Path, words...)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, at.Errorf("the command failed (%v); run it in %s to see why", err, u.Dir.Path)
	}
	var answer struct {
		Envs eval.Env
		Role role `json:"awsRole"`
		Keys *struct {
			ID     string `json:"ACCESS_KEY_ID"`
			Secret string `json:"SECRET_ACCESS_KEY"`
			Token  string `json:"SESSION_TOKEN"`
		} `json:"awsCredentials"`
	}
	if len(stdout) > eval.MaxValueSize || json.Unmarshal(stdout, &answer) != nil {
		return nil, at.Errorf("the command did not print the JSON that Terragrunt specifies, in at most 1 MiB; run it in %s to see why", u.Dir.Path)
	}
	switch keys := answer.Keys; {
	case keys != nil && keys.ID != "" && keys.Secret != "":
		return answer.Envs.With(eval.Env{"AWS_ACCESS_KEY_ID": keys.ID, "AWS_SECRET_ACCESS_KEY": keys.Secret, "AWS_SESSION_TOKEN": keys.Token}), nil
	case keys != nil || answer.Role.ARN == "":
	case u.role.ARN == "":
		u.role = answer.Role
	case u.role.ARN != answer.Role.ARN:
		u.warn("Terragrunt assumes the auth provider's role before iam_role; lockctl assumes iam_role directly")
	}
	return answer.Envs, nil
}

// harmlessHooks are programs that change no credentials, backend or workspace.
var harmlessHooks = []string{"echo", "true", "tflint", "tfsec", "trivy", "checkov", "terraform-docs", "lockctl"}

// warnOfHooks names what runs before the client locks, and may send it elsewhere
// by writing a profile or a backend file, or by selecting a workspace.
func (u *Unit) warnOfHooks() {
	setUp := []string{"init", "init-from-module", "terragrunt-read-config", "read-config"}
	note := func(kind string, hooks map[string]hook, commands []string) {
		for _, name := range slices.Sorted(maps.Keys(hooks)) {
			h := hooks[name]
			runs := (h.If == nil || *h.If) && slices.ContainsFunc(h.Commands, func(c string) bool { return slices.Contains(commands, c) })
			if runs && len(h.Execute) > 0 && !slices.Contains(harmlessHooks, filepath.Base(h.Execute[0])) {
				u.warn("lockctl does not run %s %q; if it changes the credentials, the backend or the workspace, the client takes another lock", kind, name)
			}
		}
	}
	note("before_hook", u.config.Terraform.Value.BeforeHook, append([]string{"plan", "apply", "destroy", "import", "refresh"}, setUp...))
	note("after_hook", u.config.Terraform.Value.AfterHook, setUp)
	if program := u.program(); program != "" && u.Client() == "" {
		u.warn("lockctl does not run %s; if it changes the client's environment, the client takes another lock", program)
	}
}

func (u *Unit) warn(format string, args ...any) {
	u.Warnings = append(u.Warnings, u.At.Errorf(format, args...))
}

func (u *Unit) traceVariable(label, name string) inputs {
	return u.trace(u.config.Terraform.Metadata.File, "terraform", "extra_arguments", label, "env_vars", name)
}

// VariableChoices says what decides the value that the client gets for an environment variable.
func (u *Unit) VariableChoices(name string) (choices []eval.Choice) {
	if u.Dir.Env.Get(name) == u.own.Get(name) {
		return []eval.Choice{{Kind: eval.ByEnvironment, Name: name}}
	}
	for label := range u.config.Terraform.Value.ExtraArguments {
		choices = eval.AddChoices(choices, u.traceVariable(label, name).choices...)
	}
	return choices
}

// Input is an [eval.Run]'s Input. Terragrunt passes an input as TF_VAR_NAME, unless that is set already.
func (u *Unit) Input(name string) (hcl.Expression, []eval.Choice, error) {
	variable := "TF_VAR_" + name
	if u.doubts[variable] != "" {
		return nil, nil, fmt.Errorf("%s %s", variable, u.doubts[variable])
	}
	input := u.config.Inputs[name]
	if _, isSet := u.Dir.Env.Lookup(variable); isSet || input.Value.Type() == cty.NilType || input.Value.IsNull() {
		return nil, nil, nil
	}
	from := u.trace(input.Metadata.File, "inputs", name)
	if u.inDoubt(input.Value.Value, from) {
		return nil, nil, fmt.Errorf("var.%s %s", name, doubtfulOutput)
	}
	return hcl.StaticExpr(input.Value.Value, hcl.Range{Filename: u.At.File}), from.choices, nil
}

// role is one that Terragrunt assumes before it starts the client.
type role struct {
	ARN     string `json:"roleARN"`
	Session string `json:"roleSessionName"`
	Seconds int32  `json:"duration"`
	// Token is a web identity token, or the path of one.
	Token string `json:"webIdentityToken"`
}

func (u *Unit) iamRole() role {
	return role{
		ARN:     cmp.Or(u.own.Get("TG_IAM_ASSUME_ROLE"), u.config.Role.Value),
		Session: cmp.Or(u.own.Get("TG_IAM_ASSUME_ROLE_SESSION_NAME"), u.config.RoleSession.Value),
		Seconds: u.config.RoleSeconds.Value,
		Token:   cmp.Or(u.own.Get("TG_IAM_ASSUME_ROLE_WEB_IDENTITY_TOKEN"), u.config.WebIdentityToken.Value),
	}
}

// AssumeRole adds the role that Terragrunt assumes before it starts the client.
func (u *Unit) AssumeRole(c *backend.Config) {
	r, duration := u.role, time.Duration(u.role.Seconds)*time.Second
	switch {
	case r.ARN == "" || c.AccessKey != "" || c.AssumeRoleWithWebIdentity != nil:
	case r.Token != "":
		c.AssumeRoleWithWebIdentity = &backend.WebIdentity{RoleARN: r.ARN, SessionName: r.Session, Duration: duration}
		path := u.own.ResolvePath(u.Dir.Path, r.Token)
		if _, err := os.Stat(path); err == nil {
			c.AssumeRoleWithWebIdentity.TokenFile = eval.EscapeDollars(path)
		} else {
			c.AssumeRoleWithWebIdentity.Token = r.Token
		}
	case c.AssumeRole == nil:
		c.AssumeRole = &backend.AssumeRole{RoleARN: r.ARN, SessionName: r.Session, Duration: duration}
	case c.AssumeRole.RoleARN != r.ARN:
		u.warn("Terragrunt assumes a role of its own before the backend's role; lockctl assumes the backend's role directly")
	}
}

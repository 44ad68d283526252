package tfdir

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

var unitFileNames = []string{"terragrunt.hcl", "terragrunt.hcl.json"}

// terragruntOnly matches the keys of remote_state.config that say how Terragrunt
// creates the bucket and the table. It does not pass them to the client.
var terragruntOnly = regexp.MustCompile(`^(skip_bucket_\w+|(skip_)?accesslogging_\w+|bucket_sse_\w+|s3_bucket_tags|` +
	`dynamodb_table_tags|enable_lock_table_ssencryption|disable_bucket_update|disable_aws_client_checksums)$`)

var errNotUnit = errors.New("included by units")

// unit is a Terragrunt directory as Terragrunt would hand it to the client.
type unit struct {
	at place
	// dir holds a local source's files, the unit's own, and the generated ones.
	dir         *directory
	remoteState *remoteState
	// arguments come from extra_arguments.
	arguments initArguments
	// terragrunt is Terragrunt's own environment. The client's is that of dir.
	terragrunt environment
	// doubts says, for a variable of the client's, why its value is not certain.
	doubts   map[string]string
	role     role
	warnings []string
	config   *rendered
	// sources caches the Terragrunt files that inDoubt has parsed.
	sources map[string]unitSource
}

// loadUnit reads the unit in dir. Given is dir, or the copy of it that the user named.
func loadUnit(ctx context.Context, dir *directory, given, workspace string, in inputs) (Backend, error) {
	u, err := openUnit(ctx, dir)
	if err != nil {
		return Backend{}, err
	}
	in.unit = u
	in.environment.backend = overlay(in.environment.backend, u.arguments.backend)
	in.environment.variables = append(in.environment.variables, u.arguments.variables...)
	data := []string{u.dir.env.dataDirectory(given)}
	if given == dir.path || !isDirectory(data[0]) {
		data = u.dataDirectories()
	}
	if in.workspace, err = u.dir.env.selectWorkspace(workspace, data...); err != nil {
		return Backend{}, err
	}
	result, err := loadAsEitherClient(u.dir, u.client(), in)
	if err != nil {
		return Backend{}, err
	}
	u.assumeRole(&result.Config)
	u.warnOfHooks()
	result.Warnings = append(result.Warnings, u.warnings...)
	return result, nil
}

func openUnit(ctx context.Context, dir *directory) (*unit, error) {
	at := place{file: dir.terragruntFile()}
	src, err := readRegular(at.file)
	if err != nil {
		return nil, err
	}
	// Terragrunt reads the file itself, so readRegular's repair does not help.
	if raw, _ := os.ReadFile(at.file); endsLinesWithCR(raw) {
		return nil, at.problem("its lines end with a carriage return alone, which Terragrunt does not take for a line end; save it with LF or CRLF")
	}
	at.line = 1
	if match := backendSource.FindIndex(src); match != nil {
		at.line += bytes.Count(src[:match[0]], []byte("\n"))
	}
	config, err := render(ctx, dir, at)
	if err != nil {
		return nil, err
	}
	if config.Terraform.Value.Source == "" && len(dir.files) == 0 && hasUnitBelow(dir.path) {
		return nil, at.because(errNotUnit, "this file has no module of its own and serves the units below it; give one unit's directory")
	}
	u := &unit{at: at, config: config, remoteState: config.RemoteState.Value, terragrunt: dir.env, doubts: map[string]string{}, sources: map[string]unitSource{}}
	u.role = u.iamRole()
	u.assemble(dir)
	if err := u.readEnvironment(ctx); err != nil {
		return nil, err
	}
	if err := u.readInitArguments(); err != nil {
		return nil, err
	}
	return u, nil
}

// readInitArguments reads the options that the unit adds to init.
func (u *unit) readInitArguments() error {
	for _, name := range []string{"TF_CLI_ARGS_init", "TF_CLI_ARGS"} {
		if line := u.dir.env.get(name); line != u.terragrunt.get(name) {
			if err := u.arguments.addLine(line, u.at, u.dir); err != nil {
				return err
			}
		}
	}
	blocks := u.config.Terraform.Value.ExtraArguments
	for _, name := range slices.Sorted(maps.Keys(blocks)) {
		extra := blocks[name]
		if !slices.Contains(extra.Commands, "init") {
			continue
		}
		present := slices.DeleteFunc(extra.OptionalVarFiles, func(file string) bool {
			_, err := os.Stat(u.dir.env.resolvePath(u.dir.path, file))
			return err != nil
		})
		for _, file := range slices.Concat(extra.RequiredVarFiles, present) {
			extra.Arguments = append(extra.Arguments, "-var-file="+file)
		}
		if err := u.arguments.add(extra.Arguments, u.at, u.dir); err != nil {
			return err
		}
	}
	return nil
}

// backendSource matches the line that most likely gives a unit its backend.
var backendSource = regexp.MustCompile(`(?m)^(remote_state|include)\b`)

func hasUnitBelow(root string) bool {
	found := false
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && slices.Contains(skippedDirectories, entry.Name()):
			return fs.SkipDir
		case slices.Contains(unitFileNames, entry.Name()) && filepath.Dir(path) != filepath.Clean(root):
			found = true
			return fs.SkipAll
		}
		return nil
	})
	return found
}

// assemble lays the files over each other as Terragrunt does in its cache.
func (u *unit) assemble(own *directory) {
	u.dir = &directory{path: own.path, env: own.env, budget: own.budget, names: own.names, files: map[string]*configFile{}}
	if source := u.config.Terraform.Value.Source; source != "" {
		// A source that is no local directory is not fetched.
		if local, err := openDirectory(own.env.resolvePath(own.path, source), own.env); err == nil {
			maps.Copy(u.dir.files, local.files)
		}
	}
	maps.Copy(u.dir.files, own.files)
	writes := func(file generatedFile) (string, bool) {
		name := filepath.Base(file.Path)
		return name, !file.Disable && (file.IfExists != "skip" || u.dir.files[name] == nil)
	}
	for _, key := range slices.Sorted(maps.Keys(u.config.Generate)) {
		file := u.config.Generate[key].Value
		if name, ok := writes(file); ok && isConfigName(name) && (filepath.IsAbs(file.Path) || filepath.Dir(file.Path) == ".") {
			u.dir.files[name] = &configFile{path: filepath.Join(own.path, name), generated: append([]byte{}, file.Contents...)}
			if mayDeclareBackend([]byte(file.Contents)) && u.inDoubt(cty.StringVal(file.Contents), u.config.Generate[key].Metadata.File, "generate", key) {
				u.dir.files[name] = &configFile{path: u.at.file, loaded: true,
					err: u.at.problem("the generated backend %s; name the state as s3://BUCKET/KEY", doubtfulOutput)}
			}
		}
	}
	if u.remoteState != nil && u.remoteState.Generate != nil {
		if name, ok := writes(*u.remoteState.Generate); ok {
			delete(u.dir.files, name)
		} else {
			u.remoteState = nil
		}
	}
}

// program returns what the unit is set to run, or "" if Terragrunt chooses.
func (u *unit) program() string { return cmp.Or(u.terragrunt.get("TG_TF_PATH"), u.config.Binary.Value) }

// client returns the client that the unit is set to run, or "".
func (u *unit) client() string {
	name := strings.TrimSuffix(filepath.Base(u.program()), ".exe")
	if name == Terraform || name == OpenTofu {
		return name
	}
	return ""
}

// declared returns the arguments of remote_state. Terragrunt either writes them
// as a block, or passes them to init over the module's own block, which may be nil.
func (u *unit) declared(block *hcl.Block, scope *scope) (settings, place, error) {
	generate := u.remoteState.Generate
	if block != nil && generate != nil {
		switch at := placeOf(block.DefRange); {
		case isOverrideName(filepath.Base(at.file)) &&
			(!isOverrideName(filepath.Base(generate.Path)) || filepath.Base(at.file) > filepath.Base(generate.Path)):
			declared, err := blockSettings(block, scope)
			return declared, at, err
		case !isOverrideName(filepath.Base(generate.Path)):
			return nil, at, at.problem("a backend is declared here, and remote_state generates a second in %s; remove one", generate.Path)
		}
		block = nil
	}
	if u.remoteState.Backend != "s3" {
		return nil, u.at, otherBackend(`backend "`+u.remoteState.Backend+`"`, u.at)
	}
	declared := settings{}
	if block != nil {
		var err error
		if declared, err = blockSettings(block, scope); err != nil {
			return nil, u.at, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(u.remoteState.Config)) {
		if terragruntOnly.MatchString(name) {
			continue
		}
		if err := checkName(name, fromBlock, u.at); err != nil {
			return nil, u.at, err
		}
		value := u.remoteState.Config[name].Value
		declared[name] = newSetting(name, value, fromBlock, u.at)
		if u.inDoubt(value, u.config.RemoteState.Metadata.File, "remote_state", "config", name) {
			declared[name] = setting{from: fromBlock, at: u.at,
				err: u.at.problem("%s %s; write it without the dependency, or pass --backend-config %[1]s=VALUE", name, doubtfulOutput)}
		}
	}
	return declared, u.at, nil
}

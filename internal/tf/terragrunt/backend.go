package terragrunt

import (
	"bytes"
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/statelock/statelock/internal/tf/eval"
)

// terragruntOnly matches the keys of remote_state.config that say how Terragrunt
// creates the bucket and the table. It does not pass them to the client.
var terragruntOnly = regexp.MustCompile(`^(skip_bucket_\w+|(skip_)?accesslogging_\w+|bucket_sse_\w+|s3_bucket_tags|` +
	`dynamodb_table_tags|enable_lock_table_ssencryption|disable_bucket_update|disable_aws_client_checksums)$`)

// A Backend is what a unit's remote_state gives the client.
type Backend struct {
	// Type is the kind of backend, such as "s3".
	Type      string
	Arguments map[string]eval.Result
	// Block is the module's own backend block if the arguments are laid over it, and otherwise nil.
	Block *hcl.Block
}

// Backend returns what remote_state makes of the module's backend block, which may be nil.
// It returns nil if the block stands as it is.
func (u *Unit) Backend(block *hcl.Block) (*Backend, error) {
	if u.remoteState == nil {
		return nil, nil
	}
	if generate := u.remoteState.Generate; block != nil && generate != nil {
		at, generated := eval.PlaceOf(block.DefRange), filepath.Base(generate.Path)
		switch own := filepath.Base(at.File); {
		case eval.IsOverrideName(own) && (!eval.IsOverrideName(generated) || own > generated):
			return nil, nil
		case !eval.IsOverrideName(generated):
			return nil, at.Errorf("a backend is declared here, and remote_state generates a second in %s; remove one", generate.Path)
		}
		block = nil
	}
	b := &Backend{Type: u.remoteState.Backend, Arguments: map[string]eval.Result{}, Block: block}
	for _, name := range slices.Sorted(maps.Keys(u.remoteState.Config)) {
		if terragruntOnly.MatchString(name) {
			continue
		}
		from := u.trace(u.config.RemoteState.Metadata.File, "remote_state", "config", name)
		result := eval.Result{Value: u.remoteState.Config[name].Value, Choices: from.choices}
		if u.inDoubt(result.Value, from) {
			result.Err = u.At.Errorf("%s %s; write it without the dependency, or pass --backend-config %[1]s=VALUE", name, doubtfulOutput)
		}
		b.Arguments[name] = result
	}
	return b, nil
}

// Options are words that extra_arguments adds to the command line of init.
type Options struct {
	Words   []string
	Choices []eval.Choice
}

// InitOptions returns what the unit adds to init, in order.
func (u *Unit) InitOptions() (options []Options) {
	blocks := u.config.Terraform.Value.ExtraArguments
	for _, label := range slices.Sorted(maps.Keys(blocks)) {
		extra := blocks[label]
		if !slices.Contains(extra.Commands, "init") {
			continue
		}
		add := func(attribute string, words ...string) {
			options = append(options, Options{words, u.trace(u.config.Terraform.Metadata.File, "terraform", "extra_arguments", label, attribute).choices})
		}
		add("arguments", extra.Arguments...)
		for _, file := range extra.RequiredVarFiles {
			add("required_var_files", "-var-file", file)
		}
		for _, file := range extra.OptionalVarFiles {
			if _, err := os.Stat(u.Dir.Env.ResolvePath(u.Dir.Path, file)); err == nil {
				add("optional_var_files", "-var-file", file)
			}
		}
	}
	return options
}

// generator returns the label and the file of the generate block that wrote the text at a place, if one did.
func (u *Unit) generator(at eval.Place) (label, file string, found bool) {
	name := filepath.Base(at.File)
	if written := u.Dir.Files[name]; written == nil || written.Generated == nil {
		return "", "", false
	}
	for label, block := range u.config.Generate {
		if filepath.Base(block.Value.Path) == name {
			return label, block.Metadata.File, true
		}
	}
	return "", "", false
}

// GeneratedChoices says what decides the text of an argument, if a generate block wrote it at this place.
func (u *Unit) GeneratedChoices(at eval.Place, name string) []eval.Choice {
	label, file, found := u.generator(at)
	if !found {
		return nil
	}
	return u.trace(file, "generate", label, "contents", name).choices
}

// GeneratedAt returns the line that has an argument's name, if a generate block wrote it at this place.
func (u *Unit) GeneratedAt(at eval.Place, name string) (origin eval.Place, found bool) {
	_, file, found := u.generator(at)
	origin.File = u.besideUnit(file)
	src, _ := eval.ReadRegular(origin.File) // Without it, the file alone is named.
	if before, _, hasName := bytes.Cut(src, []byte(name)); hasName {
		origin.Line = 1 + bytes.Count(before, []byte("\n"))
	}
	return origin, found
}

// RemoteStateAt returns the line of remote_state that sets an argument. If config is computed,
// it returns config's line, and isExact is false.
func (u *Unit) RemoteStateAt(name string) (at eval.Place, isExact bool) {
	// Terragrunt never merges the remote_state of two files.
	file := cmp.Or(u.config.RemoteState.Metadata.File, u.At.File)
	at.File = u.besideUnit(file)
	config := u.find(file, "remote_state", "config")
	if config == nil {
		return at, false
	}
	at.Line = config.Range().Start.Line
	if object, isLiteral := config.(*hclsyntax.ObjectConsExpr); isLiteral {
		if item, _ := u.item(object, name); item != nil {
			at.Line, isExact = item.KeyExpr.Range().Start.Line, true
		}
	}
	return at, isExact
}

// besideUnit writes an absolute path from the unit's directory, so that it begins with the scanned root too.
func (u *Unit) besideUnit(file string) string {
	dir, err := filepath.Abs(u.Dir.Path)
	if err != nil {
		return file
	}
	relative, err := filepath.Rel(dir, file)
	if err != nil {
		return file
	}
	shorter := filepath.Join(u.Dir.Path, relative)
	a, errA := os.Stat(shorter)
	b, errB := os.Stat(file)
	if errA != nil || errB != nil || !os.SameFile(a, b) {
		return file // A link on the way gives ".." another meaning.
	}
	return shorter
}

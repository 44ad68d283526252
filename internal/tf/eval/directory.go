// Package eval reads the files of a Terraform or OpenTofu module, and evaluates the expressions that
// a client can evaluate before it has a state. It knows nothing of the s3 backend. Every error is
// a [Problem], and every file is read within the limits of a [Budget].
package eval

import (
	"bytes"
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// The clients, which read a directory in slightly different ways.
const (
	Terraform = "terraform"
	OpenTofu  = "tofu"
)

// DefaultDataDir is where init keeps its records, unless TF_DATA_DIR names another place.
const DefaultDataDir = ".terraform"

// SkippedDirectories hold no configuration of their own.
var SkippedDirectories = []string{DefaultDataDir, ".terragrunt-cache", ".git"}

// A Directory holds the names of its files, and parses each configuration file at most once.
type Directory struct {
	Path string
	// Env is the environment that the directory is read in.
	Env    Env
	Budget *Budget
	// Names has every file, and Folders the directories that are not skipped. Both are sorted.
	Names, Folders []string
	// Files has the configuration files by name.
	Files map[string]*File
}

// OpenDirectory lists a directory. It reads no file yet.
func OpenDirectory(path string, env Env) (*Directory, error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return nil, Place{File: path}.Errorf("is not a directory; give the directory that holds the backend block, or s3://BUCKET/KEY")
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, Unreadable(path, err)
	}
	dir := &Directory{Path: path, Env: env, Budget: &Budget{}, Files: map[string]*File{}}
	for _, entry := range entries {
		switch name := entry.Name(); {
		case !entry.IsDir():
			dir.Names = append(dir.Names, name)
			if IsConfigName(name) {
				dir.Files[name] = &File{Path: filepath.Join(path, name)}
			}
		case !slices.Contains(SkippedDirectories, name):
			dir.Folders = append(dir.Folders, name)
		}
	}
	return dir, nil
}

var configName = regexp.MustCompile(`(?s)^([^.].*)\.(tf|tofu)(\.json)?$`)

// IsConfigName reports whether a client reads a file of this name as configuration.
func IsConfigName(name string) bool { return configName.MatchString(name) }

var overrideName = regexp.MustCompile(`(^|_)override\.(tf|tofu)(\.json)?$`)

// IsOverrideName reports whether a configuration file overrides the others.
func IsOverrideName(name string) bool { return overrideName.MatchString(name) }

func isTofuName(name string) bool {
	return strings.HasSuffix(strings.TrimSuffix(name, ".json"), ".tofu")
}

// HasTofuFiles reports whether Terraform and OpenTofu see different files here.
func (d *Directory) HasTofuFiles() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(d.Files)), isTofuName)
}

// Module returns the files that a client reads: Terraform ignores NAME.tofu,
// and OpenTofu reads it in place of NAME.tf.
func (d *Directory) Module(client string) *Module {
	mod := &Module{Dir: d, Client: client}
	for _, name := range slices.Sorted(maps.Keys(d.Files)) {
		parts := configName.FindStringSubmatch(name)
		stem, isTofu := parts[1], parts[2] == "tofu"
		shadowed := !isTofu && d.Files[stem+".tofu"+parts[3]] != nil
		if client == Terraform && isTofu || client != Terraform && shadowed {
			continue
		}
		file := d.Files[name]
		if IsOverrideName(name) {
			mod.overrides = append(mod.overrides, file)
		} else {
			mod.primaries = append(mod.primaries, file)
		}
	}
	// If the directory is over a limit, its largest files are the ones that go unread.
	files, sizes := mod.Files(), map[*File]int64{}
	for _, file := range files {
		if info, err := os.Stat(file.Path); err == nil {
			sizes[file] = info.Size()
		}
	}
	slices.SortStableFunc(files, func(a, b *File) int { return cmp.Compare(sizes[a], sizes[b]) })
	for _, file := range files {
		file.load(d.Budget)
	}
	return mod
}

// A File holds the blocks of one configuration file that can bear on a backend.
type File struct {
	Path string
	// Generated, when not nil, is the text of a file that Terragrunt would write.
	Generated []byte
	Blocks    hcl.Blocks
	// Err is why the file could not be read. It is then Skippable if it plainly declares no
	// backend, and MayHaveReader says whether it mentions terraform_remote_state.
	Err                      error
	Skippable, MayHaveReader bool

	loaded bool
	// backends holds the backend, cloud and state_store blocks.
	backends hcl.Blocks
}

var (
	fileSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "terraform"},
		{Type: "locals"},
		{Type: "variable", LabelNames: []string{"name"}},
		{Type: "data", LabelNames: []string{"type", "name"}},
		{Type: "check", LabelNames: []string{"name"}},
	}}
	terraformSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "backend", LabelNames: []string{"type"}},
		{Type: "state_store", LabelNames: []string{"type"}},
		{Type: "cloud"},
	}}
	backendStart = regexp.MustCompile(
		`\b(backend|state_store)[\s\p{Z}]*(["'“”]|\w+\s*\{)|\bcloud"?\s*[{:]|\bterraform\s*\{(?s:.*)\bbackend\s*[{=]`)
)

// MayDeclareBackend errs towards yes, for text that does not parse.
func MayDeclareBackend(src []byte) bool {
	has := func(word string) bool { return bytes.Contains(src, []byte(word)) }
	return (has("backend") || has("state_store") || has("cloud")) && backendStart.Match(src)
}

func (f *File) load(b *Budget) {
	if f.loaded || f.Err != nil {
		return
	}
	f.loaded = true
	if f.Err = b.admitBytes(Place{File: f.Path}, bytesPerFile); f.Err != nil {
		return
	}
	src := f.Generated
	if src == nil {
		if src, f.Err = ReadRegular(f.Path); f.Err != nil {
			return
		}
	}
	f.Err = f.decode(src, b)
	f.Skippable = f.Err != nil && !b.isOutOfBytes() && len(f.backends) == 0 && !MayDeclareBackend(src)
	f.MayHaveReader = f.Skippable && bytes.Contains(src, []byte("terraform_remote_state"))
}

func (f *File) decode(src []byte, b *Budget) error {
	body, err := b.Parse(f.Path, src)
	if err != nil {
		return err
	}
	content, _, diags := body.PartialContent(fileSchema)
	f.Blocks = content.Blocks
	for _, block := range f.Blocks.OfType("terraform") {
		inner, _, innerDiags := block.Body.PartialContent(terraformSchema)
		diags = append(diags, innerDiags...)
		f.backends = append(f.backends, inner.Blocks...)
	}
	return Place{File: f.Path}.Diagnosed(diags)
}

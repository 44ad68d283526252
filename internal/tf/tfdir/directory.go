package tfdir

import (
	"bytes"
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// A directory holds the names of its files, and parses each configuration file at most once.
type directory struct {
	path string
	// env is the environment that the directory is read in.
	env    environment
	budget *budget
	// isScanned is set if reading the directory must leave nothing behind, in it or in any other.
	isScanned bool
	// names holds the name of every file, sorted.
	names []string
	// folders holds the names of the directories that a scan goes into.
	folders []string
	// files holds the configuration files by name.
	files map[string]*configFile
}

func openDirectory(path string, env environment) (*directory, error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return nil, place{file: path}.problem("is not a directory; give the directory that holds the backend block, or s3://BUCKET/KEY")
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	return newDirectory(path, entries, env), nil
}

func newDirectory(path string, entries []fs.DirEntry, env environment) *directory {
	dir := &directory{path: path, env: env, budget: &budget{}, files: map[string]*configFile{}}
	for _, entry := range entries {
		if entry.IsDir() {
			if !slices.Contains(skippedDirectories, entry.Name()) {
				dir.folders = append(dir.folders, entry.Name())
			}
			continue
		}
		dir.names = append(dir.names, entry.Name())
		if isConfigName(entry.Name()) {
			dir.files[entry.Name()] = &configFile{path: filepath.Join(path, entry.Name())}
		}
	}
	return dir
}

var configName = regexp.MustCompile(`(?s)^([^.].*)\.(tf|tofu)(\.json)?$`)

func isConfigName(name string) bool { return configName.MatchString(name) }

var overrideName = regexp.MustCompile(`(^|_)override\.(tf|tofu)(\.json)?$`)

func isOverrideName(name string) bool { return overrideName.MatchString(name) }

func isTofuName(name string) bool {
	return strings.HasSuffix(strings.TrimSuffix(name, ".json"), ".tofu")
}

func (d *directory) hasTofuFiles() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(d.files)), isTofuName)
}

func (d *directory) terragruntFile() string {
	for _, name := range unitFileNames {
		if slices.Contains(d.names, name) {
			return filepath.Join(d.path, name)
		}
	}
	return ""
}

// module returns the files that a client reads: Terraform ignores NAME.tofu,
// and OpenTofu reads it in place of NAME.tf.
func (d *directory) module(client string) *module {
	mod := &module{dir: d, client: client}
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		parts := configName.FindStringSubmatch(name)
		stem, isTofu := parts[1], parts[2] == "tofu"
		shadowed := !isTofu && d.files[stem+".tofu"+parts[3]] != nil
		if client == Terraform && isTofu || client != Terraform && shadowed {
			continue
		}
		file := d.files[name]
		if isOverrideName(name) {
			mod.overrides = append(mod.overrides, file)
		} else {
			mod.primaries = append(mod.primaries, file)
		}
	}
	// If the directory is over a limit, its largest files are the ones that go unread.
	files, sizes := mod.files(), map[*configFile]int64{}
	for _, file := range files {
		if info, err := os.Stat(file.path); err == nil {
			sizes[file] = info.Size()
		}
	}
	slices.SortStableFunc(files, func(a, b *configFile) int { return cmp.Compare(sizes[a], sizes[b]) })
	for _, file := range files {
		file.load(d.budget)
	}
	return mod
}

// configFile holds the blocks of one file that can bear on a backend.
type configFile struct {
	path string
	// generated, when not nil, is the text of a file that Terragrunt would write.
	generated []byte

	loaded bool
	blocks hcl.Blocks
	// backends holds the backend, cloud and state_store blocks.
	backends hcl.Blocks
	// err is why the file could not be read. The file is skippable if it
	// plainly declares no backend.
	err       error
	skippable bool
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

// mayDeclareBackend errs towards yes, for text that does not parse.
func mayDeclareBackend(src []byte) bool {
	has := func(word string) bool { return bytes.Contains(src, []byte(word)) }
	return (has("backend") || has("state_store") || has("cloud")) && backendStart.Match(src)
}

func (f *configFile) load(b *budget) {
	if f.loaded {
		return
	}
	f.loaded = true
	if f.err = b.admitBytes(place{file: f.path}, bytesPerFile); f.err != nil {
		return
	}
	src := f.generated
	if src == nil {
		if src, f.err = readRegular(f.path); f.err != nil {
			return
		}
	}
	f.err = f.decode(src, b)
	f.skippable = f.err != nil && !b.isOutOfBytes() && len(f.backends) == 0 &&
		!mayDeclareBackend(src)
}

func (f *configFile) decode(src []byte, b *budget) error {
	body, err := b.parse(f.path, src, isJSON(f.path))
	if err != nil {
		return err
	}
	content, _, diags := body.PartialContent(fileSchema)
	f.blocks = content.Blocks
	for _, block := range f.blocks.OfType("terraform") {
		inner, _, innerDiags := block.Body.PartialContent(terraformSchema)
		diags = append(diags, innerDiags...)
		f.backends = append(f.backends, inner.Blocks...)
	}
	return place{file: f.path}.diagnosed(diags)
}

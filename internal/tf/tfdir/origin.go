package tfdir

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// An Origin is where an argument is really written, which for Terragrunt is seldom the unit's own file.
type Origin struct {
	Place
	Form Form
	// Varies is set for a table whose line may serve more than a scan sees. It says what each
	// run can choose, as in "get_env chooses the key".
	Varies string
}

// A Form is the sort of text that sets an argument. It decides what else that text may serve.
type Form int

// The forms. The zero Form is that of an argument that nothing sets.
const (
	// InBlock is a backend block or a terraform_remote_state.
	InBlock Form = iota + 1
	// InOwnFile is a backend file that also has the key, and InSharedFile one that does not.
	InOwnFile
	InSharedFile
	// InRemoteState is a line in the config of Terragrunt's remote_state.
	InRemoteState
	// InGenerated is the text of a Terragrunt generate block.
	InGenerated
	// InOption is a NAME=VALUE option.
	InOption
	// Untraced is a value that Terragrunt computed or init recorded. Any line may be its source.
	Untraced
)

// originOf finds where one of the spellings is set. The unit is nil outside Terragrunt.
func originOf(s settings, u *unit, spellings ...string) Origin {
	found, ok := lockArgument{spellings: spellings}.setIn(s)
	at := found.at.public()
	switch {
	case !ok:
		return Origin{}
	case found.from == fromInit:
		return Origin{Place: at, Form: Untraced}
	case found.from == fromBlock && u != nil:
		return u.trace(found.at, spellings)
	case found.from == fromBlock:
		return Origin{Place: at, Form: InBlock}
	case at.Line == 0 || u != nil && found.at == u.at:
		return Origin{Place: at, Form: InOption}
	case s.find("key").at.file == at.File:
		return Origin{Place: at, Form: InOwnFile}
	}
	return Origin{Place: at, Form: InSharedFile}
}

// trace follows an argument of the unit's backend, which was read at the given place, to its text.
func (u *unit) trace(at place, spellings []string) Origin {
	if at == u.at {
		return u.traceRemoteState(spellings)
	}
	if file := u.dir.files[filepath.Base(at.file)]; file == nil || file.generated == nil {
		return Origin{Place: at.public(), Form: InBlock}
	}
	origin := Origin{Place: u.at.public(), Form: InGenerated}
	for _, block := range u.config.Generate {
		if filepath.Base(block.Value.Path) == filepath.Base(at.file) {
			origin.Place = Place{File: u.besideUnit(block.Metadata.File)}
		}
	}
	src, _ := readRegular(origin.File) // Without it, the file alone is named.
	if offset := bytes.Index(src, []byte(spellings[0])); offset >= 0 {
		origin.Line = 1 + bytes.Count(src[:offset], []byte("\n"))
	}
	return origin
}

// remoteStateFile returns the file that Terragrunt names. It never merges the remote_state of
// two files. The body is nil if the file cannot be read or parsed.
func (u *unit) remoteStateFile() (path string, body *hclsyntax.Body) {
	path = u.besideUnit(cmp.Or(u.config.RemoteState.Metadata.File, u.at.file))
	src, _ := readRegular(path)
	parsed, _ := u.dir.budget.parse(path, src, false)
	body, _ = parsed.(*hclsyntax.Body)
	return path, body
}

func (u *unit) traceRemoteState(spellings []string) Origin {
	path, body := u.remoteStateFile()
	origin := Origin{Place: Place{File: path}, Form: Untraced}
	if body == nil {
		return origin
	}
	config := u.narrow(body, []string{"remote_state", "config"})
	if config != nil {
		origin.Line = config.Range().Start.Line
	}
	object, isLiteral := config.(*hclsyntax.ObjectConsExpr)
	for i := 0; isLiteral && i < len(object.Items); i++ {
		key := object.Items[i].KeyExpr
		name, err := u.dir.budget.constant(key)
		if err == nil && slices.ContainsFunc(spellings, func(spelling string) bool { return name.RawEquals(cty.StringVal(spelling)) }) {
			origin.Line, origin.Form = key.Range().Start.Line, InRemoteState
		}
	}
	return origin
}

// besideUnit spells an absolute path from the unit's directory, so that it begins with the scanned root too.
func (u *unit) besideUnit(file string) string {
	dir, err := filepath.Abs(u.dir.path)
	if err != nil {
		return file
	}
	relative, err := filepath.Rel(dir, file)
	if err != nil {
		return file
	}
	respelt := filepath.Join(u.dir.path, relative)
	a, errA := os.Stat(respelt)
	b, errB := os.Stat(file)
	if errA != nil || errB != nil || !os.SameFile(a, b) {
		return file // A link on the way gives ".." another meaning.
	}
	return respelt
}

var (
	requiredVersionSchema = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "required_version"}}}
	// firstWithLockfile is the same release of Terraform and of OpenTofu.
	firstWithLockfile = version.Must(version.NewVersion("1.10.0"))
	versionNumber     = regexp.MustCompile(`\d+(\.\d+)*`)
)

// versionCap returns the constraint that leaves no client with use_lockfile, if there is one.
func (m *module) versionCap(u *unit) Place {
	var all string
	rulesOut := func(constraint string) bool {
		if _, err := version.NewConstraint(constraint); err != nil {
			return false // No client runs with it, or it is empty.
		}
		all += "," + constraint
		return !allowsLockfile(all[1:])
	}
	if u != nil && rulesOut(u.config.VersionConstraint.Value) {
		return Place{File: u.besideUnit(u.config.VersionConstraint.Metadata.File)}
	}
	var inForce []*hcl.Attribute
	for i, file := range m.files() {
		own := file.requiredVersions()
		if i >= len(m.primaries) && len(own) > 0 {
			inForce = nil // An override file replaces the earlier constraints.
		}
		inForce = append(inForce, own...)
	}
	for _, attribute := range inForce {
		value, err := m.dir.budget.constant(attribute.Expr)
		if err == nil && value.Type() == cty.String && !value.IsNull() && rulesOut(value.AsString()) {
			return placeOf(attribute.NameRange).public()
		}
	}
	return Place{}
}

func (f *configFile) requiredVersions() (found []*hcl.Attribute) {
	for _, block := range f.blocks.OfType("terraform") {
		content, _, _ := block.Body.PartialContent(requiredVersionSchema) // The rest is not ours to check.
		if attribute := content.Attributes["required_version"]; attribute != nil {
			found = append(found, attribute)
		}
	}
	return found
}

// allowsLockfile tries the lowest versions that could fit: the first with a lockfile, each one
// that the constraints name, and the patch after it.
func allowsLockfile(constraints string) bool {
	allowed, err := version.NewConstraint(constraints)
	if err != nil {
		return true
	}
	candidates := []*version.Version{firstWithLockfile}
	for _, number := range versionNumber.FindAllString(constraints, -1) {
		if named, err := version.NewVersion(number); err == nil {
			n := named.Segments64()
			next, err := version.NewVersion(fmt.Sprintf("%d.%d.%d", n[0], n[1], n[2]+1))
			if err == nil {
				candidates = append(candidates, named, next)
			}
		}
	}
	return slices.ContainsFunc(candidates, func(v *version.Version) bool { return !v.LessThan(firstWithLockfile) && allowed.Check(v) })
}

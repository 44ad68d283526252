package scan

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/hashicorp/go-version"
	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/internal/tf/eval"
	"github.com/statelock/statelock/internal/tf/tfdir"
)

var (
	// firstWithLockfile is the same release of Terraform and of OpenTofu.
	firstWithLockfile = version.Must(version.NewVersion("1.10.0"))
	versionNumber     = regexp.MustCompile(`\d+(\.\d+)*`)
)

// tooOld says what keeps the module's client older than use_lockfile, or returns "".
func (s *scanner) tooOld(stack *tfdir.Stack, mod *eval.Module) string {
	var all string
	rulesOut := func(constraint string) bool {
		if _, err := version.NewConstraint(constraint); err != nil {
			return false // No client runs with it, or it is empty.
		}
		all += "," + constraint
		return !allowsLockfile(all[1:])
	}
	const reason = "the required_version at %s rules out every client that has it, which is 1.10 or later"
	if stack.Unit != nil {
		if constraint, at := stack.Unit.VersionConstraint(); rulesOut(constraint) {
			return fmt.Sprintf(reason, at)
		}
	}
	for _, attribute := range mod.RequiredVersions() {
		if result := mod.Dir.Budget.Constant(attribute.Expr); result.Err == nil && result.Value.Type() == cty.String && !result.Value.IsNull() &&
			rulesOut(result.Value.AsString()) {
			return fmt.Sprintf(reason, eval.PlaceOf(attribute.NameRange))
		}
	}
	return s.oldPin(eval.RealPath(stack.Dir.Path))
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

var (
	onlyVersion   = regexp.MustCompile(`(?m)^\s*(?:(?:latest:\^?|v)?(\d+\.\d+)|\w)`)
	versionOfTool = regexp.MustCompile(`(?m)^\s*["']?(?:[\w:/.-]*[:/.])?(?:terraform|opentofu)["']?[ \t=][^\d\n#]*(\d+\.\d+)?`)
	// pinFiles has the files in which tfenv, tofuenv, tenv, tfswitch, asdf and mise find the client's version.
	pinFiles = map[string]*regexp.Regexp{
		".terraform-version": onlyVersion, ".opentofu-version": onlyVersion, ".tfswitchrc": onlyVersion,
		".tool-versions": versionOfTool, "mise.toml": versionOfTool, ".mise.toml": versionOfTool,
	}
)

// oldPin says which version manager's file pins a client older than use_lockfile, or returns "".
// As for those tools, the nearest directory that pins a client decides.
func (s *scanner) oldPin(dir string) (reason string) {
	if known, ok := s.pins.Load(dir); ok {
		return known.(string)
	}
	isPinned := false
	for _, name := range slices.Sorted(maps.Keys(pinFiles)) {
		src, _ := eval.ReadRegular(filepath.Join(dir, name)) // Mostly it is not there.
		for _, pin := range pinFiles[name].FindAllSubmatch(src, -1) {
			if isPinned = true; pin[1] != nil && !allowsLockfile(string(pin[1])) {
				reason = fmt.Sprintf("%s pins the client at %s, and use_lockfile needs 1.10 or later", eval.Place{File: filepath.Join(dir, name)}, pin[1])
			}
		}
	}
	if parent := filepath.Dir(dir); !isPinned && parent != dir {
		reason = s.oldPin(parent)
	}
	s.pins.Store(dir, reason)
	return reason
}

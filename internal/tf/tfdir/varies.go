package tfdir

import (
	"cmp"
	"regexp"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// runFunctions matches the functions of Terragrunt whose result depends on who runs it, and how.
var runFunctions = regexp.MustCompile(`^(get_env|run_cmd|get_aws_\w+)$`)

// varies returns the Varies of a backend's table. The repository does not fix an argument that
// comes from a run's options, variables or environment, so the scan has seen just one of its values.
func (b scannedBackend) varies(merged settings, table Origin) string {
	remoteState := sync.OnceValues(b.unit.remoteStateFile)
	for _, argument := range lockArguments {
		found, chooser := merged.find(argument.spellings...), ""
		isLock := argument.name() == "use_lockfile" || argument.name() == tableSpellings[0]
		switch {
		case !argument.namesState && !isLock, !found.isSet():
		case found.usesVariable:
			chooser = "a variable"
		case found.from == fromBlock && b.unit != nil && found.at == b.unit.at:
			if _, body := remoteState(); body != nil {
				chooser = b.unit.chooser(body, b.unit.narrow(body, []string{"remote_state", "config", argument.name()}), map[string]bool{})
			}
		case found.from == fromInit && argument.text(found) == argument.unset:
		case found.at.file == table.File && found.from != fromInit:
			// Whichever run is given this file gets the line and this value together.
		case found.from == fromInit, found.from == fromFlag, found.from == fromEnvironment && found.at == b.environment.find(argument.spellings...).at:
			chooser = "an option of init"
		}
		if chooser != "" {
			return chooser + " chooses the " + argument.name()
		}
	}
	return ""
}

// chooser names what an expression asks the run for, itself or through the locals of its file, or returns "".
func (u *unit) chooser(file *hclsyntax.Body, expr hclsyntax.Node, seen map[string]bool) (name string) {
	if expr == nil {
		return ""
	}
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		switch node := node.(type) {
		case *hclsyntax.FunctionCallExpr:
			name = cmp.Or(name, runFunctions.FindString(node.Name))
		case *hclsyntax.ScopeTraversalExpr:
			switch root, local := node.Traversal.RootName(), secondStep(node.Traversal); {
			case root == "feature":
				name = cmp.Or(name, "a feature flag")
			case root == "local" && !seen[local]:
				seen[local] = true
				name = cmp.Or(name, u.chooser(file, u.narrow(file, []string{"locals", local}), seen))
			}
		}
		return nil
	})
	return name
}

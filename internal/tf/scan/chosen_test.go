package scan

import (
	"slices"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/tftest"
)

const tierVariable = "variable \"tier\" {\n default = \"dev\"\n}\n"

func TestAStateThatEachRunChoosesIsDeclaredAndReported(t *testing.T) {
	t.Setenv("TF_VAR_set", "env")
	tree := files{
		"default/main.tf":   tftest.Keyed("local.key") + tierVariable + "locals {\n key = var.tier\n}\n",
		"env/main.tf":       tftest.Keyed("var.set") + `variable "set" {}`,
		"profile/main.tf":   tftest.Keyed(`"fixed"`, "profile = var.tier") + tierVariable,
		"table/main.tf":     tftest.Keyed(`"table"`, `dynamodb_table = var.tier == "dev" ? null : "t"`) + tierVariable,
		"workspace/main.tf": tftest.Keyed("terraform.workspace"),
		"written/main.tf":   tftest.Keyed("var.tier") + tierVariable, "written/terraform.tfvars": `tier = "written"`,
	}
	wantStates(t, tree, Options{}, []string{"default b/dev", "env b/env", "profile b/fixed", "table b/table", "workspace b/default", "written b/written"},
		`default/main.tf:2: var.tier chooses the key; for each value, add a stacks line such as {"dir":"default","vars":{"tier":"VALUE"}}`,
		"env/main.tf:2: var.set chooses the key", "table/main.tf:2: var.tier chooses the dynamodb_table",
		"workspace/main.tf:2: the environment variable TF_WORKSPACE chooses the key")

	tree["stacks.jsonl"] = `{"dir": ".", "env": {"TF_WORKSPACE": null}}
		{"dir": "default", "vars": {"tier": "dev"}}
		{"dir": "default", "vars": {"tier": 2}}
		{"dir": "env", "env": {"TF_VAR_set": "listed"}, "backend_config": ["bucket=own"]}
		{"dir": "table", "vars": {"tier": "prod"}}`
	wantStates(t, tree, Options{Stacks: "stacks.jsonl"},
		[]string{"default b/2", "default b/dev", "env own/listed", "profile b/fixed", "table b/table t", "workspace b/default", "written b/written"})
}

func TestLinesThatCoverADirectoryApplyFromTheTopDown(t *testing.T) {
	stack := tftest.Keyed(`"${var.tier}-${var.zone}"`) + tierVariable + `variable "zone" {}`
	found, _ := wantStates(t, files{
		"eu/app/main.tf": stack, "eu/shared/main.tf": stack, "fixed/main.tf": right,
		"stacks.jsonl": `{"dir": ".", "vars": {"tier": "dev"}}
			{"dir": ".", "vars": {"tier": "prod"}}
			{"dir": "eu", "vars": {"zone": "eu"}, "env": {"AWS_PROFILE": "eu"}}
			{"dir": "eu/shared", "vars": {"tier": "all"}}`,
	}, Options{Stacks: "stacks.jsonl"}, []string{"eu/app b/dev-eu", "eu/app b/prod-eu", "eu/shared b/all-eu", "fixed b/right"})
	testbed.Equal(t, "that the store is reached with the line's profile", slices.Contains(found[0].Access.Config.Environ, "AWS_PROFILE=eu"), true)

	below, _, err := scanOne(t.Context(), "eu/app", Options{Stacks: "stacks.jsonl"})
	testbed.Must(t, err)
	testbed.Equal(t, "states under lines above the root", len(below), 2)
}

func TestWhatTerragruntAsksTheRunIsFollowedThroughItsFiles(t *testing.T) {
	tftest.UseTerragrunt(t)
	state := func(key string) string {
		return tftest.RemoteState("", `bucket = "b"`, "use_lockfile = true", "key = "+key)
	}
	read := "locals {\n all = read_terragrunt_config(find_in_parent_folders(\"env.hcl\"))\n}\n"
	tree := files{
		"env.hcl":                  "locals {\n stage = get_env(\"STAGE\", \"dev\")\n fixed = \"fixed\"\n}\n",
		"command/terragrunt.hcl":   state(`run_cmd("--terragrunt-quiet", "echo", "said")`),
		"fixed/terragrunt.hcl":     read + tftest.Generate("overwrite", tftest.Keyed(`"${local.all.locals.fixed}"`, `profile = "${local.all.locals.stage}"`)),
		"generated/terragrunt.hcl": read + tftest.Generate("overwrite", tftest.Keyed(`"${local.all.locals.stage}"`)),
		"included/terragrunt.hcl":  "include \"env\" {\n path = \"../env.hcl\"\n expose = true\n}\n" + state("include.env.locals.stage"),
		"input/terragrunt.hcl":     read + "inputs = merge(local.all.locals, { tier = local.all.locals.stage })",
		"input/main.tf":            tftest.Keyed("var.tier") + tierVariable,
	}
	const stage = "/terragrunt.hcl:1: the environment variable STAGE chooses the key"
	wantStates(t, tree, Options{}, []string{"command b/said", "fixed b/fixed", "generated b/dev", "included b/dev", "input b/dev"},
		`command/terragrunt.hcl:1: run_cmd chooses the key; for each value, add a stacks line such as {"dir":"command","env":{}}`,
		"generated"+stage, "included"+stage, "input"+stage)

	tree["stacks.jsonl"] = `{"dir": ".", "env": {"STAGE": "prod"}}`
	wantStates(t, tree, Options{Stacks: "stacks.jsonl"}, []string{"command b/said", "fixed b/fixed", "generated b/prod", "included b/prod", "input b/prod"})
}

package migration_test

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// A scan sees one value of what a run chooses. Sealing that state says nothing of the others.
func TestALineStaysIfEachRunChoosesItsState(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		arguments, rest string
		env, flags      []string
		initOption      string
		want            string
		// code is 1 where every command reports the choice, and not only edit.
		code int
		// outcome is that of the edit, unless it is by-hand.
		outcome string
	}{
		"init's record":  {arguments: dual, initOption: "key=dev.tfstate", want: "app, which is unresolved", code: 1, outcome: "not-yet"},
		"the flag":       {arguments: dual, flags: []string{"--backend-config=key=dev.tfstate"}, want: "an option of init chooses the key"},
		"TF_CLI_ARGS":    {arguments: dual, env: []string{"TF_CLI_ARGS_init=-backend-config=key=dev.tfstate"}, want: "TF_CLI_ARGS_init chooses the key", code: 1},
		"the other lock": {arguments: tableOnly + "\nkey = \"dev.tfstate\"", initOption: "use_lockfile=true", want: "an option of init chooses the use_lockfile"},
		"a variable": {
			arguments: dual + "\nacl = local.stage == \"\" ? null : \"private\"\nkey = \"${local.stage}.tfstate\"",
			rest:      "variable \"stage\" {\ndefault = \"dev\"\n}\nlocals {\nstage = var.stage\n}\n", want: "var.stage chooses the key", code: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.Env = append(f.Env, c.env...)
			f.write("app/main.tf", fmt.Sprintf("terraform {\nbackend \"s3\" {\n%s\nbucket = %q\n%s\n}\n}\n%s", c.arguments, f.Bucket, offline, c.rest))
			if c.initOption != "" {
				app := workplace{program: tools.Terraform, dir: filepath.Join(f.dir, "app")}
				f.run(0, (&repository{fleet: f}).command(app, "init", "-backend-config="+c.initOption))
			}
			f.healthy("dev.tfstate", "prod.tfstate")
			f.onTree(c.code, "seal", append(c.flags, "--yes")...)
			testbed.WantText(f, f.onTree(c.code, "status", c.flags...).Stdout, c.want)
			got, reasons := f.edits(1, c.flags...)
			f.wantLines(got, "app/main.tf:3 remove-table "+cmp.Or(c.outcome, "by-hand"))
			testbed.WantText(f, reasons, c.want)
		})
	}
}

func TestALineGoesIfAllItsStatesAreWrittenDown(t *testing.T) {
	f := newFleet(t)
	block := func(more string) string {
		return fmt.Sprintf("terraform {\nbackend \"s3\" {\n%s\nbucket = %q\n%s\n%s\n}\n}\n", dual, f.Bucket, offline, more)
	}
	f.write("listed/main.tf", block(""))
	f.run(0, (&repository{fleet: f}).command(workplace{program: tools.Terraform, dir: filepath.Join(f.dir, "listed")}, "init", "-backend-config=key=dev.tfstate"))
	f.write("stacks.jsonl", `{"dir": "listed", "backend_config": ["key=dev.tfstate"]}`+"\n"+`{"dir": "listed", "backend_config": ["key=prod.tfstate"]}`)
	f.write("local/main.tf", block("key = local.key")+"locals {\nkey = \"local.tfstate\"\n}\n")
	f.onTree(0, "seal", "--stacks=stacks.jsonl", "--yes")
	got, _ := f.edits(0, "--stacks=stacks.jsonl")
	f.wantLines(got, "listed/main.tf:3 remove-table changed", "local/main.tf:3 remove-table changed")
}

func TestALineStaysIfTerragruntAsksTheRunForItsState(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	for want, key := range map[string]string{
		"run_cmd":        `run_cmd("--terragrunt-quiet", "echo", "db.tfstate")`,
		"a feature flag": "feature.key.value",
	} {
		t.Run(want, func(t *testing.T) {
			f := newFleet(t)
			f.declareUnits(f.secondBucket(), dual)
			f.write("root.hcl", strings.Replace(f.read("root.hcl"), `"db.tfstate"`, key, 1)+"feature \"key\" {\ndefault = \"db.tfstate\"\n}\n")
			f.onTree(1, "seal", "--yes")
			testbed.WantText(f, f.wantEdits(1, "root.hcl:6 remove-table by-hand"), want+" chooses the key")
		})
	}
}

func TestAFileWithAKeyStaysIfAnUnresolvedBackendMayShareIt(t *testing.T) {
	f := newFleet(t)
	f.write("common.hcl", fmt.Sprintf("%s\nbucket = %q\nkey = \"terraform.tfstate\"\nregion = \"us-east-1\"\n", dual, f.Bucket))
	f.write("known/main.tf", "terraform {\nbackend \"s3\" {\nworkspace_key_prefix = \"known\"\n}\n}\n")
	f.write("unknown/main.tf", "terraform {\nbackend \"s3\" {\nworkspace_key_prefix = var.team\n}\n}\nvariable \"team\" {}\n")
	f.write("own/main.tf", partialBlock)
	f.write("own/dev.tfbackend", fmt.Sprintf("%s\nbucket = %q\nkey = \"own.tfstate\"\nregion = \"us-east-1\"\n", dual, f.Bucket))
	f.write("own/common.hcl", f.read("own/dev.tfbackend"))
	f.onTree(1, "seal", "--backend-files=common.hcl", "--yes")
	got, reasons := f.edits(1, "--backend-files=common.hcl")
	f.wantLines(got, "common.hcl:1 remove-table not-yet", "own/common.hcl:1 remove-table changed", "own/dev.tfbackend:1 remove-table changed")
	testbed.WantText(f, reasons, "unknown, which is unresolved")
}

func TestAConfigThatIsUnresolvedIsNeitherCalledSealedNorDropped(t *testing.T) {
	f := newFleet(t)
	f.healthy("a.tfstate")
	f.write("scripted/main.tf", "terraform {\nbackend \"s3\" {\n"+tableOnly+"\n}\n}\n")
	f.migrate(0, "seal", "", "--yes")
	f.wantLines(verdicts(f.status(1, "", "--config", ".")), "a.tfstate none sealed check-rest")
	testbed.WantText(f, f.run(1, f.dropCommand("--config", ".", "--yes")).Stderr, "was not dropped", "scripted/main.tf:2")
	wantEqual(f, f.tableExists(), true)

	f.healthy("b.tfstate")
	said := f.migrate(1, "seal", "", "--config", ".", "--yes").Stderr
	testbed.WantText(f, said, "1 sealed", "incomplete")
	f.wantNoText(said, "next, remove")
}

func TestDropTableWarnsThatTerragruntCanBringTheTableBack(t *testing.T) {
	testbed.OnlyLong(t)
	f := newFleet(t)
	f.declareUnits(f, lockfileOnly)
	testbed.WantText(f, f.run(0, f.dropCommand("--config", ".", "--yes")).Stderr, "Terragrunt", "dynamodb:CreateTable")
	wantEqual(f, f.tableExists(), false)

	// This is the old checkout that the warning is about. MinIO lacks some of the settings that Terragrunt checks.
	locks := tableOnly
	for _, setting := range []string{"versioning", "ssencryption", "root_access", "enforced_tls", "public_access_blocking"} {
		locks += "\nskip_bucket_" + setting + " = true"
	}
	f.declareUnits(f, locks)
	bootstrap := (&repository{fleet: f}).command(workplace{
		program: tools.Terragrunt, dir: filepath.Join(f.dir, "live/dev/db"), env: []string{"TG_TF_PATH=" + tools.Path(f, tools.Terraform)},
	}, "init", "--backend-bootstrap", "--disable-bucket-update", "--non-interactive")
	f.run(0, bootstrap)
	wantEqual(f, f.tableExists(), true)
}

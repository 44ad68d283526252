package tfargs

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func mustParse(t *testing.T, args ...string) Invocation {
	t.Helper()
	inv, ok := Parse(args)
	if !ok {
		t.Fatalf("%q is not recognised", args)
	}
	return inv
}

func terraform(t *testing.T, line string) Invocation {
	t.Helper()
	return mustParse(t, strings.Fields("terraform "+line)...)
}

func TestOnlyTheClientsAreRecognised(t *testing.T) {
	for name, want := range map[string]string{
		"terraform": "terraform", "/opt/bin/terraform": "terraform", `C:\bin\Terraform.EXE`: "terraform",
		"terraform1.5": "terraform", "terraform_1.6.0-rc1": "terraform", "terraform-v1.5.7.exe": "terraform",
		"./tofu": "tofu", "tofu-1.11": "tofu", "opentofu": "tofu",
		"terraform-docs": "", "terragrunt": "", "terraform-ls": "", "terraformer": "", "tofuenv": "",
		"terraform.sh": "", "my-terraform": "", "/terraform/sh": "", "": "",
	} {
		if inv, ok := Parse([]string{name, "plan"}); inv.Client != want || ok != (want != "") {
			t.Errorf("%q: got %q, %t; want %q", name, inv.Client, ok, want)
		}
	}
	if _, ok := Parse(nil); ok {
		t.Error("an empty command is recognised")
	}
}

func TestLockFalseGoesWhereItTakesEffect(t *testing.T) {
	for line, want := range map[string]string{
		"apply":                              "apply -lock=false",
		"-chdir=plan apply -json saved":      "-chdir=plan apply -lock=false -json saved",
		"state mv a.b a.c":                   "state mv -lock=false a.b a.c",
		"state remove a.b":                   "state remove -lock=false a.b",
		"workspace new dev":                  "workspace new -lock=false dev",
		"plan -lock=true -var a=b --lock":    "plan -lock=false -var a=b",
		"plan -lock=false -lock-timeout 5s":  "plan -lock=false -lock-timeout 5s",
		"plan -out -lock":                    "plan -lock=false -out -lock",
		"import a.b -lock=true":              "import -lock=false a.b -lock=true",
		"apply -- -lock":                     "apply -lock=false -- -lock",
		"plan -var":                          "plan -lock=false -var",
		"output -raw apply":                  "output -raw apply",
		"state list":                         "state list",
		"state":                              "state",
		"providers lock -platform=linux_arm": "providers lock -platform=linux_arm",
		"-help plan":                         "-help plan",
		"":                                   "",
	} {
		if got := strings.Join(argsOf(terraform(t, line).WithoutLocking())[1:], " "); got != want {
			t.Errorf("%q became %q, want %q", line, got, want)
		}
	}
}

func TestLockingOptionsAndVariablesAreReadAsTheClientReadsThem(t *testing.T) {
	t.Setenv("TF_CLI_ARGS_plan", "-lock=false -lock-timeout=1m -var a=b")
	inv := terraform(t, "plan -var-file f --lock-timeout 5s")
	if !inv.LockOff || inv.LockTimeout != 5*time.Second || !slices.Equal(inv.Variables, []string{"-var=a=b", "-var-file=f"}) {
		t.Errorf("got %+v", inv)
	}
	if terraform(t, "plan -lock").LockOff || terraform(t, "apply").LockOff || terraform(t, "apply -lock=maybe").LockOff {
		t.Error("locking counts as off where it is on")
	}
	if terraform(t, "apply -json --help").TakesLockFlag() {
		t.Error("a request for help takes a lock")
	}
}

func argsOf(args, _ []string) []string { return args }

func TestLockFalseGoesBeforeAPlanFileThatAVariableNames(t *testing.T) {
	t.Setenv("TF_CLI_ARGS_apply", `-lock=true -var "a=it's" "my plan"`)
	args, env := terraform(t, "apply").WithoutLocking()
	testbed.Equal(t, "the command", strings.Join(args, " "), "terraform apply")
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	if inv := mustParse(t, args...); !inv.LockOff || inv.PlanFile != "my plan" || !slices.Equal(inv.Variables, []string{"-var=a=it's"}) {
		t.Errorf("with %q it reads as %+v", env, inv)
	}
}

func TestACommandLineThatIsNotUnderstoodSaysSo(t *testing.T) {
	for line, want := range map[string]bool{
		"--chdir=secret apply": true, "-chdir dir apply": true, "-verbose plan": true, "-version": false, "--help apply": false, "": false, "future": false,
	} {
		if got := terraform(t, line).Unreadable; (got != "") != want || strings.Contains(got, "secret") {
			t.Errorf("%q: Unreadable = %q", line, got)
		}
	}
	t.Setenv("TF_CLI_ARGS", `-var "open`)
	testbed.WantText(t, terraform(t, "apply").Unreadable, "TF_CLI_ARGS")
}

func TestPlanFileIsNeverAnOptionsValue(t *testing.T) {
	for line, want := range map[string]string{
		"apply": "", "apply -var a=b -target x.y -parallelism 2": "", "plan -out saved": "",
		"apply -auto-approve saved": "saved", "apply -lock-timeout 1s saved": "saved", "apply -- -odd": "-odd",
	} {
		if got := terraform(t, line).PlanFile; got != want {
			t.Errorf("%q: plan file %q, want %q", line, got, want)
		}
	}
}

func TestCommandsOnOtherStatesAreReported(t *testing.T) {
	for line, want := range map[string]bool{
		"workspace new a": true, "workspace delete a": true, "env new a": true, "workspace select -or-create a": true,
		"init -migrate-state": true, "init --force-copy=true": true, "force-unlock id": true, "state mv -state f a.b a.c": true,
		"workspace select a": false, "init -reconfigure": false, "init -migrate-state=false": false, "apply": false,
		"apply -state=f -state-out=g": false, "state mv -state-out=f a.b a.c": false,
	} {
		if got := terraform(t, line).OtherState; (got != "") != want {
			t.Errorf("%q: OtherState = %q", line, got)
		}
	}
}

func TestArgumentsInTheEnvironmentCountButAreNotRepeated(t *testing.T) {
	t.Setenv("TF_CLI_ARGS_init", `-backend-config="key=a b" -backend-config 'c\d' -force-copy`)
	t.Setenv("TF_CLI_ARGS", ` -backend-config=e\ f `)
	inv := terraform(t, "-chdir=x -chdir=y init -backend-config g")
	if want := []string{"key=a b", `c\d`, "e f", "g"}; !slices.Equal(inv.BackendConfig, want) || inv.Chdir != "y" || inv.OtherState == "" {
		t.Errorf("got %+v", inv)
	}
	if got, want := strings.Join(argsOf(inv.WithoutLocking()), " "), "terraform -chdir=x -chdir=y init -lock=false -backend-config g"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestUnreadablePlansAreErrors(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("encrypted", []byte(`{"encrypted_data":"AAAA"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"encrypted": "it is encrypted", ".": "not a regular file", "absent": `"absent"`} {
		if _, err := terraform(t, "apply "+name).ReadPlan(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func FuzzDecodedPlansNameAWorkspace(f *testing.F) {
	const valid = "\x08\x03\x6a\x0a\x0a\x05local\x1a\x01w"
	for n := range len(valid) + 1 {
		f.Add([]byte(valid[:n]))
	}
	f.Add([]byte("\x6a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, message []byte) {
		if plan, err := decodePlan(message, time.Time{}); err == nil && plan.Workspace == "" {
			t.Errorf("got %+v", plan)
		}
	})
}

package cli_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
	"github.com/statelock/statelock/lock"
)

func TestAFreezeLocksEachDeclaredAndStoredStateInItsOwnStores(t *testing.T) {
	t.Parallel()
	dev, prod := newSandbox(t, clients.Dual), newSandbox(t, clients.Table)
	r := newRepository(dev)
	r.stack("net", dev.backendAt("team/net", clients.Dual))
	r.stack("net-again", dev.backendAt("team/net", clients.Lockfile), "max_retries = 2")
	r.stack("split-a", dev.backendAt("split", clients.Lockfile), "max_retries = 2")
	r.stack("split-b", dev.backendAt("split", clients.Table))
	r.stack("dns", dev.backendAt("team/dns", clients.Lockfile))
	r.stack("web", prod.backendAt("web", clients.Table))
	for _, stored := range []string{"team/net", "env:/eu/team/dns", "team/undeclared"} {
		dev.plantState(stored)
	}
	dev.plant("team/undeclared", lockAged("other", 0))

	frozen := r.run(0, "lock", "-r", ".", "--for", "2h", "--info", "release", "--who", "alice")
	id := strings.TrimSpace(frozen.Stdout)
	all := []string{"dns env:/eu/team/dns s3", "dns team/dns s3", "net team/net s3,dynamodb", "split-a split s3", "split-b split dynamodb", "web web dynamodb"}
	for _, e := range decode[[]entry](t, r.wantRows(0, "list -r . --exit-code", all...)) {
		if e.ID != id || e.Who != "alice" || e.LeaseSeconds != 7200 {
			t.Errorf("the lock is %+v", e)
		}
	}
	r.wantRows(0, "list -r . --older-than 1ms --exit-code")
	r.wantRows(0, "unlock -r . --older-than 1ms --yes")
	testbed.WantText(t, r.run(75, "lock", "web").Stderr, "release", "frozen until 20")
	testbed.WantText(t, r.run(75, "lock", "-r", ".").Stderr, "nothing is frozen")
	testbed.WantText(t, r.run(75, "unlock", "-r", ".", "--id", "mistyped").Stderr, id)
	r.wantRows(0, "list -r .", all...)

	clients.WantExit(t, 0, r.runPrinted(frozen.Stderr, "to end the freeze:", inDir(r.dir, r.Lockctl())))
	r.wantRows(0, "list -r .")
	r.run(0, "unlock", "-r", ".", "--id", id)
	dev.wantStatus("team/undeclared", "held")
}

func TestAFreezeOfAPrefixTakesEveryStateAndNothingElse(t *testing.T) {
	t.Parallel()
	r := newRepository(newSandbox(t, clients.Dual))
	testbed.WantText(t, r.RunCommand(1, "lock", "team/").Stderr, "no state under")
	for _, stored := range []string{"team/a.tfstate", "team/no-ending", "team/sealed", "team/a.tfstate.tflock.note", "teams/b"} {
		r.plantState(stored)
	}
	r.RunCommand(0, "migrate seal", "team/sealed", "--yes")
	prefix := r.URL("team/") + " --table " + r.Table

	r.plantLockfile("team/first-apply", lockAged("1", 0))
	testbed.WantText(t, r.RunCommand(75, "lock", "team/").Stderr, "team/first-apply", "ci@1")
	r.wantRows(0, "unlock --who * --yes "+prefix, "team/first-apply s3")

	all := []string{"team/a.tfstate s3,dynamodb", "team/no-ending s3,dynamodb", "team/sealed s3"}
	r.wantRows(0, "lock --id thaw "+prefix, all...)
	r.RunCommand(3, "list", "team/", "--exit-code") // With no --for, nothing else would tell of a forgotten freeze.
	r.wantRows(0, "unlock thaw "+prefix, all...)
	r.wantStatus("team/sealed", "sealed")
}

func TestATreeThatIsNotWhollyKnownIsNotFrozen(t *testing.T) {
	t.Parallel()
	r := newRepository(newSandbox(t, clients.Lockfile))
	r.stack("good", r.backendAt("good", clients.Lockfile))
	proxy := r.ProxyS3()
	for want, arguments := range map[string]string{
		"unresolved": "",
		"(bad)":      r.backendAt("bad", clients.Lockfile) + `profile = "missing"`,
	} {
		r.stack("bad", arguments)
		result := r.run(1, "lock", "-r", ".")
		testbed.WantText(t, result.Stderr, want, "othing was locked")
		testbed.Equal(t, "the output", result.Stdout, "")
	}
	r.stack("bad", fmt.Sprintf("bucket = %q\nkey = var.team\nuse_path_style = true", r.Bucket))
	r.write("bad/variables.tf", `variable "team" { default = "a" }`)
	testbed.WantText(t, r.run(1, "lock", "-r", ".").Stderr, "team", "Nothing was locked")
	testbed.Equal(t, "writes", len(proxy.Log(faultproxy.Writes)), 0)
}

func TestAFreezeThatIsStoppedLeavesNothingOrCanBeClearedByItsID(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	for _, stored := range []string{"a", "b", "c", "d"} {
		b.plantState(stored)
	}
	b.plant("c", lockAged("1", 0))
	locked := func() string {
		return strings.Join(keysOf(decode[[]entry](t, b.RunCommand(0, "list", "", "--json"))), " ")
	}
	waiting := func() *clients.Running {
		r := clients.Start(t, b.Command("lock", "", "--wait", "10m"))
		r.WaitFor(t, "waiting for the lock")
		testbed.Equal(t, "locked while it waits", locked(), "a b c")
		return r
	}
	interrupted := waiting()
	interrupted.Signal(t, syscall.SIGINT)
	clients.WantExit(t, 130, interrupted.Wait(t))
	testbed.Equal(t, "locked after an interrupt", locked(), "c")

	killed := waiting()
	killed.Kill()
	clients.WantExit(t, 0, b.runPrinted(killed.Output(), "to end the freeze:", b.Lockctl()))
	testbed.Equal(t, "locked after a kill and the printed command", locked(), "c")

	patient := waiting()
	b.RunCommand(0, "unlock", "c", "--yes")
	clients.WantExit(t, 0, patient.Wait(t))
	testbed.Equal(t, "locked after the wait", locked(), "a b c d")
}

func TestAFreezeThatCannotBeRolledBackSaysSo(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.plantState("a")
	b.plant("b", lockAged("1", 0))
	b.ProxyS3().Add(faultproxy.Rule{
		Match: faultproxy.S3(http.MethodDelete, "/a.tflock"), Times: faultproxy.Always,
		Do: faultproxy.Answer(faultproxy.Error(http.StatusForbidden, "AccessDenied")),
	})
	said := b.RunCommand(1, "lock", "", "--id", "ours").Stderr
	testbed.WantText(t, said, "ci@1", "may remain", "lockctl unlock "+b.URL("")+" --id ours")
	if strings.Contains(said, "nothing is frozen") {
		t.Errorf("it claims too much:\n%s", said)
	}
}

func TestALockWithForExpiresAndIsThenCountedAndTakenOver(t *testing.T) {
	inEveryMode(t, func(b *sandbox) {
		b.lock(key, "--for", "2s")
		b.awaitStatus(key, "expired")
		b.RunCommand(3, "list", "", "--older-than", "1s", "--exit-code")
		testbed.Equal(b, "the warning", b.RunCommand(0, "lock", key).Stderr, "")
	})
}

func TestAFreezeBlocksTerraformAndOpenTofuAndTellsThemWhyAndUntilWhen(t *testing.T) {
	t.Parallel()
	for program, mode := range map[tools.Program]clients.Mode{tools.Terraform: clients.Table, tools.OpenTofu: clients.Lockfile} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			c := newSandbox(t, mode).Client(program, key)
			c.Init(t)
			wantFrozen(t, func(args ...string) *exec.Cmd { return c.Lockctl(t, args...) }, func() *exec.Cmd { return c.Command("plan", "-var=value=x") })
		})
	}
}

func TestAFreezeBlocksTerragrunt(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	r := newRepository(newSandbox(t, clients.Lockfile))
	r.write("root.hcl", fmt.Sprintf(`remote_state {
  backend  = "s3"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config = {
    bucket = %q, key = "${path_relative_to_include()}/state", region = "us-east-1", use_lockfile = true, use_path_style = true
    skip_credentials_validation = true, skip_requesting_account_id = true
  }
}`, r.Bucket))
	r.write("app/terragrunt.hcl", "include {\n path = find_in_parent_folders(\"root.hcl\")\n}\n")
	r.write("app/main.tf", `resource "terraform_data" "a" {}`)
	terragrunt := tools.Path(t, tools.Terragrunt)
	r.Env = append(r.Env, "PATH="+filepath.Dir(terragrunt)+string(os.PathListSeparator)+os.Getenv("PATH"), "HOME="+t.TempDir(), "HTTPS_PROXY="+testbed.ClosedEndpoint())
	wantFrozen(t, func(args ...string) *exec.Cmd { return inDir(r.dir, r.Lockctl(args...)) }, func() *exec.Cmd {
		plan := exec.Command(terragrunt, "plan")
		plan.Env = r.Lockctl().Env
		return inDir(filepath.Join(r.dir, "app"), plan)
	})
}

// wantFrozen requires that a client's plan fails during a freeze, and only then.
func wantFrozen(t *testing.T, lockctl func(...string) *exec.Cmd, plan func() *exec.Cmd) {
	t.Helper()
	frozen := decode[[]entry](t, clients.WantExit(t, 0, clients.Run(t, lockctl("lock", "-r", ".", "--for", "2d", "--info", "year-end", "--json"))))[0]
	end, err := time.Parse("lockctl lock until 2006-01-02 15:04:05 UTC", frozen.Operation)
	if err != nil || frozen.Created.Add(48*time.Hour).Sub(end).Abs() > time.Minute {
		t.Errorf("the lock is %+v", frozen)
	}
	testbed.WantText(t, clients.WantExit(t, 1, clients.Run(t, plan())).Output, "Error acquiring the state lock", "year-end", frozen.Operation)
	clients.WantExit(t, 0, clients.Run(t, lockctl("unlock", "-r", ".", "--id", frozen.ID)))
	clients.WantExit(t, 0, clients.Run(t, plan()))
}

func TestAFreezeThatReplacesADeadApplyMakesItsPlansStaleEvenIfItThenFails(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	testbed.Must(t, b.PutObject("a", `{"version":4,"serial":7,"lineage":"x","resources":[]}`))
	b.hold("a", "--lease", "2s").Kill()
	b.plant("b", lockAged("1", 0))
	b.awaitStatus("a", "expired")
	testbed.WantText(t, b.RunCommand(75, "lock", "").Stderr, "took over", "nothing is frozen")
	testbed.WantText(t, strings.ReplaceAll(b.Object("a"), " ", ""), `"serial":8`)
}

func TestALockThatCannotMakeADeadApplysPlansStaleLeavesWordOfIt(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	testbed.Must(t, b.PutObject("a", `{"serial":7,"lineage":"x","encrypted_data":"AAAA"}`))
	b.hold("a", "--lease", "2s").Kill()
	testbed.WantText(t, b.RunCommand(1, "lock", "a", "--wait", "2m").Stderr, "could not be made stale", "lockctl unlock")
	testbed.WantText(t, b.RunCommand(0, "show", "a").Stdout, "after an unfinished apply")
}

func TestAJobWhoseClockIsAheadJoinsATimedLockThatNobodyMayRenew(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	then := time.Now().Add(-time.Minute).UTC().Format(time.RFC3339Nano)
	b.plant("a", fmt.Sprintf(`{"ID":"freeze","Operation":"lockctl lock until noon","Created":%q,
		"Statelock":{"Format":1,"Nonce":"n","Serial":1,"LeaseMillis":3600000,"Written":%[1]q}}`, then))
	opened, err := backend.Open(t.Context(), backend.Config{Bucket: b.Bucket, Key: "a", UseLockfile: true, Environ: b.Lockctl().Env})
	testbed.Must(t, err)
	defer opened.Close()
	guest, err := handle.Unwrap(opened).Locker().Join(t.Context(), "a", func(lock.Info) bool { return true })
	testbed.Must(t, err)
	testbed.Equal(t, "that the guest has time left", guest.TimeLeft() > 0, true)
	_, err = opened.Resume(t.Context(), "default", lock.Request{ID: "freeze", Lease: time.Minute})
	testbed.WantError(t, err, lock.ErrInvalid)
}

func TestAFreezeSendsOneRequestForEachState(t *testing.T) {
	t.Parallel()
	const states, listingAndProof = 20, 3
	b := newSandbox(t, clients.Lockfile)
	for i := range states {
		b.plantState(fmt.Sprint(i))
	}
	proxy := b.ProxyS3()
	b.lock("")
	testbed.Equal(t, "requests", len(proxy.Log()), states+listingAndProof)
}

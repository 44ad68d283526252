package cli_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

const uuid = "3566ff89-705a-aced-2c93-7cc4ed610b78"

func (b *sandbox) plantState(key string) {
	b.Helper()
	in := &s3.PutObjectInput{Bucket: &b.Bucket, Key: &key, Body: strings.NewReader(`{"version":4}`)}
	if _, err := b.Servers.S3.S3Client(b).PutObject(b.Context(), in); err != nil {
		b.Fatal(err)
	}
}

// checkout returns a function that runs lockctl in a directory whose backend names
// key's lockfile, and wants this exit code.
func (b *sandbox) checkout() (dir string, run func(code int, args ...string) clients.Result) {
	b.Helper()
	dir = b.TempDir()
	block := fmt.Sprintf("terraform {\n backend \"s3\" {\n bucket = %q\n key = %q\n use_lockfile = true\n use_path_style = true\n }\n}\n", b.Bucket, key)
	if err := os.WriteFile(filepath.Join(dir, "main.tf"), []byte(block), 0o600); err != nil {
		b.Fatal(err)
	}
	return dir, func(code int, args ...string) clients.Result {
		b.Helper()
		return clients.WantExit(b.T, code, clients.Run(b, inDir(dir, b.Lockctl(args...))))
	}
}

func inDir(dir string, cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir = dir
	return cmd
}

func TestNothingRunsBesideTheHolderOnAKeyWithAStrayCharacter(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	b.plant(key, clients.TerraformLock(uuid, "ci@build-1", 0))
	for _, typo := range []string{
		key + " ", " " + key, key + "\r", key + "\u00a0", "\ufeff" + key, "app /terraform.tfstate", "app/\u200bterraform.tfstate",
	} {
		r := b.RunCommand(125, "run", typo, "--", "echo", "started")
		testbed.WantText(t, r.Stderr, "invisible character")
		if r.Stdout != "" {
			t.Errorf("%q: the command ran", typo)
		}
	}
	for _, command := range []string{"show", "lock", "unlock"} {
		testbed.WantText(t, b.RunCommand(2, command, key+" ").Stderr, `"`+key+` "`)
	}
	b.RunCommand(2, "unlock", key+" ", "--who", "*")
	testbed.WantText(t, b.RunCommand(2, "list", " app/").Stderr, `prefix " app"`)
	testbed.WantText(t, b.RunCommand(2, "list", "app/ ").Stderr, "try "+b.URL("app/")+",")
	testbed.WantText(t, b.RunCommand(2, "show", key, "--workspace", "prod", "--workspace-key-prefix", "env: ").Stderr, `prefix "env: "`)

	_, run := b.checkout()
	testbed.WantText(t, run(1, "show", "--backend-config", "key="+key+"\r").Stderr, `\r"`)
	testbed.WantText(t, run(1, "list", "--backend-config", "key="+key+" ").Stderr, "white space")
	testbed.WantText(t, run(1, "list", "--workspace-key-prefix", "env: ").Stderr, "white space")
}

func TestAnOddKeyWorksIfAStateOrALockHasIt(t *testing.T) {
	inEveryMode(t, func(b *sandbox) {
		b.plantState(" odd/state ")
		testbed.WantText(b.T, b.RunCommand(0, "list", " odd/").Stderr, "no locks")
		b.lock(" odd/state ")
		b.plant("lock ", clients.TerraformLock(uuid, "ci@build-1", 0))
		testbed.WantText(b.T, b.RunCommand(0, "unlock", "lock ", "--yes").Stdout, "removed")
		b.lock("new team / app")
	})
}

func TestAFreeLockSaysWhetherItHasAStateAndWhatIsNear(t *testing.T) {
	inEveryMode(t, func(b *sandbox) {
		const typo = "app/terrafrom.tfstate"
		b.plantState(key)
		if got := b.show(key); got.StateExists == nil || !*got.StateExists {
			b.Errorf("a state shows as %+v", got)
		}
		b.plant(key, clients.TerraformLock(uuid, "ci@build-1", 0))
		near := b.URL(key) + ", which is locked\n"
		if b.Mode == clients.Table {
			near = b.URL(key) + "\n"
		}
		testbed.WantText(b.T, b.RunCommand(0, "show", typo).Stdout, "free", "no state", "Did you mean:", near)
		for _, command := range []string{"show", "unlock"} {
			r := b.RunCommand(0, command, typo, "--json")
			testbed.WantText(b.T, r.Stderr, "no state", near)
			if got := decode[entry](b.T, r); got.Status != "free" || got.StateExists == nil || *got.StateExists {
				b.Errorf("%s gives %+v", command, got)
			}
		}
		testbed.WantText(b.T, b.RunCommand(0, "list", "ap/").Stderr, "no state under")
		b.wantStatus(key, "held")
	})
}

func TestAMissingWorkspaceOrBucketIsNamed(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Table)
	b.plantState("env:/prod/" + key)
	testbed.WantText(t, b.RunCommand(0, "show", key).Stdout, "no state", "(workspace prod)")
	testbed.WantText(t, b.RunCommand(0, "unlock", key, "--expired").Stderr, "no state", "(workspace prod)")
	b.Bucket += "x"
	testbed.WantText(t, b.RunCommand(0, "show", key).Stdout, "no such bucket")
}

func TestAListWarnsOfADirectoryWithNoStateInAnyWorkspace(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	_, run := b.checkout()
	b.plantState("app/terrafrom.tfstate")
	testbed.WantText(t, run(0, "list").Stderr, "no locks", "no state", "Did you mean:", "terrafrom")
	b.plantState("env:/prod/" + key)
	testbed.Equal(t, "with a state in another workspace", run(0, "list").Stderr, "lockctl: no locks (looked in S3)\n")
}

func TestHintsAreCheapAndNeedNoPermission(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.plantState(key)
	b.plant("held", clients.TerraformLock(uuid, "ci@build-1", 0))
	proxy := faultproxy.New(t, b.Servers.S3.Endpoint)
	show := func(code int, key string) clients.Result {
		proxy.ResetLog()
		return b.RunCommand(code, "show", key, "--json", "--endpoint", proxy.URL)
	}
	for key, want := range map[string]int{"held": 3, key: 4, "missing": 5} { // One is for the queue, and one for recovery copies.
		if show(0, key); len(proxy.Log()) != want {
			t.Errorf("%s took %v, want %d requests", key, proxy.Log(), want)
		}
	}
	deny := func(match faultproxy.Matcher) {
		proxy.Add(faultproxy.Rule{Match: match, Times: faultproxy.Always, Do: faultproxy.Answer(faultproxy.Error(http.StatusForbidden, "AccessDenied"))})
	}
	deny(func(r faultproxy.Request) bool { return r.Query.Has("list-type") })
	if r := show(0, key+"x"); !strings.Contains(r.Stdout, `"state_exists": false`) || strings.Contains(r.Stderr, "denied") {
		t.Errorf("with no listing: %v", r)
	}
	deny(func(r faultproxy.Request) bool { return r.Method == http.MethodHead })
	if r := show(0, key+"x"); strings.Contains(r.Stdout, "state_exists") || r.Stderr != "" {
		t.Errorf("with no reading of states: %v", r)
	}
	testbed.WantText(t, show(1, key+" ").Stderr, "white space", "not known")
}

func TestTerraformsWaysOfUnlockingWork(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	dir, run := b.checkout()
	for _, c := range []struct {
		id   string
		args []string
	}{
		{uuid, []string{"force-unlock", "-force", uuid}},
		{uuid, []string{"force-unlock", uuid + "\r\n", b.URL(key), "--force"}},
		{uuid, []string{"unlock", uuid}},
		{uuid, []string{"unlock", "--id", "\u200b" + uuid + "\n"}},
		{uuid, []string{"-backend-config", "key=" + key, "unlock", b.URL(key), uuid}},
		{"chosen ", []string{"unlock", "chosen"}},
	} {
		b.plant(key, clients.TerraformLock(c.id, "ci@build-1", 0))
		testbed.WantText(t, run(0, c.args...).Stderr, "unlocked "+b.URL(key))
	}
	b.wantStatus(key, "free")
	testbed.WantText(t, run(0, "unlock", uuid).Stderr, "already free")
	testbed.WantText(t, run(2, "unlock", "nwtwork").Stderr, "neither a directory")

	b.plant(key, clients.TerraformLock(uuid, "ci@build-1", 0))
	testbed.WantText(t, run(2, "force-unlock", uuid).Stderr, "ci@build-1", "pass -force")
	run(75, "force-unlock", "-force", "another")
	run(75, "unlock", strings.Replace(uuid, "3", "4", 1))
	if err := os.Mkdir(filepath.Join(dir, uuid), 0o700); err != nil {
		t.Fatal(err)
	}
	run(1, "unlock", uuid) // It is a directory now, and one with no backend.
	b.wantStatus(key, "held")
}

func TestOneDashIsEnoughAndValuesAndCommandsAreLeftAlone(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	_, run := b.checkout()
	if got := decode[entry](t, run(0, "lock", "-backend-config=key=other", "-info", "-table", "-json")); got.Key != "other" || got.Info != "-table" {
		t.Errorf("locked %+v", got)
	}
	if r := run(0, "run", "--", "echo", "-backend-config=x", "-json"); r.Stdout != "-backend-config=x -json\n" {
		t.Errorf("the command got %q", r.Stdout)
	}
}

func TestLockWarnsOfAKeyWithNoStateOnlyIfASimilarKeyHasOne(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.plantState(key)
	testbed.WantText(t, b.RunCommand(0, "lock", "app/terrafrom.tfstate").Stderr, "no state", "Did you mean:", b.URL(key))
	for _, meant := range []string{key, "brand-new/stack.tfstate"} {
		testbed.Equal(t, "the warning for "+meant, b.RunCommand(0, "lock", meant).Stderr, "")
	}
}

func TestAJoinedClientsLockIsListedWithItsStateAndIsNoTypo(t *testing.T) {
	t.Parallel()
	r := newRepository(newSandbox(t, clients.Dual))
	r.stack(".", r.backendAt(key, clients.Dual))
	r.plantState(key)
	r.plant(key+".joined", lockAged("1", 0))
	r.wantRows(0, "list", key+".joined s3,dynamodb")
	r.wantRows(0, "unlock -r . --who ci@* --yes", ". "+key+".joined s3,dynamodb")
	if shown := r.RunCommand(0, "show", key+".joined").Output; strings.Contains(shown, "no state") {
		t.Errorf("it is taken for a typo:\n%s", shown)
	}
}

package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

// A repository is a directory of stacks, in which lockctl runs with a sandbox's environment.
type repository struct {
	*sandbox
	dir string
}

func newRepository(b *sandbox) repository { return repository{b, b.TempDir()} }

func (r repository) write(name, contents string) {
	r.Helper()
	path := filepath.Join(r.dir, name)
	testbed.Must(r, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(contents), 0o600)))
}

func (r repository) stack(dir string, arguments ...string) {
	r.Helper()
	r.write(dir+"/main.tf", "terraform {\n backend \"s3\" {\n"+strings.Join(arguments, "\n")+"\n }\n}\n")
}

func (r repository) run(code int, args ...string) clients.Result {
	r.Helper()
	cmd := r.Lockctl(args...)
	cmd.Dir = r.dir
	return clients.WantExit(r, code, clients.Run(r, cmd))
}

// wantRows checks the directory, key and stores of each lock that a command prints as JSON.
func (r repository) wantRows(code int, args string, want ...string) clients.Result {
	r.Helper()
	result := r.run(code, append(strings.Fields(args), "--json")...)
	var got []string
	for _, e := range decode[[]entry](r.T, result) {
		got = append(got, strings.TrimSpace(e.Dir+" "+e.Key+" "+strings.Join(e.Stores, ",")))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		r.Errorf("%s gave %q, want %q", args, got, want)
	}
	return result
}

// backendAt returns the arguments for a state in the sandbox's bucket, with the locks of a mode.
func (b *sandbox) backendAt(key string, mode clients.Mode) string {
	return fmt.Sprintf("bucket = %q\nkey = %q\nuse_path_style = true\nuse_lockfile = %t\n", b.Bucket, key, mode != clients.Table) +
		map[bool]string{true: fmt.Sprintf("dynamodb_table = %q\n", b.Table)}[mode != clients.Lockfile]
}

func lockAged(id string, age time.Duration) string { return clients.TerraformLock(id, "ci@"+id, age) }

func TestATreeIsListedAndUnlockedThroughEachBackendsOwnStores(t *testing.T) {
	t.Parallel()
	dev, prod := newSandbox(t, clients.Dual), newSandbox(t, clients.Table)
	r := newRepository(dev)
	r.stack("net", dev.backendAt("team/net", clients.Dual))
	r.stack("dns", dev.backendAt("team/dns", clients.Lockfile), `workspace_key_prefix = "ws"`)
	r.stack("net-again", dev.backendAt("team/net", clients.Lockfile), "max_retries = 2")
	r.stack("web")
	r.write("web/backends/prod.s3.tfbackend", prod.backendAt("web", clients.Table))
	r.write("reader/main.tf", "data \"terraform_remote_state\" \"r\" {\n backend = \"s3\"\n config = var.unknown\n}\n")
	dev.plant("team/net", lockAged("1", time.Minute))
	dev.plant("env:/eu/team/net", lockAged("2", 9*time.Hour))
	dev.plant("ws/blue/team/dns", lockAged("3", 9*time.Hour))
	dev.plant("team/undeclared", lockAged("4", 9*time.Hour))
	prod.plant("web", lockAged("5", 9*time.Hour))

	old := []string{"dns ws/blue/team/dns s3", "net env:/eu/team/net s3,dynamodb", "web web dynamodb"}
	r.wantRows(0, "list -r .", old[0], old[1], "net team/net s3,dynamodb", old[2])
	r.wantRows(0, "list -r . --workspace eu", old[1])
	r.wantRows(3, "list -r . --older-than 1h --exit-code", old...)
	testbed.WantText(t, r.run(0, "list", "-r", ".").Stdout, "DIRECTORY", prod.Bucket+"/web", " dns ")

	testbed.WantText(t, r.run(2, "unlock", "-r", ".", "--yes").Stderr, "needs a filter")
	r.wantRows(0, "unlock -r . --older-than 1h --yes", old...)
	r.wantRows(0, "list -r . --older-than 1h --exit-code")
	dev.wantStatus("team/net", "held")
	dev.wantStatus("team/undeclared", "held")
	prod.wantStatus("web", "free")
}

func TestStatesThatShareAConnectionShareItsListing(t *testing.T) {
	t.Parallel()
	r := newRepository(newSandbox(t, clients.Dual))
	for i := range 30 {
		r.stack(fmt.Sprint("s", i), r.backendAt(fmt.Sprintf("team%d/state", i), clients.Modes[i%len(clients.Modes)]))
	}
	bucket, table := r.ProxyS3(), r.ProxyTable()
	testbed.WantText(t, r.run(0, "list", "-r", ".").Stderr, "no locks", "30 backends")
	for _, proxy := range []*faultproxy.Proxy{bucket, table} {
		testbed.Equal(t, "requests", len(proxy.Log()), 1)
	}
}

func TestATreeIsListedWithKeysThatMayListOnlyItsFolders(t *testing.T) {
	t.Parallel()
	r := newRepository(newSandbox(t, clients.Lockfile))
	user := r.Servers.S3.User(t, fmt.Sprintf(`{"Version": "2012-10-17", "Statement": [
		{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::%s/*"},
		{"Effect": "Allow", "Action": "s3:ListBucket", "Resource": "arn:aws:s3:::%[1]s",
		 "Condition": {"StringLike": {"s3:prefix": ["a/*", "b/*", "env:/*"]}}}]}`, r.Bucket)).Credentials()
	for _, team := range []string{"a", "b"} {
		r.stack(team, r.backendAt(team+"/state", clients.Lockfile), fmt.Sprintf("access_key = %q\nsecret_key = %q", user.AccessKeyID, user.SecretAccessKey))
		r.plant(team+"/state", lockAged(team, 0))
	}
	r.wantRows(0, "list -r .", "a a/state s3", "b b/state s3")
}

func TestAFailingAccountHidesNoOtherAndIsNeverCalledClean(t *testing.T) {
	t.Parallel()
	r := newRepository(newSandbox(t, clients.Lockfile))
	r.stack("good", r.backendAt("good", clients.Lockfile))
	r.stack("no-profile", r.backendAt("a", clients.Lockfile), `profile = "missing"`)
	r.stack("wrong-keys", r.backendAt("b", clients.Lockfile), `access_key = "nobody"`, `secret_key = "wrong-secret"`)
	r.plant("good", lockAged("1", time.Hour))

	for _, command := range []string{"list -r . --exit-code", "unlock -r . --who ci@* --yes"} {
		testbed.WantText(t, r.wantRows(1, command, "good good s3").Stderr, "(no-profile)", "(wrong-keys)", "2 backends failed")
	}
	for _, args := range [][]string{{"list", "-r", "."}, {"unlock", "-r", ".", "--expired"}} {
		if got := r.run(1, args...); strings.Contains(got.Stderr, "no lock") || strings.Contains(got.Stderr, "wrong-secret") {
			t.Errorf("%q said:\n%s", args, got.Stderr)
		}
	}
}

func TestUnresolvedBackendsAreGroupedAndEachRemedyWorks(t *testing.T) {
	t.Parallel()
	r := newRepository(newSandbox(t, clients.Lockfile))
	var stacks strings.Builder
	for i := range 200 {
		r.stack(fmt.Sprint("scripted/", i))
		fmt.Fprintf(&stacks, `{"dir": "scripted/%d", "backend_config": ["../../config/backend.tfvars", "key=scripted/%[1]d"]}`+"\n", i)
	}
	r.write("stacks.jsonl", stacks.String())
	r.stack("eu/net", `key = "net"`)
	r.write("config/backend.tfvars", fmt.Sprintf("bucket = %q\nuse_path_style = true\n", r.Bucket))
	r.plant("net", lockAged("1", 0))
	r.plant("scripted/7", lockAged("2", 0))

	said := r.wantRows(1, "list -r .").Stderr
	testbed.WantText(t, said, "201 unresolved", "eu/net/main.tf:2", "--backend-files GLOB", "--stacks FILE")
	testbed.Equal(t, "lines", strings.Count(said, "\n"), 3)
	said = r.wantRows(1, "list -r . --backend-files config/backend.tfvars", "eu/net net s3").Stderr
	testbed.WantText(t, said, "200 unresolved", "sets key", "--stacks FILE")
	r.wantRows(0, "list -r . --backend-files config/backend.tfvars --stacks stacks.jsonl", "eu/net net s3", "scripted/7 scripted/7 s3")

	r.write("stacks.jsonl", strings.Replace(stacks.String(), "key=scripted/7", `key=scripted/7\r`, 1))
	said = r.wantRows(1, "list -r . --backend-files config/backend.tfvars --stacks stacks.jsonl", "eu/net net s3").Stderr
	testbed.WantText(t, said, "stacks.jsonl:8", "white space")
	r.write("stacks.jsonl", stacks.String()+"{\"dir\": \"scripted/0\",}\n")
	testbed.WantText(t, r.run(2, "list", "-r", ".", "--stacks", "stacks.jsonl").Stderr, "stacks.jsonl:201")
}

func TestMistakesWithATreeAreRefused(t *testing.T) {
	t.Parallel()
	r := newRepository(newSandbox(t, clients.Lockfile))
	testbed.WantText(t, r.run(1, "list", "-r", ".").Stderr, "no S3 backend is declared")
	r.stack("a", r.backendAt("a", clients.Lockfile))
	for want, args := range map[string][]string{
		"is empty":          {"list", "-r", ""},
		"one too many":      {"list", "-r", ".", "a"},
		"takes a directory": {"list", "-r", r.URL("")},
		"cannot be read":    {"doctor", "-r", "missing"},
		"needs -r":          {"list", "a", "--stacks", "stacks.jsonl"},
		"needs a filter":    {"unlock", "-r", "."},
		"needs --table":     {"list", "-r", ".", "--mode", "dual"},
	} {
		testbed.WantText(t, r.run(2, args...).Stderr, want)
	}
}

func TestDoctorExaminesEachConnectionOfATreeOnce(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	other := newSandbox(t, clients.Lockfile)
	r := newRepository(newSandbox(t, clients.Dual))
	r.stack("a", r.backendAt("a", clients.Dual))
	r.stack("b", r.backendAt("b", clients.Table))
	r.stack("c")
	other.Bucket += "-new"
	r.write("c/prod.tfbackend", other.backendAt("c", clients.Lockfile))

	var reports []struct {
		Bucket, Mode, Verdict string
		Dirs                  []string
	}
	testbed.Must(t, json.Unmarshal([]byte(r.run(3, "doctor", "-r", ".", "--json").Stdout), &reports))
	var got []string
	for _, found := range reports {
		got = append(got, fmt.Sprintf("%s %s own=%t failed=%t", found.Dirs, found.Mode, found.Bucket == r.Bucket, found.Verdict == "failed"))
	}
	slices.Sort(got)
	testbed.Equal(t, "reports", strings.Join(got, "; "), "[a b] dual own=true failed=false; [c] s3 own=false failed=true")

	r.stack("d", r.backendAt("d", clients.Lockfile), `profile = "missing"`)
	result := r.run(1, "doctor", "-r", ".")
	testbed.WantText(t, result.Stdout, "VERDICT", "a and 1 more", "lockctl setup c --backend-config c/prod.tfbackend")
	testbed.WantText(t, result.Stderr, "(d)", "1 backend failed")
}

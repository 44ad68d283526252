//go:build unix

package cli_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
)

func versionedSandbox(t *testing.T, mode clients.Mode) *sandbox {
	return &sandbox{t, clients.NewSandbox(t, mode, testbed.Versioned)}
}

// historyRow spells out the JSON names, so that renaming one in lockctl fails here.
type historyRow struct {
	Bucket         string    `json:"bucket"`
	Key            string    `json:"key"`
	Emptied        bool      `json:"emptied"`
	ID             string    `json:"id"`
	Who            string    `json:"who"`
	Operation      string    `json:"operation"`
	Info           string    `json:"info"`
	Started        time.Time `json:"started"`
	Ended          time.Time `json:"ended"`
	Outcome        string    `json:"outcome"`
	Reason         string    `json:"reason"`
	BrokenBy       string    `json:"broken_by"`
	BrokenInfo     string    `json:"broken_info"`
	Doubt          string    `json:"doubt"`
	Dir            string    `json:"dir"`
	Destroy        bool      `json:"destroy"`
	Added          []string  `json:"added"`
	Removed        []string  `json:"removed"`
	Changed        []string  `json:"changed"`
	ChangesUnknown string    `json:"changes_unknown"`
	Versions       []struct {
		ID         string    `json:"id"`
		Time       time.Time `json:"time"`
		Size       int       `json:"size"`
		Deleted    bool      `json:"deleted"`
		SerialOnly bool      `json:"serial_only"`
		Doubt      string    `json:"doubt"`
	} `json:"versions"`
}

func (b *sandbox) history(key string, args ...string) []historyRow {
	b.Helper()
	return testbed.DecodeJSON[[]historyRow](b, b.RunCommand(0, "history", key, append(args, "--json")...).Stdout)
}

func outcomesOf(rows []historyRow) string {
	var outcomes []string
	for _, r := range rows {
		outcomes = append(outcomes, r.Outcome)
	}
	return strings.Join(outcomes, " ")
}

func (b *sandbox) deleteObject(key string) error {
	_, err := b.Servers.S3.S3Client(b).DeleteObject(b.Context(), &s3.DeleteObjectInput{Bucket: &b.Bucket, Key: &key})
	return err
}

func TestHistoryHasARowForEachHoldAndEachUnlockedWrite(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Dual)
	terraform, tofu := b.Client(tools.Terraform, key), b.Client(tools.OpenTofu, key)
	terraform.Init(b)
	tofu.Init(b)
	terraform.Apply(b, "one")
	tofu.Apply(b, "two")
	terraform.MustRun(b, "apply", "-auto-approve", "-lock=false", "-var=value=three")
	size := len(b.Object(key))
	dead := b.hold(key, "--id", "dead", "--lease", "2s")
	dead.Kill()
	b.lock(key, "--id", "successor", "--wait", "2m")
	b.RunCommand(0, "unlock", key, "--id", "successor", "--reason", "stuck \x1b[2J since Monday")
	b.lock(key, "--id", "now", "--info", "https://ci.test/1")

	rows := b.history(key)
	testbed.Equal(b, "the outcomes", outcomesOf(rows), "held broken taken_over no_lockfile released released")
	now, broken, taken, unlocked, applied := rows[0], rows[1], rows[2], rows[3], rows[5]
	testbed.Equal(b, "the holder", fmt.Sprint(now.ID, " ", now.Info, " ", now.Ended.IsZero(), len(now.Versions)), "now https://ci.test/1 true 0")
	testbed.Equal(b, "the note", broken.BrokenBy+": "+broken.Reason, record.Who()+": stuck \x1b[2J since Monday")
	testbed.Equal(b, "the take-over", taken.Ended, broken.Started)
	testbed.Equal(b, "the unlocked write", fmt.Sprint(unlocked.ID, unlocked.Doubt, unlocked.Versions[0].Size), fmt.Sprint(size))
	if applied.Operation != "OperationTypeApply" || applied.Who == "" || len(applied.Versions) == 0 || len(rows[4].Versions) == 0 {
		t.Errorf("the applies are %+v", rows[4:])
	}
	testbed.Equal(b, "the newest two", outcomesOf(b.history(key, "--limit", "2")), "held broken")
	testbed.Equal(b, "the last instant", outcomesOf(b.history(key, "--since", "1ns")), "held")

	shown := clients.WantExit(b, 0, clients.Run(b, terraform.Lockctl(b, "history")))
	testbed.WantText(b, shown.Stdout, "taken over", "no lockfile", `stuck \x1b[2J since Monday`, "https://ci.test/1", "wrote version "+applied.Versions[0].ID)
	testbed.WantText(b, shown.Stderr, "lockctl restore --version "+rows[4].Versions[0].ID)
}

func TestHistorySaysWhatCannotBeKnown(t *testing.T) {
	t.Parallel()
	plain := newSandbox(t, clients.Lockfile)
	plain.lock(key, "--id", "the-id")
	testbed.WantText(t, plain.RunCommand(0, "history", key).Output, "the-id", "versioning is off", "put-bucket-versioning --bucket "+plain.Bucket,
		"--endpoint-url "+plain.Route.S3.Endpoint)

	table := versionedSandbox(t, clients.Table)
	table.lock(key, "--id", "the-id")
	testbed.Must(t, table.PutObject(key, "{}"))
	table.RunCommand(0, "force-unlock", key, "-force", "the-id", "--reason", "a test")
	testbed.WantText(t, table.RunCommand(0, "history", key).Output, "a table keeps no history", "use_lockfile = true", "wrote version", "the-id", ": a test")
	testbed.WantText(t, table.RunCommand(0, "history", "app/terraform.tfstat").Stderr, "has no history", "Did you mean:")

	table.ProxyS3().Add(faultproxy.Rule{Times: faultproxy.Always, Do: faultproxy.Answer(faultproxy.Error(http.StatusNotImplemented, "NotImplemented"))})
	testbed.WantText(t, table.RunCommand(1, "history", key).Stderr, "keeps no versions")
}

// changesOf returns each row that wrote as its directory, its changes, and whether it is a destroy.
func changesOf(rows []historyRow) string {
	var lines []string
	for _, r := range rows {
		if len(r.Versions) > 0 {
			lines = append(lines, fmt.Sprint(r.Dir, " +", r.Added, " -", r.Removed, " ~", r.Changed, " ", r.Destroy, r.ChangesUnknown))
		}
	}
	return strings.Join(lines, "\n")
}

func TestATreesTimelineSaysWhatEachClientChanged(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	repo := newRepository(b)
	terraform, tofu, unit := b.Client(tools.Terraform, "prod/app"), b.Client(tools.OpenTofu, "prod/db"), b.Client(tools.Terraform, "prod/unit")
	unit.WriteFile(b, "terragrunt.hcl", fmt.Sprintf("terraform_binary = %q", unit.Path()))
	for dir, c := range map[string]*clients.Client{"app": terraform, "db": tofu, "unit": unit} {
		testbed.Must(b, os.CopyFS(filepath.Join(repo.dir, dir), os.DirFS(c.Dir)))
		c.Dir = filepath.Join(repo.dir, dir)
	}
	terraform.Init(b)
	tofu.Init(b)
	terraform.Apply(b, "first-secret")
	tofu.Apply(b, "first-secret")
	terragrunt := exec.Command(tools.Path(b, tools.Terragrunt), "apply", "-auto-approve")
	terragrunt.Dir, terragrunt.Env = unit.Dir, unit.Environ()
	clients.WantExit(b, 0, clients.Run(b, terragrunt))
	terraform.WriteFile(b, "more.tf", `resource "terraform_data" "more" { for_each = toset(["a"]) }`)
	terraform.Apply(b, "second-secret")
	tofu.MustRun(b, "destroy", "-auto-approve")
	clients.WantExit(b, 0, clients.Run(b, tofu.Lockctl(b, "wrap", "--", tofu.Path(), "apply", "-destroy", "-auto-approve")))
	terraform.MustRun(b, "plan", "-destroy", "-out=saved")
	terraform.MustRun(b, "apply", "saved")
	b.pastHolds("prod/undeclared", 1)
	testbed.Must(b, b.PutObject("staging/app", stateBody("a", 1)))

	b.Env = append(b.Env, "PATH="+filepath.Dir(terragrunt.Path)+string(os.PathListSeparator)+os.Getenv("PATH"))
	shown := repo.run(0, "history", "-r", ".", "--since", "1d", "--changes", "--json")
	testbed.Equal(b, "the changes", changesOf(testbed.DecodeJSON[[]historyRow](b, shown.Stdout)),
		`app +[] -[terraform_data.more["a"] terraform_data.value] ~[] true
db +[] -[terraform_data.value] ~[] true
app +[terraform_data.more["a"]] -[] ~[terraform_data.value] false
unit +[terraform_data.value] -[] ~[] false
db +[terraform_data.value] -[] ~[] false
app +[terraform_data.value] -[] ~[] false`)
	table := b.RunCommand(0, "history", "prod/", "--limit", "0")
	testbed.WantText(b, table.Stdout, "STATE", "prod/undeclared", "prod/db", "prod/unit", "lockctl wrap tofu destroy")
	testbed.Equal(b, "the destroys, without --changes", strings.Count(table.Stdout, "OperationTypeApply (destroy)"), 2)
	for _, word := range []string{"secret", "staging"} {
		if strings.Contains(shown.Output+table.Output, word) {
			t.Errorf("%q is in:\n%s%s", word, shown.Output, table.Output)
		}
	}

	repo.stack("unresolved", `key = "k"`)
	testbed.WantText(b, repo.run(1, "history", "-r", ".").Output, "prod/db", "incomplete")
}

func TestATimelinesListingSkipsTheOlderVersionsOfABusyLockfile(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	b.pastHolds("busy", 60)
	b.pastHolds("quiet", 1)
	bucket, err := s3store.New(b.Servers.S3.S3Client(b), s3store.Options{Bucket: b.Bucket})
	testbed.Must(b, err)
	listed := map[string]int{}
	for page, err := range bucket.NewestVersionPages(b.Context(), "") {
		testbed.Must(b, err)
		for _, v := range page {
			listed[v.Key]++
		}
	}
	testbed.Equal(b, "the entries, of which the first page holds 100", fmt.Sprint(listed), "map[busy.tflock:100 quiet.tflock:2]")
}

func TestAnArchivedVersionIsNamedAndStopsNothingElse(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	old := b.putVersion(stateBody("a", 1))
	b.pastHolds(key, 1)
	b.ProxyS3().Add(faultproxy.Rule{
		Match: func(r faultproxy.Request) bool { return r.Method == http.MethodGet && r.Query.Has("versionId") },
		Times: faultproxy.Always, Do: faultproxy.Answer(faultproxy.Error(http.StatusForbidden, "InvalidObjectState")),
	})
	testbed.WantText(b, b.restore(1, "--version", old, "--yes").Stderr,
		"is archived", "aws s3api restore-object --bucket "+b.Bucket+" --key "+key+" --version-id "+old)
	testbed.WantText(b, b.RunCommand(0, "history", key, "--changes").Stdout, "the lock's record is archived", "not known: the version is archived")
	testbed.WantText(b, b.RunCommand(0, "history", key, pruneAll...).Stderr, "kept 2", "archived")
}

func TestAReasonThatCannotBeStoredLeavesTheUnlockStanding(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	b.lock(key)
	for _, reason := range []string{" ", strings.Repeat("x", 4097)} {
		b.RunCommand(2, "unlock", key, "--yes", "--reason", reason)
	}
	b.RunCommand(0, "unlock", key, "--dry-run", "--reason", "no")
	b.wantStatus(key, "held")

	proxy, putsNote := b.ProxyS3(), faultproxy.S3(http.MethodPut, ".note")
	proxy.Add(faultproxy.Rule{Match: putsNote, Do: faultproxy.Answer(faultproxy.Error(http.StatusForbidden, "AccessDenied"))})
	unlocked := b.RunCommand(0, "unlock", key, "--yes", "--reason", "why", "--backend-config", `lock_tags={a="b"}`, "--backend-config", "encrypt=true")
	testbed.WantText(b, unlocked.Stderr, "warning", "is unlocked, but", "s3:PutObject")
	sent := proxy.Log(putsNote)[0].Header
	testbed.Equal(b, "the note's tags and encryption", sent.Get("X-Amz-Tagging")+" "+sent.Get("X-Amz-Server-Side-Encryption"), "a=b AES256")
	b.RunCommand(0, "unlock", key, "--yes", "--reason", "already free")
	testbed.Equal(b, "the outcome", outcomesOf(b.history(key)), "released")
}

func TestANoteIsNeitherALockNorAStateNorAWorkspace(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Dual)
	keys := []string{key, "env:/ghost/" + key}
	for _, key := range keys {
		b.plant(key, clients.TerraformLock("old", "runner@build", 2*time.Hour))
	}
	b.RunCommand(0, "unlock", "", "--older-than", "1h", "--yes", "--reason", "an outage")
	for _, key := range keys {
		testbed.WantText(b, b.Object(key+".tflock.note"), "an outage")
		testbed.Equal(b, "the outcome", outcomesOf(b.history(key)), "broken")
	}

	testbed.Equal(b, "the locks", b.RunCommand(0, "list", "", "--json").Stdout, "[]\n")
	outputs := b.RunCommand(0, "show", key).Output + clients.Run(b, b.Command("migrate status", "")).Output
	for _, program := range []tools.Program{tools.Terraform, tools.OpenTofu} {
		c := b.Client(program, key)
		c.Init(b)
		outputs += c.MustRun(b, "workspace", "list").Stdout
		c.Apply(b, string(program))
	}
	for _, word := range []string{".note", "ghost", "ignored"} {
		if strings.Contains(outputs, word) {
			t.Errorf("%q is in:\n%s", word, outputs)
		}
	}
}

func TestAHolderThatReleasesDuringTheQuestionIsNotRecordedAsBroken(t *testing.T) {
	t.Parallel()
	for name, filters := range map[string][]string{"one": nil, "bulk": {"--older-than", "1h"}} {
		b := versionedSandbox(t, clients.Lockfile)
		b.plantLockfile(key, clients.TerraformLock("slow", "runner@build", 2*time.Hour))
		asking := onTerminal(t, b.Command("unlock", key, append(filters, "--reason", "it looks dead")...)).await("[y/N]")
		testbed.Must(b, b.deleteObject(key+".tflock"))
		screen := asking.finish("y\n", 0)
		testbed.Equal(b, "the outcome of "+name, outcomesOf(b.history(key)), "released")
		testbed.WantText(b, screen, "no note")
	}
}

func TestHistoryBlamesNoOneForWhatSuspendedVersioningForgot(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	b.lock(key, "--id", "first")
	b.setVersioning(types.BucketVersioningStatusSuspended)
	b.RunCommand(0, "unlock", key, "--id", "first")
	b.lock(key, "--id", "forgotten")
	testbed.Must(b, b.PutObject(key, stateBody("a", 1)))
	b.RunCommand(0, "unlock", key, "--id", "forgotten")

	rows := b.history(key)
	testbed.Equal(b, "the outcomes", outcomesOf(rows), "no_lockfile released")
	testbed.WantText(b, rows[1].Doubt, "versioning was suspended")
}

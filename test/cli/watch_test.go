package cli_test

import (
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

func TestListShowsWhatUnlockWouldRemoveAndLiveLeasesToo(t *testing.T) {
	t.Parallel()
	r := newRepository(newSandbox(t, clients.Dual))
	r.plant("team/old", lockAged("old", 9*time.Hour))
	r.plant("team/new", lockAged("new", 0))
	r.plantItem("elsewhere/old", "Info", lockAged("far", 9*time.Hour))
	r.hold("team/live", "--lease", "30s")
	testbed.Must(t, r.PutObject("team/sealed", "{}"))
	r.RunCommand(0, "migrate seal", "team/sealed", "--yes")
	same := func(flags string, want ...string) {
		t.Helper()
		r.wantRows(0, "list "+flags, want...)
		r.wantRows(0, "unlock --dry-run "+flags, want...)
	}
	table := " --table " + r.Table
	anyone := r.URL("team/") + table + " --who *"
	r.wantRows(0, "unlock --dry-run "+anyone, "team/new s3,dynamodb", "team/old s3,dynamodb")
	r.wantRows(0, "list "+anyone, "team/live s3,dynamodb", "team/new s3,dynamodb", "team/old s3,dynamodb")
	r.wantRows(3, "list --older-than 1ms --exit-code "+r.URL("team/live")+table, "team/live s3,dynamodb")
	same(r.URL("team/old")+" --who ci@*", "team/old s3")
	same(r.URL("") + table + " --expired")
	same(table+" --older-than 1h", "old dynamodb", "team/old dynamodb")

	// In a stack's directory, --table alone must not come to reach other stacks.
	r.stack(".", r.backendAt("team/old", clients.Dual))
	same(table+" --older-than 1h", "team/old s3,dynamodb")

	outside := newRepository(r.sandbox)
	testbed.WantText(t, outside.wantRows(0, "unlock --yes --who ci@far"+table, "old dynamodb").Stderr, "only the table's records")
	outside.wantRows(0, "list --older-than 1h"+table, "team/old dynamodb")
}

func TestListsExitCodeCountsLocksAndNoSeals(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	testbed.Must(t, b.PutObject(key, "{}"))
	b.RunCommand(0, "migrate seal", key, "--yes")
	testbed.WantText(t, b.RunCommand(0, "list", "", "--exit-code").Stdout, "sealed")
	b.plantLockfile(key, lockAged("1", time.Minute))
	b.RunCommand(0, "list", "")
	b.RunCommand(3, "list", "", "--exit-code")
	b.RunCommand(0, "list", "", "--exit-code", "--older-than", "1h")
	b.RunCommand(3, "list", "", "--exit-code", "--older-than", "30s")
}

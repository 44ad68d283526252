package migration_test

import (
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// listed returns what lockctl list shows, each as "KEY STATUS".
func (f *fleet) listed(args ...string) (lines []string) {
	f.Helper()
	for line := range strings.Lines(f.run(0, f.lockctl(append([]string{"list"}, args...)...)).Stdout) {
		lines = append(lines, strings.Join(strings.Fields(line)[:2], " "))
	}
	return lines[min(1, len(lines)):]
}

func TestAStateThatOldTerraformSpellsTwoWaysIsOneState(t *testing.T) {
	testbed.OnlyLong(t)
	const key, spelt = "net/terraform.tfstate", "./net/terraform.tfstate"
	s := &stack{fleet: newFleet(t)}
	old := clients.New(t, tools.OldTerraform, clients.Backend{Servers: s.Servers, Bucket: s.Bucket, Key: spelt, Table: s.Table, Mode: clients.Table})
	old.Init(t)
	old.Apply(t, "first")
	for _, target := range []string{"", "net/", key, spelt} {
		states := s.status(0, target, "--config", old.Dir)
		s.wantLines(verdicts(states), key+" matches seal")
		wantEqual(s.fleet, states[0].Spellings, []string{spelt})
	}
	s.wantLines(verdicts(decode[[]status](s.fleet, s.run(0, s.lockctl("migrate", "status", old.Dir, "--json")))), key+" matches seal")
	testbed.WantText(t, s.run(1, s.lockctl("migrate", "edit", "-r", old.Dir, "--yes")).Stderr, "would find no state", "no file was changed")

	s.orphan(spelt)
	s.wantLines(s.outcomes(0, "repair", "", "--yes", "--orphans"), key+" changed")
	wantEqual(s.fleet, []string{s.digest(spelt), s.digest(key)}, []string{sum(s.Object(key)), ""})

	applying := old.Hold(t, "never")
	s.wantLines(s.listed(s.URL("net/"), "--table", s.Table), spelt+" held")
	s.wantLines(s.outcomes(75, "seal", key, "--yes"), key+" locked")
	applying.Decline(t)

	s.wantLines(s.outcomes(0, "seal", key, "--yes"), key+" changed")
	testbed.WantText(t, s.refused(old), "Remove dynamodb_table")
	s.wantLines(verdicts(s.status(0, "", "--config", old.Dir)), key+" none sealed correct-key")
	s.wantLines(s.listed(s.URL(""), "--table", s.Table), key+" sealed")
	s.wantLines(s.listed(old.Dir, "--mode", "dual"), key+" sealed")

	s.wantLines(s.outcomes(0, "unseal", "", "--yes"), key+" changed")
	old.Apply(t, "second")
	s.wantLines(verdicts(s.status(0, "")), key+" matches check-config")
}

func TestASealStopsEverySpellingThatTheTableOrTheTreeKnows(t *testing.T) {
	f := newFleet(t)
	f.healthy("a/b.tfstate")
	testbed.Must(f, f.trySetDigest("a//b.tfstate", sum(bodyOf("a/b.tfstate"))))
	f.declare("plain", "a/b.tfstate", tableOnly)
	f.declare("dotted", "a/./b.tfstate", tableOnly)
	f.wantLines(verdicts(decode[[]status](f, f.onTree(3, "status", "--json"))), "a/b.tfstate matches split-locks use-dual")
	f.onTree(0, "seal", "--yes")
	for _, key := range []string{"a/b.tfstate", "a//b.tfstate", "a/./b.tfstate"} {
		wantEqual(f, []bool{f.sealed(key), f.digest(key) == ""}, []bool{true, true})
	}
	f.run(0, f.dropCommand("--dry-run"))
}

func TestAnObjectThatReallyHasADottedKeyIsAStateOfItsOwn(t *testing.T) {
	t.Parallel()
	f := fleetOn(t, &testbed.Servers{S3: testbed.NewFakeS3(t), DynamoDB: testbed.Shared(t).DynamoDB})
	f.healthy("a/./b.tfstate", "a/b.tfstate")
	f.wantLines(verdicts(f.status(0, "")), "a/./b.tfstate matches check-config", "a/b.tfstate matches check-config")
}

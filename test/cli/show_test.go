package cli_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

func TestALockIsShownBlocksOthersAndIsRemovedByItsID(t *testing.T) {
	inEveryMode(t, func(b *sandbox) {
		if free := b.show(key); free.Status != "free" || free.Stores == nil || len(free.Stores) > 0 || free.Bucket != b.Bucket {
			b.Errorf("a free lock shows as %+v", free)
		}
		id := b.lock(key, "--info", "maintenance")
		got := b.show(key)
		if got.Status != "held" || got.ID != id || got.Key != key || got.Info != "maintenance" || got.LeaseSeconds != 0 ||
			!strings.Contains(got.Who, "@") || got.Created.IsZero() || !slices.Equal(got.Stores, b.stores()) || got.Holders != nil {
			b.Errorf("the lock %q shows as %+v", id, got)
		}
		refused := b.RunCommand(75, "lock", key, "--wait", "500ms")
		testbed.WantText(b.T, refused.Stderr, id, got.Who, "lockctl lock", "age ", "maintenance", "waiting for the lock for up to 500ms: ")
		testbed.WantText(b.T, b.RunCommand(75, "unlock", key, "--id", "another").Stderr, id)

		testbed.WantText(b.T, b.RunCommand(0, "unlock", key, "--id", id).Stdout, id, "removed")
		b.wantStatus(key, "free")
		testbed.WantText(b.T, b.RunCommand(0, "unlock", key, "--id", id).Stderr, "already free")
	})
}

func TestTheCommandThatShowPrintsUnlocksAnyKeyAndID(t *testing.T) {
	inEveryMode(t, func(b *sandbox) {
		const odd = "env:/a b/it's $(touch x) %20?#.tfstate"
		b.plant(odd, clients.TerraformLock("-id with 'quotes'\t;", "ci@build-1", time.Hour))
		show := b.Command("show", odd)
		clients.WantExit(b.T, 0, b.runPrinted(clients.Run(b, show).Stdout, "To unlock:", show))
		b.wantStatus(odd, "free")
	})
}

func TestHalvesAndDamagedRecordsAreShownAsSuchAndCanBeRemoved(t *testing.T) {
	t.Parallel()
	whole := clients.TerraformLock("one", "ci@build-1", time.Hour)
	for name, c := range map[string]struct {
		lockfile, item *string
		status, words  string
	}{
		"lockfile half":  {&whole, nil, "held", "s3 only: half of a dual lock"},
		"table half":     {nil, &whole, "held", "dynamodb only: half of a dual lock"},
		"empty lockfile": {new(""), nil, "unreadable", "(empty)"},
		"cut-off JSON":   {new(whole[:20]), new(whole[:20]), "unreadable", whole[:20]},
		"half readable":  {new("{}"), &whole, "unreadable", "ci@build-1"},
		"two holders":    {&whole, new(clients.TerraformLock("two", "ci@build-2", 0)), "conflict", "ci@build-2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newSandbox(t, clients.Dual)
			if c.lockfile != nil {
				b.plantLockfile(key, *c.lockfile)
			}
			if c.item != nil {
				b.plantItem(b.Bucket+"/"+key, "Info", *c.item)
			}
			b.wantStatus(key, c.status)
			testbed.WantText(t, b.RunCommand(0, "show", key).Stdout, c.status, c.words)
			testbed.WantText(t, b.RunCommand(0, "list", "").Stdout, key, c.status)
			b.RunCommand(75, "lock", key)
			testbed.WantText(t, b.RunCommand(2, "unlock", key).Stderr, c.words, "--yes")
			b.wantStatus(key, c.status)
			if removed := decode[entry](t, b.RunCommand(0, "unlock", key, "--yes", "--json")); !removed.Removed || removed.Status != c.status {
				t.Errorf("unlock printed %+v", removed)
			}
			b.wantStatus(key, "free")
		})
	}
}

func TestTextFromALockCannotActOnTheTerminal(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	const who = "a\x1b[2J\r\n\u009b\u202e\x7fb"
	b.plant(key, clients.TerraformLock("id", who, 0))
	for _, r := range []clients.Result{
		b.RunCommand(0, "show", key), b.RunCommand(0, "show", key, "--json"), b.RunCommand(0, "list", ""), b.RunCommand(0, "list", "", "--json"),
		b.RunCommand(75, "lock", key), b.RunCommand(2, "unlock", key), b.RunCommand(0, "unlock", "", "--who", "a*", "--dry-run"),
	} {
		if strings.ContainsAny(r.Output, "\x1b\r\u009b\u202e\x7f") || !strings.Contains(r.Output, "[2J") {
			t.Errorf("not escaped: %q", r.Output)
		}
	}
	if got := b.show(key).Who; got != who {
		t.Errorf("JSON has %q, want %q", got, who)
	}
}

func TestPrintedCommandsHoldNoSecrets(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.lock(key)
	r := b.RunCommand(0, "show", key, "--backend-config", "access_key="+b.Servers.S3.AccessKey, "--backend-config", "secret_key="+b.Servers.S3.SecretKey)
	testbed.WantText(t, r.Stdout, "secret_key=REDACTED")
	if strings.Contains(r.Output, b.Servers.S3.SecretKey) {
		t.Errorf("the secret is in:\n%s", r.Output)
	}
}

func TestListMergesTheStoresAndSortsByKey(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	if r := b.RunCommand(0, "list", "", "--json"); r.Stdout != "[]\n" {
		t.Errorf("an empty list is %q", r.Stdout)
	}
	b.plant("team/b", clients.TerraformLock("both", "ci@build-1", 26*time.Hour))
	b.plantLockfile("team/c", clients.TerraformLock("file", "ci@build-2", 0))
	b.plantItem(b.Bucket+"/team/a", "Info", clients.TerraformLock("item", "ci@build-3", 0))
	b.plantItem(b.Bucket+"/team/d-md5", "Digest", "0123")
	b.plantItem("other/team/e", "Info", clients.TerraformLock("elsewhere", "ci@build-4", 0))
	b.plant("z", clients.TerraformLock("outside", "ci@build-5", 0))

	listed := decode[[]entry](t, b.RunCommand(0, "list", "team/", "--json"))
	if got, want := keysOf(listed), []string{"team/a", "team/b", "team/c"}; !slices.Equal(got, want) {
		t.Fatalf("listed %q, want %q", got, want)
	}
	if both := listed[1]; len(both.Stores) != 2 || both.AgeSeconds/3600 != 26 {
		t.Errorf("the dual lock is %+v", both)
	}
	testbed.WantText(t, b.RunCommand(0, "list", "team/").Stdout, "KEY", "1d02h", "ci@build-1", "s3,dynamodb")

	var all []string
	for _, e := range decode[[]entry](t, clients.WantExit(t, 0, clients.Run(t, b.Lockctl("list", "--table", b.Table, "--json")))) {
		all = append(all, e.Bucket+" "+e.Key)
	}
	if want := []string{b.Bucket + " team/a", b.Bucket + " team/b", b.Bucket + " z", "other team/e"}; !slices.Equal(all, want) {
		t.Errorf("the whole table has %q, want %q", all, want)
	}
}

func TestShowAndListNeverWrite(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	b.lock(key)
	s3, table := faultproxy.New(t, b.Servers.S3.Endpoint), faultproxy.New(t, b.Servers.DynamoDB.Endpoint)
	b.RunCommand(0, "show", key, "--endpoint", s3.URL, "--dynamodb-endpoint", table.URL)
	b.RunCommand(0, "list", "", "--endpoint", s3.URL, "--dynamodb-endpoint", table.URL)
	for _, proxy := range []*faultproxy.Proxy{s3, table} {
		if len(proxy.Log()) == 0 || len(proxy.Log(faultproxy.Writes)) > 0 {
			t.Errorf("the requests were %v", proxy.Log())
		}
	}
}

func TestAFailureIsNeverShownAsFreeAndNamesItsCause(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	denying := faultproxy.New(t, b.Servers.S3.Endpoint)
	denying.Add(faultproxy.Rule{Times: faultproxy.Always, Do: faultproxy.Answer(faultproxy.Error(http.StatusForbidden, "AccessDenied"))})
	for cause, args := range map[string][]string{
		"s3:GetObject":   {"show", b.URL(key), "--endpoint", denying.URL},
		"s3:ListBucket":  {"list", b.URL(""), "--endpoint", denying.URL},
		"s3:PutObject":   {"lock", b.URL(key), "--endpoint", denying.URL},
		"no such bucket": {"show", "s3://missing-bucket/k"},
		"no such table":  {"unlock", b.URL(key), "--table", "missing", "--yes"},
		"wrong region":   {"show", b.URL(key), "--region", "eu-west-1"},
		"cannot reach":   {"show", b.URL(key), "--endpoint", testbed.ClosedEndpoint()},
	} {
		r := clients.WantExit(t, 1, clients.Run(t, b.Lockctl(args...)))
		testbed.WantText(t, r.Stderr, cause)
		if r.Stdout != "" {
			t.Errorf("%v printed a result: %s", args, r.Stdout)
		}
	}
}

package operator_test

import (
	"flag"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/lock"
	"github.com/statelock/statelock/lock/locktest"
)

var poolRuns = flag.Int("pool-runs", 1, "how many times setup and doctor must each catch MinIO with two pools")

const directorySuffix = "--use1-az4--x-s3"

// A quirk is a profile, and what doctor says of it.
type quirk struct {
	profile func(store *testbed.Server) faultproxy.Profile
	named   string
	// suffix ends the names of buckets.
	suffix string
}

func fixed(profile faultproxy.Profile) func(*testbed.Server) faultproxy.Profile {
	return func(*testbed.Server) faultproxy.Profile { return profile }
}

var directoryBucket = quirk{
	profile: func(store *testbed.Server) faultproxy.Profile {
		return faultproxy.DirectoryBucket(store.Credentials(), testbed.Region)
	},
	named: "directory bucket", suffix: directorySuffix,
}

var quirks = map[string]quirk{
	"bare ETags":           {profile: fixed(faultproxy.BareETags(http.MethodPut)), named: "refuses a quoted If-Match on a write"},
	"refused deletes":      {profile: fixed(faultproxy.RefusedDeletes()), named: "refuses a delete whose ETag is right"},
	"one integrity header": {profile: fixed(faultproxy.OneIntegrityHeader()), named: "only Content-MD5 is sent"},
	"new bucket":           {profile: fixed(faultproxy.NewBucket("http://127.0.0.1:1/")), named: "temporary redirect"},
	"directory bucket":     directoryBucket,
}

// sandboxWith has a fresh bucket behind a proxy with the quirk.
func sandboxWith(t *testing.T, q quirk) *sandbox {
	t.Helper()
	b := emptySandbox(t, testbed.Shared(t), clients.Lockfile)
	b.Bucket += q.suffix
	b.ProxyS3().Imitate(q.profile(b.Servers.S3))
	testbed.Must(b, b.Route.S3.CreateBucket(t.Context(), b.Bucket))
	return b
}

func (b *sandbox) open() *backend.Backend {
	b.Helper()
	opened, err := backend.Open(b.Context(), backend.Config{
		Bucket: b.Bucket, Key: key, AccessKey: b.Route.S3.AccessKey, SecretKey: b.Route.S3.SecretKey,
		Endpoints: backend.Endpoints{S3: b.Route.S3.Endpoint},
	})
	testbed.Must(b, err)
	b.Cleanup(opened.Close)
	return opened
}

// wantStatesToWork creates, overwrites, lists and deletes states.
func (b *sandbox) wantStatesToWork() {
	b.Helper()
	ctx, opened := b.Context(), b.open()
	for _, workspace := range []string{"blue", "doomed", "green"} {
		s, err := opened.Lock(ctx, workspace, lock.Request{})
		testbed.Must(b, err)
		_, err = s.Read(ctx)
		testbed.Must(b, err)
		testbed.Must(b, s.Write(ctx, []byte("first")))
		testbed.Must(b, s.Write(ctx, []byte("second")))
		if workspace == "doomed" {
			testbed.Must(b, s.Delete(ctx))
		}
		testbed.Must(b, s.Unlock(ctx))
	}
	data, err := opened.Read(ctx, "green")
	testbed.Must(b, err)
	names, err := opened.Workspaces(ctx)
	testbed.Must(b, err)
	if string(data) != "second" || !slices.Equal(names, []string{"default", "blue", "green"}) {
		b.Errorf("the state is %q, and the workspaces are %q", data, names)
	}
}

func TestStoresWithQuirksWorkWithNoFlagAndDoctorNamesThem(t *testing.T) {
	t.Parallel()
	for name, q := range quirks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sandboxWith(t, q).wantStatesToWork()
			if name != "bare ETags" && !testbed.Long {
				return
			}
			b := sandboxWith(t, q)
			r := b.doctor(0, key)
			testbed.WantText(b, r.check("s3.habits").Detail, q.named)
			b.wantChecks(r, "ok", "s3.race", "s3.swap", "lock")
			b.wantPromises(r, "holds limited limited holds holds holds")
			if len(r.Leftovers) > 0 {
				t.Errorf("left behind: %q", r.Leftovers)
			}
			if testbed.Long {
				sandboxWith(t, q).setup()
				locktest.Run(t, func(t *testing.T) lock.Locker { return sandboxWith(t, q).open().Locker() })
			}
		})
	}
}

func TestSetupWaitsUntilANewlyVersionedBucketShowsItsObjects(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	// Setup reads a new lockfile and the outcomes of 21 races. With the skip, the first 404
	// comes two reads later, in the trial lock.
	for name, skip := range map[string]int{"from the start": 0, "now and then": 1 + 21 + 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := emptySandbox(t, testbed.Shared(t), clients.Lockfile)
			profile := faultproxy.NewlyVersioned(3)
			profile[0].Skip = skip
			b.ProxyS3().Imitate(profile)
			r := b.setup()
			if r.BucketStatus != "created" || !slices.Equal(r.WaitedFor, []string{"object_not_found"}) {
				t.Errorf("got %+v", r)
			}
			testbed.WantText(b, strings.Join(r.Warnings, "\n"), "15 minutes")
			b.wantEmpty()
			if skip > 0 || !testbed.Long {
				return
			}
			b.wantStatesToWork()
			locktest.Run(t, func(t *testing.T) lock.Locker {
				fresh := *b
				fresh.T, fresh.TB, fresh.Bucket = t, t, b.Servers.Bucket(t, testbed.Versioned)
				return fresh.open().Locker()
			})
		})
	}
}

func TestAnOldBucketThatHidesNewObjectsFailsSetupAndDoctor(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.ProxyS3().Imitate(faultproxy.NewlyVersioned(faultproxy.Always))
	testbed.WantText(b, b.RunCommand(1, "setup", key).Stderr, "reads as missing")
	testbed.WantText(b, b.doctor(3, key).check("s3.get").Advice, "15 minutes after versioning")
}

func TestSetupNamesWhatKeepsItFromADirectoryBucket(t *testing.T) {
	t.Parallel()
	for cause, answer := range map[string]faultproxy.Reply{
		"create it yourself":      faultproxy.Error(http.StatusNotFound, "NoSuchBucket"),
		"s3express:CreateSession": faultproxy.Error(http.StatusForbidden, "AccessDenied"),
	} {
		b := emptySandbox(t, testbed.Shared(t), clients.Lockfile)
		b.Bucket += directorySuffix
		b.ProxyS3().Add(always(hasQuery("session"), faultproxy.Answer(answer)))
		message := b.RunCommand(1, "setup", key).Stderr
		if testbed.WantText(b, message, cause); strings.Contains(message, "operation error") {
			t.Errorf("the SDK speaks in: %s", message)
		}
	}
}

func TestDoctorFailsATrustedStoreThatRefusesTrueDeletes(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.ProxyS3().Imitate(faultproxy.RefusedDeletes())
	r := b.doctor(3, key, "--backend-config", "trust_store=true")
	testbed.WantText(b, r.check("s3.trust").Detail, "s3.conditional_delete")
	b.wantEmpty()
}

// MinIO takes the alias for a bucket's name.
func TestAMultiRegionAccessPointIsAWarningWithATableAndFailsWithout(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	b := emptySandbox(t, testbed.Shared(t), clients.Dual)
	b.Bucket += ".mrap"
	testbed.WantText(b, strings.Join(b.setup().Warnings, "\n"), "Multi-Region Access Point")
	b.wantChecks(b.doctor(0, key), "warning", "s3.access_point")

	b.Mode = clients.Lockfile
	testbed.WantText(b, b.RunCommand(1, "setup", key).Stderr, "Multi-Region Access Point")
	r := b.doctor(3, key)
	b.wantChecks(r, "failed", "s3.access_point")
	b.wantPromises(r, "broken limited limited holds broken holds")
}

func TestSetupAndDoctorCatchMinIOWithTwoPools(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	store := testbed.NewMinIO(t, testbed.MinIOOptions{TwoPools: true})
	caught := map[string]int{}
	for range *poolRuns {
		b := emptySandbox(t, &testbed.Servers{DynamoDB: testbed.Shared(t).DynamoDB, S3: store}, clients.Lockfile)
		for _, c := range []struct {
			command string
			code    int
		}{{"setup", 1}, {"doctor", 3}} {
			r := clients.Run(b, b.Command(c.command, key))
			if output := r.Stdout + r.Stderr; r.ExitCode == c.code && strings.Contains(output, "several server pools") {
				caught[c.command]++
				testbed.WantText(b, output, "DynamoDB table alone")
			} else {
				t.Errorf("%s missed it: %v", c.command, r)
			}
		}
		b.wantEmpty()
	}
	t.Logf("of %d runs, setup caught %d and doctor %d", *poolRuns, caught["setup"], caught["doctor"])
}

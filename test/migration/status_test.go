package migration_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

func TestStatusJoinsBucketTableAndConfigurationAndNeverWrites(t *testing.T) {
	f := newFleet(t)
	f.healthy("a.tfstate", "b.tfstate", "env:/blue/b.tfstate", "c.tfstate", "d.tfstate", "e.tfstate", "f.tfstate", "g.tfstate", "no-ending")
	f.put("h.tfstate", bodyOf("h"))
	f.put("notes.txt", "no state")
	f.declare("a", "a.tfstate", tableOnly)
	f.declare("b", "b.tfstate", dual)
	f.declare("c", "c.tfstate", lockfileOnly)
	f.declareReader("a", "c.tfstate", tableOnly)
	f.declare("d", "d.tfstate", lockfileOnly)
	f.declare("e", "e.tfstate", `dynamodb_table = "another"`)
	f.declare("f", "f.tfstate", "")
	f.declare("new", "new.tfstate", dual)
	f.migrate(0, "seal", "c.tfstate", "--yes")
	f.migrate(0, "seal", "d.tfstate", "--yes")
	f.lockInBucket("g.tfstate", "g-lock")
	f.resetLogs()

	states := f.status(0, "", "--config", ".")
	f.wantLines(verdicts(states),
		"a.tfstate matches add-lockfile",
		"b.tfstate matches seal",
		"c.tfstate none sealed remove-table",
		"d.tfstate none sealed drop-table",
		"e.tfstate matches other-table",
		"env:/blue/b.tfstate matches seal",
		"f.tfstate matches add-lockfile",
		"g.tfstate matches locked wait",
		"h.tfstate none check-config",
		"new.tfstate none seal",
		"no-ending matches check-config")
	wantEqual(f, states[2].Declarations, []declaration{{"remote_state", "a/read.tf", 1, "dynamodb", f.Table}, {"backend", "c/backend.tf", 2, "s3", ""}})
	wantEqual(f, []bool{states[0].Exists, states[9].Exists, states[0].Bucket == f.Bucket}, []bool{true, false, true})
	testbed.WantText(f, string(states[7].Lock), "g-lock", "alice@build-1")

	shown := f.migrate(0, "status", "", "--config", ".")
	t.Log(shown.Output)
	testbed.WantText(f, shown.Output, "add-lockfile (a/backend.tf:2)", "remove-table (a/read.tf:1)", "held (alice@build-1)", "seal (3 states)", "ignored 1 object")
	if totals := "Total: 11 states, 2 sealed, 1 locked, 0 with a hazard. Digests: 7 matching, 0 stale, 0 orphan, 4 none.\n"; !strings.HasSuffix(shown.Stdout, totals) {
		t.Errorf("want it to end with %q, got %v", totals, shown)
	}
	f.wantNoWrites()
	f.wantLines(f.downloads())
}

func TestStatusExits3OnEachHazard(t *testing.T) {
	f := newFleet(t)
	f.stale("stale.tfstate")
	f.orphan("orphan.tfstate")
	f.orphan("emptied.tfstate")
	f.put("emptied.tfstate", "")
	f.stale("moved.tfstate")
	f.declare("moved", "moved.tfstate", lockfileOnly)
	f.healthy("split.tfstate", "tables.tfstate", "mixed.tfstate")
	f.declare("here", "split.tfstate", tableOnly)
	f.declare("there", "split.tfstate", lockfileOnly)
	f.declare("one", "tables.tfstate", tableOnly)
	f.declare("other", "tables.tfstate", `dynamodb_table = "another"`)
	f.declare("old", "mixed.tfstate", tableOnly)
	f.declare("new", "mixed.tfstate", dual)

	for key, want := range map[string]string{
		"stale.tfstate":   "stale stale-digest repair",
		"orphan.tfstate":  "orphan orphan-digest repair-orphans",
		"emptied.tfstate": "orphan orphan-digest repair-orphans",
		"moved.tfstate":   "stale stale-digest unsealed seal",
		"split.tfstate":   "matches split-locks unsealed use-dual",
		"tables.tfstate":  "matches split-locks use-dual",
	} {
		f.wantLines(verdicts(f.status(3, key, "--config", ".")), key+" "+want)
	}
	f.wantLines(verdicts(f.status(0, "mixed.tfstate", "--config", ".")), "mixed.tfstate matches add-lockfile")
	shown := f.migrate(3, "status", "", "--config", ".")
	t.Log(shown.Output)
	testbed.WantText(f, shown.Output, "6 with a hazard", "use-dual (here/backend.tf:2, there/backend.tf:2)")
	f.wantNoWrites()
}

func TestAWriteInProgressIsNoHazard(t *testing.T) {
	t.Parallel()
	const key = "a.tfstate"
	t.Run("under a lock", func(t *testing.T) {
		f := newFleet(t)
		f.stale(key)
		f.lockInTable(key, "writer")
		f.wantLines(verdicts(f.status(0, "")), key+" stale locked wait")
		f.unlock(key)
		f.wantLines(verdicts(f.status(3, "")), key+" stale stale-digest repair")
	})
	t.Run("made between the scan and the listing", func(t *testing.T) {
		f := newFleet(t)
		f.healthy(key)
		f.s3Proxy.Add(faultproxy.Rule{Before: func(faultproxy.Request) {
			if f.PutObject(key, "newer") != nil || f.trySetDigest(key, sum("newer")) != nil {
				t.Error("could not write")
			}
		}})
		f.wantLines(verdicts(f.status(0, "")), key+" matches check-config")
	})
	t.Run("made while the locks are read", func(t *testing.T) {
		f := newFleet(t)
		f.stale(key)
		f.s3Proxy.Add(faultproxy.Rule{Match: faultproxy.S3(http.MethodGet, ".tflock"), Before: func(faultproxy.Request) {
			if f.PutObject(key, "newer") != nil || f.trySetDigest(key, sum("newer")) != nil {
				t.Error("could not write")
			}
		}})
		f.wantLines(verdicts(f.status(0, "")), key+" matches check-config")
	})
}

func TestStatusDownloadsOnlyWhereTheETagCannotSettleTheDigest(t *testing.T) {
	f := newFleet(t)
	f.healthy("plain.tfstate", "kms.tfstate", "parts.tfstate")
	f.stale("plain-stale.tfstate")
	f.put("kms.tfstate", bodyOf("kms.tfstate"), underKMS)
	f.stale("kms-stale.tfstate", underKMS)
	f.put("kms-no-digest.tfstate", bodyOf(""), underKMS)

	key := new("parts.tfstate")
	upload, err := f.Servers.S3.S3Client(f).CreateMultipartUpload(t.Context(), &s3.CreateMultipartUploadInput{Bucket: &f.Bucket, Key: key})
	testbed.Must(f, err)
	part, err := f.Servers.S3.S3Client(f).UploadPart(t.Context(), &s3.UploadPartInput{
		Bucket: &f.Bucket, Key: key, UploadId: upload.UploadId, PartNumber: new(int32(1)), Body: strings.NewReader(bodyOf(*key)),
	})
	testbed.Must(f, err)
	_, err = f.Servers.S3.S3Client(f).CompleteMultipartUpload(t.Context(), &s3.CompleteMultipartUploadInput{
		Bucket: &f.Bucket, Key: key, UploadId: upload.UploadId,
		MultipartUpload: &types.CompletedMultipartUpload{Parts: []types.CompletedPart{{ETag: part.ETag, PartNumber: new(int32(1))}}},
	})
	testbed.Must(f, err)

	f.wantLines(verdicts(f.status(3, "")),
		"kms-no-digest.tfstate none check-config",
		"kms-stale.tfstate stale stale-digest repair",
		"kms.tfstate matches check-config",
		"parts.tfstate matches check-config",
		"plain-stale.tfstate stale stale-digest repair",
		"plain.tfstate matches check-config")
	f.wantLines(f.downloads(), "kms-stale.tfstate", "kms.tfstate", "parts.tfstate")
}

func TestStatusOfAHealthyFleetCostsOneScanAndOneListing(t *testing.T) {
	f := newFleet(t)
	f.healthy(numbered(40)...)
	wantEqual(f, len(f.status(0, "")), 40)
	wantEqual(f, []int{len(f.s3Proxy.Log()), len(f.tableProxy.Log())}, []int{1, 1})
}

func TestStatusFailsOnWhatItCannotRead(t *testing.T) {
	f := newFleet(t)
	f.healthy("a.tfstate")
	f.stale("b.tfstate")
	f.s3Proxy.Add(faultproxy.Rule{
		Match: faultproxy.S3("", "b.tfstate"), Times: faultproxy.Always, Do: faultproxy.Answer(faultproxy.Error(http.StatusForbidden, "AccessDenied")),
	})
	states := f.status(1, "")
	f.wantLines(verdicts(states), "a.tfstate matches check-config", "b.tfstate unknown check-access")
	testbed.WantText(f, states[1].Error, "s3:GetObject")
}

func TestAGatewaysNotFoundMakesNoOrphan(t *testing.T) {
	f := newFleet(t)
	f.stale("a.tfstate")
	f.s3Proxy.Add(faultproxy.Rule{
		Match: faultproxy.S3("HEAD", "a.tfstate"), Times: faultproxy.Always,
		Do: faultproxy.Answer(faultproxy.Reply{Status: http.StatusNotFound, Header: http.Header{"Content-Type": {"text/plain"}}}),
	})
	f.wantLines(verdicts(f.status(3, "")), "a.tfstate stale stale-digest repair")
}

func TestAMisnamedTableOrBucketFailsEveryCommand(t *testing.T) {
	f := newFleet(t)
	f.healthy("a.tfstate")
	for verb, flag := range map[string]string{"status": "--json", "repair": "--yes", "seal": "--yes", "unseal": "--yes"} {
		for _, key := range []string{"", "a.tfstate"} {
			testbed.WantText(f, f.run(1, f.lockctl("migrate", verb, f.URL(key), flag, "--table", "misspelt")).Stderr, "table misspelt was not found")
			testbed.WantText(f, f.run(1, f.lockctl("migrate", verb, "s3://misspelt/"+key, "--table", f.Table, flag)).Stderr, "misspelt")
		}
		testbed.WantText(f, f.run(2, f.lockctl("migrate", verb, f.URL(""), flag)).Stderr, "--table")
	}
	testbed.WantText(f, f.run(1, f.lockctl("migrate", "drop-table", "--yes", "--table", "misspelt")).Stderr, "table misspelt was not found")
	testbed.WantText(f, f.migrate(1, "seal", "team", "--yes").Stderr, "no state at", `end the target with "/"`)
	f.migrate(2, "seal", "", "--yes", "--config", "nowhere")
	f.wantNoWrites()
}

func TestStatusWarnsOfWhatItLeavesOut(t *testing.T) {
	f := newFleet(t)
	f.put("a.tfstate", bodyOf("a"))
	f.write("partial/main.tf", "terraform {\nbackend \"s3\" {}\n}\n")
	f.write("far/main.tf", "terraform {\nbackend \"s3\" {\nbucket = \"elsewhere\"\nkey = \"a.tfstate\"\n}\n}\n")
	testbed.WantText(f, f.migrate(1, "status", "", "--config", ".").Stderr,
		"partial/main.tf:2", "the result is incomplete", "elsewhere", "is it the table that their clients use?")
	wantEqual(f, f.migrate(0, "status", "nothing/", "--json").Stdout, "[]\n")
}

func TestAnAdvisedCommandChangesOnlyTheStatesThatAreReady(t *testing.T) {
	f := newFleet(t)
	const odd = "it's $(odd) \x1b[2J+é.tfstate"
	f.stale(odd)
	f.orphan("gone.tfstate")
	f.healthy("ready.tfstate", "early.tfstate")
	f.declare("ready", "ready.tfstate", dual)
	f.declare("early", "early.tfstate", tableOnly)

	shown := f.migrate(3, "status", "", "--config", ".")
	if strings.Contains(shown.Output, "\x1b") {
		t.Errorf("a key reached the terminal raw: %q", shown.Output)
	}
	commands := regexp.MustCompile(`(?m)^ +lockctl .*`).FindAllString(shown.Stdout, -1)
	wantEqual(f, len(commands), 3)
	f.shell(commands[1] + " --yes")
	wantEqual(f, []string{f.digest("gone.tfstate"), f.digest(odd)}, []string{"", sum("an earlier state")})
	f.shell(commands[0] + " --yes")
	f.shell(commands[2] + " --yes")
	f.wantLines(verdicts(f.status(0, "", "--config", ".")),
		"early.tfstate matches add-lockfile", odd+" matches check-config", "ready.tfstate none sealed remove-table")
}

func TestADirectoryStandsForAllItsWorkspacesWhicheverIsSelected(t *testing.T) {
	f := newFleet(t)
	f.healthy("a.tfstate", "env:/blue/a.tfstate", "env:/green/a.tfstate", "env:/blue/b.tfstate", "a.tfstate.old")
	f.declare("a", "a.tfstate", dual)
	f.write("a/.terraform/environment", "blue")

	f.run(0, f.lockctl("migrate", "seal", "a", "--workspace", "green", "--yes"))
	f.wantLines(verdicts(decode[[]status](f, f.run(0, f.lockctl("migrate", "status", "a", "--json")))),
		"a.tfstate matches seal", "env:/blue/a.tfstate matches seal", "env:/green/a.tfstate none sealed not-yet")
	shown := f.run(0, f.lockctl("migrate", "status", "a"))
	f.shell(regexp.MustCompile(`lockctl migrate seal.*`).FindString(shown.Stdout) + " --yes")
	wantEqual(f, []bool{f.sealed("a.tfstate"), f.sealed("env:/blue/a.tfstate"), f.sealed("env:/blue/b.tfstate"), f.sealed("a.tfstate.old")},
		[]bool{true, true, false, false})

	f.declare("a", "a.tfstate", lockfileOnly)
	f.wantLines(verdicts(decode[[]status](f, f.run(0, f.lockctl("migrate", "status", "a", "--table", f.Table, "--workspace", "default", "--json")))),
		"a.tfstate none sealed drop-table")
}

func TestStatesUnderACustomersKeyNeedThatKey(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	f := fleetOn(t, &testbed.Servers{S3: testbed.NewMinIO(t, testbed.MinIOOptions{TLS: true}), DynamoDB: testbed.Shared(t).DynamoDB})
	const secret, secretMD5 = "MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE=", "KYvwGXoFFJ42a2u2GDWhwQ=="
	f.stale("a.tfstate", func(in *s3.PutObjectInput) {
		in.SSECustomerAlgorithm, in.SSECustomerKey, in.SSECustomerKeyMD5 = new("AES256"), new(secret), new(secretMD5)
	})
	f.Env = append(f.Env, "AWS_CA_BUNDLE="+f.Servers.S3.CAFile)
	f.wantLines(verdicts(f.status(1, "")), "a.tfstate unknown check-access")
	f.wantLines(f.outcomes(1, "repair", "", "--yes", "--orphans"), "a.tfstate failed")

	withKey := []string{"--backend-config", "encrypt=true", "--backend-config", "sse_customer_key=" + secret}
	if shown := f.migrate(3, "status", "", withKey...); strings.Contains(shown.Output, secret) {
		t.Errorf("the key was printed: %v", shown)
	}
	for _, verb := range []string{"repair", "seal", "unseal"} {
		f.wantLines(f.outcomes(0, verb, "", append(withKey, "--yes")...), "a.tfstate changed")
	}
	wantEqual(f, f.digest("a.tfstate"), sum(bodyOf("a.tfstate")))
}

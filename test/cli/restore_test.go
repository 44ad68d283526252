//go:build unix

package cli_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
	"github.com/statelock/statelock/lock"
)

// newestVersion returns the ID that history shows for the state's current version or marker.
func (b *sandbox) newestVersion() string {
	b.Helper()
	for _, r := range b.history(key) {
		if len(r.Versions) > 0 {
			return r.Versions[0].ID
		}
	}
	b.Fatal("the history has no version")
	return ""
}

func (b *sandbox) putVersion(body string) (id string) {
	b.Helper()
	testbed.Must(b, b.PutObject(key, body))
	return b.newestVersion()
}

// restore runs lockctl restore on the state's s3:// address, with the flag that names its locks.
func (b *sandbox) restore(code int, args ...string) clients.Result {
	b.Helper()
	if b.Mode == clients.Lockfile {
		args = append(args, "--mode", "s3")
	}
	return b.RunCommand(code, "restore", key, args...)
}

func stateBody(lineage string, serial int) string {
	return fmt.Sprintf(`{"version": 4, "serial": %d, "lineage": %q, "resources": []}`, serial, lineage)
}

func TestTerraformPlansAtOnceOnARestoredState(t *testing.T) {
	t.Parallel()
	clients.InModes(t, clients.Modes, func(t *testing.T, mode clients.Mode) {
		if mode != clients.Dual {
			testbed.OnlyLong(t)
		}
		b := versionedSandbox(t, mode)
		c := b.Client(tools.Terraform, key)
		c.Init(b)
		c.Apply(b, "first-secret")
		first := b.newestVersion()
		c.MustRun(b, "plan", "-var=value=saved", "-out=saved")
		c.WriteFile(b, "more.tf", `resource "terraform_data" "more" { count = 1 }`)
		c.Apply(b, "second-secret")

		restore := c.Lockctl(b, "restore", "--version", first, "--yes")
		shown := clients.WantExit(b, 0, clients.Run(b, restore))
		testbed.WantText(b, shown.Stdout, "- terraform_data.more[0]", "~ terraform_data.value")
		if strings.Contains(shown.Output, "secret") {
			t.Errorf("a value is shown:\n%s", shown.Output)
		}
		testbed.Equal(b, "the value", c.Value(b), "first-secret")
		testbed.Equal(b, "there is a digest", b.Attribute(key+"-md5", "Digest") != "", mode != clients.Lockfile)
		testbed.WantText(b, clients.WantExit(b, 1, c.Run(b, "apply", "saved")).Output, "Saved plan is stale")

		undo := strings.TrimSuffix(shown.Stdout, "\n") + " --yes"
		testbed.WantText(b, clients.WantExit(b, 0, b.runPrinted(undo, "To undo: ", restore)).Stdout, "+ terraform_data.more[0]")
		c.MustRun(b, "plan", "-detailed-exitcode", "-var=value=second-secret")

		// With a table, the digest of the deleted state stays behind.
		second := b.newestVersion()
		testbed.Must(b, b.deleteObject(key))
		testbed.WantText(b, b.restore(1, "--version", b.newestVersion(), "--yes").Stderr, "marker of a deletion")
		b.restore(0, "--version", second, "--yes")
		c.MustRun(b, "plan", "-detailed-exitcode", "-var=value=second-secret")
	})
}

func TestRestoreRefusesWhatIsNotThisStatesPast(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	junk, foreign := b.putVersion(`{"password": "hunter2"}`), b.putVersion(stateBody("other", 7))
	own := b.putVersion(stateBody("own", 2))
	for version, complaint := range map[string]string{junk: "not a state", foreign: "--force", "nothing": "no such version", "null": "no such version"} {
		testbed.WantText(b, b.restore(1, "--version", version, "--yes").Stderr, complaint)
	}
	b.restore(2, "--yes")
	b.restore(2, "--version", own)
	id := b.lock(key)
	b.restore(75, "--version", own, "--yes")
	testbed.WantText(b, b.restore(0, "--version", own+"\n", "--dry-run").Stdout, "serial 3")
	b.RunCommand(0, "unlock", key, "--id", id)
	testbed.Equal(b, "the current version", b.newestVersion(), own)

	forced := b.restore(0, "--version", foreign, "--yes", "--force", "--json")
	testbed.WantText(b, forced.Stdout, `"version_serial": 7`, `"current_serial": 2`, `"new_serial": 8`, `"added": []`, `"restored": true`,
		`"undo": "lockctl restore `+b.URL(key)+" --version "+own+` --force --mode s3"`)
	testbed.Equal(b, "the state", b.Object(key), stateBody("other", 8))
	testbed.Equal(b, "the writer", b.history(key)[0].Operation, "lockctl restore")
}

func TestRestoreAsksUnderTheLockAndReplacesOnlyWhatItShowed(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Dual)
	old := b.putVersion(stateBody("a", 1))
	b.putVersion(stateBody("a", 2))
	ask := func() *terminal {
		asking := onTerminal(t, b.Command("restore", key, "--version", old)).await("Stored as:").await("[y/N]")
		b.wantStatus(key, "held")
		return asking
	}
	ask().finish("n\n", 2)

	asking := ask()
	b.putVersion(stateBody("a", 3))
	testbed.WantText(b, asking.finish("y\n", 1), "someone else changed")

	asking = ask()
	b.RunCommand(0, "unlock", key, "--yes")
	asking.finish("y\n", 76)
	testbed.Equal(b, "the state", b.Object(key), stateBody("a", 3))

	testbed.WantText(b, ask().finish("y\n", 0), "To undo: lockctl restore")
	testbed.Equal(b, "the state", b.Object(key), stateBody("a", 4))
	b.wantStatus(key, "free")
}

func TestAnEncryptedStateIsRestoredAsItIs(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	b := versionedSandbox(t, clients.Dual)
	c := b.Client(tools.OpenTofu, key)
	c.WriteFile(b, "encryption.tf", `terraform {
  encryption {
    key_provider "pbkdf2" "k" {
      passphrase = "sixteen characters or more"
      iterations = 200000
    }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    state { method = method.aes_gcm.m }
  }
}`)
	c.Init(b)
	c.Apply(b, "one")
	version, body := b.newestVersion(), b.Object(key)
	c.Apply(b, "two")
	testbed.WantText(b, b.restore(0, "--version", version, "--yes").Stderr, "warning", "encrypted", "serial is not raised")
	testbed.Equal(b, "the state", b.Object(key), body)
	testbed.Equal(b, "the value", c.Value(b), "one")
}

func TestARestoreThatLeavesOutTheBackendsTableSaysHowToMendTheDigest(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	b := versionedSandbox(t, clients.Dual)
	c := b.Client(tools.Terraform, key)
	c.Init(b)
	c.Apply(b, "one")
	first := b.newestVersion()
	c.Apply(b, "two")
	restore := c.Lockctl(b, "restore", "--version", first, "--yes", "--mode", "s3")
	shown := clients.WantExit(b, 0, clients.Run(b, restore))
	clients.WantExit(b, 0, b.runPrinted(strings.ReplaceAll(shown.Stderr, "\n", " --yes\n"), "until you run: ", restore))
	testbed.Equal(b, "the value", c.Value(b), "one")
}

func TestTheUndoCommandWorksForAKeyThatAShellWouldSplit(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Dual)
	const odd = "it's a $HOME;/é+%41*.tfstate"
	testbed.Must(b, b.PutObject(odd, stateBody("a", 1)))
	testbed.Must(b, b.PutObject(odd, `{"version":4,"serial":2,"lineage":"a","resources":[{"type":"t","name":"\u001b[2J","instances":[{}]}]}`))
	restore := b.Command("restore", odd, "--version", b.history(odd)[1].Versions[0].ID, "--yes")
	shown := clients.WantExit(b, 0, clients.Run(b, restore))
	testbed.WantText(b, shown.Stdout, `- t.\x1b[2J`)
	clients.WantExit(b, 0, b.runPrinted(strings.TrimSuffix(shown.Stdout, "\n")+" --yes", "To undo: ", restore))
	testbed.WantText(b, b.Object(odd), `"serial":4`, `"type":"t"`)
}

func TestPlainTextOverAnEncryptedStateNeedsForce(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	const encrypted = `{"serial": 2, "lineage": "a", "encrypted_data": "AAAA"}`
	plain, sealed := b.putVersion(stateBody("a", 1)), b.putVersion(encrypted)
	testbed.WantText(b, b.restore(1, "--version", plain, "--yes").Stderr, "plain text", "--force")
	testbed.Equal(b, "the state", b.Object(key), encrypted)
	testbed.WantText(b, b.restore(0, "--version", plain, "--yes", "--force").Stderr, "stored in plain text")
	testbed.WantText(b, b.restore(0, "--version", sealed, "--yes").Stdout, " --force")
}

func TestRestoreOfAnAddressMustBeToldWhichLocksToTake(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	old := b.putVersion(`{"version": 4, "serial": 1, "lineage": "a", "outputs": {"gone": {"value": 1, "type": "number"}}}`)
	b.putVersion(stateBody("a", 2))
	testbed.WantText(b, b.RunCommand(0, "history", key).Stderr, "lockctl restore", "--table", "--mode s3")
	testbed.WantText(b, b.RunCommand(2, "restore", key, "--version", old, "--yes").Stderr, "--table", "--mode s3")
	testbed.WantText(b, b.RunCommand(0, "restore", key, "--version", old, "--dry-run").Stderr, "warning", "--table")
	testbed.Equal(b, "the state", b.Object(key), stateBody("a", 2))
	b.RunCommand(0, "restore", key, "--version", old, "--yes", "--backend-config", "use_lockfile=true")
}

// putProtected stores a state under the test bed's KMS key, with one tag.
func (b *sandbox) putProtected(serial int, tag string) (id string) {
	b.Helper()
	testbed.Must(b, b.PutObject(key, stateBody("a", serial), func(in *s3.PutObjectInput) {
		in.ServerSideEncryption, in.SSEKMSKeyId, in.Tagging = types.ServerSideEncryptionAwsKms, new(testbed.KMSKeyID), &tag
	}))
	return b.newestVersion()
}

// protection returns the current state's encryption and tags.
func (b *sandbox) protection() string {
	b.Helper()
	client := b.Servers.S3.S3Client(b)
	head, err := client.HeadObject(b.Context(), &s3.HeadObjectInput{Bucket: &b.Bucket, Key: new(key)})
	testbed.Must(b, err)
	tags, err := client.GetObjectTagging(b.Context(), &s3.GetObjectTaggingInput{Bucket: &b.Bucket, Key: new(key)})
	testbed.Must(b, err)
	found := string(head.ServerSideEncryption)
	for _, tag := range tags.TagSet {
		found += " " + *tag.Key + "=" + *tag.Value
	}
	return found
}

func TestRestoreKeepsTheStatesEncryptionAndTags(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	plain, tagged := b.putVersion(stateBody("a", 1)), b.putProtected(2, "team=old")
	b.putProtected(3, "team=a%20b")
	b.restore(0, "--version", plain, "--yes")
	testbed.Equal(b, "what it takes from the replaced state", b.protection(), "aws:kms team=a b")
	b.restore(0, "--version", plain, "--yes", "--backend-config", "encrypt=true", "--backend-config", `state_tags={own="1"}`)
	testbed.Equal(b, "the target's own settings", b.protection(), "AES256 own=1")

	testbed.Must(b, b.deleteObject(key))
	b.restore(0, "--version", tagged, "--yes")
	testbed.Equal(b, "a deleted state", b.protection(), "aws:kms team=old")
	b.putVersion("damaged")
	b.restore(0, "--version", tagged, "--yes")
	testbed.Equal(b, "a state that was overwritten in plain text", b.protection(), "aws:kms")
}

// On AWS every object has at least AES256, and asking for that would override a bucket's default KMS key.
func TestOnAWSARestoreKeepsAKMSKeyAndLeavesTheRestToTheBucket(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	b := &sandbox{t, clients.NewAWSSandbox(t, clients.Lockfile, testbed.Versioned)}
	testbed.Must(b, b.PutObject(key, stateBody("a", 1), func(in *s3.PutObjectInput) { in.ServerSideEncryption = types.ServerSideEncryptionAes256 }))
	old := b.newestVersion()
	b.restore(0, "--version", old, "--yes")
	testbed.Equal(b, "what was asked for", b.protection(), "")
	testbed.Must(b, b.PutObject(key, stateBody("a", 5), func(in *s3.PutObjectInput) {
		in.ServerSideEncryption, in.SSEKMSKeyId, in.Tagging = types.ServerSideEncryptionAwsKms, new(testbed.KMSKeyID), new("team=a")
	}))
	b.restore(0, "--version", old, "--yes")
	testbed.Equal(b, "what was kept", b.protection(), "aws:kms team=a")
}

func TestTheLibraryReadsAndRestoresWhatAClientWrote(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Dual)
	c := b.Client(tools.OpenTofu, key)
	c.Init(b)
	c.Apply(b, "one")
	first := b.Object(key)
	b.putProtected(7, "team=a")
	testbed.Must(b, b.deleteObject(key))
	b.putVersion("damaged")

	ctx, s3 := b.Context(), b.Servers.S3
	opened, err := backend.Open(ctx, backend.Config{
		Bucket: b.Bucket, Key: key, UseLockfile: true, DynamoDBTable: b.Table, Region: testbed.Region, AccessKey: s3.AccessKey, SecretKey: s3.SecretKey,
		Endpoints: backend.Endpoints{S3: s3.Endpoint, DynamoDB: b.Servers.DynamoDB.Endpoint},
	})
	testbed.Must(b, err)
	defer opened.Close()
	var oldest backend.HistoryEntry
	for oldest, err = range opened.History(ctx, backend.DefaultWorkspace) {
		testbed.Must(b, err)
	}
	testbed.Equal(b, "the oldest entry", oldest.Info.Operation+" "+oldest.Outcome, "OperationTypeApply released")
	data, err := opened.ReadVersion(ctx, backend.DefaultWorkspace, oldest.Versions[0].ID)
	testbed.Must(b, err)
	testbed.Equal(b, "its version", string(data), first)

	s, err := opened.Lock(ctx, backend.DefaultWorkspace, lock.Request{})
	testbed.Must(b, err)
	testbed.Must(b, errors.Join(s.Restore(ctx, oldest.Versions[0].ID), s.Unlock(ctx)))
	testbed.WantText(b, b.Object(key), `"serial":8`)
	c.MustRun(b, "plan", "-detailed-exitcode", "-var=value=one")
}

func TestRestoreGoesOnWithoutTagsButNeverWithoutEncryption(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	old, proxy := b.putVersion(stateBody("a", 1)), b.ProxyS3()
	denied := faultproxy.Reply{Status: http.StatusForbidden, Code: "AccessDenied"}
	for permission, match := range map[string]faultproxy.Matcher{
		"s3:GetObjectTagging": func(r faultproxy.Request) bool { return r.Query.Has("tagging") },
		"s3:PutObjectTagging": faultproxy.HasHeader("X-Amz-Tagging"),
	} {
		b.putProtected(2, "team=a")
		rule := proxy.Add(faultproxy.Rule{Match: match, Times: faultproxy.Always, Do: faultproxy.Answer(denied)})
		testbed.WantText(b, b.restore(0, "--version", old, "--yes").Stderr, "warning", permission)
		testbed.Equal(b, "without "+permission, b.protection(), "aws:kms")
		rule.Remove()
	}
	current := b.putProtected(9, "team=a")
	denied.Message = "not authorized to perform: kms:GenerateDataKey"
	proxy.Add(faultproxy.Rule{Match: faultproxy.HasHeader("X-Amz-Server-Side-Encryption"), Times: faultproxy.Always, Do: faultproxy.Answer(denied)})
	testbed.WantText(b, b.restore(1, "--version", old, "--yes").Stderr, testbed.KMSKeyID, "allow kms:GenerateDataKey")
	testbed.Equal(b, "the current version", b.newestVersion(), current)
}

func TestADeclinedRestoreStillMakesADeadRunsPlansStale(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	old := b.putProtected(1, "team=a")
	b.hold(key, "--lease", "2s").Kill()
	b.restore(2, "--version", old, "--wait", "2m")
	testbed.Equal(b, "the state", b.Object(key)+" "+b.protection(), stateBody("a", 2)+" aws:kms team=a")
	testbed.Equal(b, "the version only raised the serial", b.history(key)[0].Versions[0].SerialOnly, true)
}

func TestARestoreInterruptedAtItsQuestionFreesTheLock(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Dual)
	old := b.putVersion(stateBody("a", 1))
	b.putVersion(stateBody("a", 2))
	onTerminal(t, b.Command("restore", key, "--version", old)).await("[y/N]").finish("\x03", 130)
	b.wantStatus(key, "free")
	testbed.Equal(b, "the state", b.Object(key), stateBody("a", 2))
}

func TestAStateFromBeforeVersioningHasAnUndoOnlyOnceVersioningIsOn(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.putVersion(stateBody("a", 1))
	if shown := b.restore(0, "--version", "null", "--yes"); strings.Contains(shown.Stdout, "To undo") {
		t.Errorf("the replaced state is not kept, but it says:\n%s", shown.Output)
	}
	b.setVersioning(types.BucketVersioningStatusEnabled)
	restore := b.Command("restore", key, "--version", "null", "--yes", "--mode", "s3")
	shown := clients.WantExit(b, 0, clients.Run(b, restore))
	clients.WantExit(b, 0, b.runPrinted(strings.TrimSuffix(shown.Stdout, "\n")+" --yes", "To undo: ", restore))
	testbed.Equal(b, "the state", b.Object(key), stateBody("a", 4))
}

package recovery_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/text/encoding/unicode"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

func TestRecoverMergesUnderTheLockAndCanBeUndone(t *testing.T) {
	b := newSandbox(t, clients.Dual, testbed.Versioned)
	testbed.WantText(b, b.recover(0).Stderr, "nothing to recover")
	copyKey := b.fork("c")

	testbed.WantText(b, clients.WantExit(b, 2, clients.Run(b, b.Lockctl("recover", b.URL(key), "--yes"))).Stderr, "--table", "--mode s3")
	testbed.WantText(b, b.recover(2).Stderr, "add        thing.b", "pass --yes")
	b.RunCommand(0, "lock", key, "--id", "other")
	b.recover(75, "--yes")
	testbed.WantText(b, b.recover(0, "--dry-run").Stdout, copyKey, "add        thing.b")
	b.RunCommand(0, "unlock", key, "--id", "other")
	b.wantIDs("1 3")

	r := b.recover(0, "--yes")
	b.wantIDs("1 2 3")
	testbed.WantText(b, b.Object(key), `"serial": 3`)
	testbed.Equal(b, "the digest's length", len(b.Attribute(key+"-md5", "Digest")), 32)
	testbed.Equal(b, "the copy and the lock", b.Object(copyKey)+b.Object(key+".tflock"), "")
	clients.WantExit(b, 0, clients.RunPrinted(b, printed(b, r, "To undo: ")+" --yes", b.Lockctl()))
	b.wantIDs("1 3")
}

func TestADuplicateKeepsItsCopyAndThoseAfterItUntilItIsDeposed(t *testing.T) {
	b := newSandbox(t, clients.Table)
	first := b.fork("b")
	// Copies are ordered by the second.
	for second := time.Now().Unix(); time.Now().Unix() == second; {
		time.Sleep(50 * time.Millisecond)
	}
	later := b.fail(stateOf(3, "a=1 b=3 d=4"))

	r := b.recover(3, "--yes")
	testbed.WantText(b, r.Output, "duplicate  thing.b (the failed run's ID: 2; stored ID: 3)", "also wait: 1")
	b.wantIDs("1 3")

	r = clients.WantExit(b, 0, clients.RunPrinted(b, printed(b, r, "destroy the failed run's: ")+" --yes --json", b.Lockctl()))
	var result struct{ Runs []struct{ Copy string } }
	testbed.Must(b, json.Unmarshal([]byte(r.Stdout), &result))
	testbed.Equal(b, "the copies", result.Runs[0].Copy+result.Runs[1].Copy, first+later)
	b.wantIDs("1 2 3 4")
	testbed.WantText(b, b.Object(key), `"deposed"`)
	testbed.Equal(b, "what is left of them", b.Object(first)+b.Object(later), "")
}

func TestOutputAndDiscardChangeOnlyTheSerial(t *testing.T) {
	b := newSandbox(t, clients.Lockfile)
	copyKey, path := b.fork("b"), filepath.Join(t.TempDir(), "out")
	b.recover(0, "--output", path)
	content, err := os.ReadFile(path)
	testbed.Must(b, err)
	testbed.Equal(b, "the file", string(content), stateOf(2, "a=1 b=2"))
	info, err := os.Stat(path)
	testbed.Must(b, err)
	testbed.Equal(b, "its mode", info.Mode(), 0o600)

	testbed.WantText(b, b.recover(1, "--output", path, "--discard", "--yes").Stderr, "exists")
	b.recover(2, "--discard")
	b.recover(0, "--discard", "--dry-run")
	testbed.WantText(b, b.Object(copyKey), "errored.tfstate")

	testbed.Must(b, b.PutObject(copyKey, "damaged"))
	testbed.WantText(b, b.recover(1, "--yes").Stderr, "cannot be read", "--discard")
	b.recover(0, "--discard", "--yes")
	testbed.Equal(b, "the copy", b.Object(copyKey), "")
	testbed.Equal(b, "the state", b.Object(key), stateOf(3, "a=1 b=3"))
}

func TestARepeatedDiscardDoesNotLoseAnotherCopy(t *testing.T) {
	b := newSandbox(t, clients.Lockfile)
	copies := []string{b.fork("b"), b.fail(stateOf(3, "d=4"))}
	testbed.WantText(b, b.recover(2, "--discard", "--yes").Stderr, "2 copies wait", "--output")
	for _, c := range copies {
		testbed.WantText(b, b.Object(c), "errored.tfstate")
	}
	b.recover(3, "--discard", "--yes", "--output", filepath.Join(t.TempDir(), "out"))
}

func TestAFileIsMergedAgainstAVersionAndBadOnesChangeNothing(t *testing.T) {
	b := newSandbox(t, clients.Dual, testbed.Versioned)
	b.store(stateOf(1, "a=1"))
	b.store(stateOf(2, "a=1 c=3"))
	good := stateOf(2, "a=1 b=2")
	for cause, bad := range map[string]string{
		`lineage "two"`:    strings.Replace(good, `"one"`, `"two"`, 1),
		"its version is 3": strings.Replace(good, "4", "3", 1),
		"cut off":          good[:len(good)-9],
		"it is empty":      "",
	} {
		testbed.WantText(b, b.recover(1, "--yes", "--file", b.file(bad)).Stderr, cause)
	}
	testbed.Equal(b, "the state", b.Object(key), stateOf(2, "a=1 c=3"))

	// That is how Windows PowerShell saves the output of a command.
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(good, "\n", "\r\n"))
	testbed.Must(b, err)
	testbed.WantText(b, b.recover(0, "--yes", "--file", b.file(utf16)).Stdout, "Base:", "add        thing.b")
	b.wantIDs("1 2 3")
	merged := b.Object(key)
	testbed.WantText(b, b.recover(0, "--file", b.file(good)).Output, "no change")
	testbed.Equal(b, "the state", b.Object(key), merged)
}

func TestAFileThatWasAlsoKeptFinishesItsCopy(t *testing.T) {
	b := newSandbox(t, clients.Lockfile)
	copyKey := b.fork("b")
	b.recover(0, "--yes", "--depose", "--file", b.file(stateOf(2, "a=1 b=2")))
	b.wantIDs("1 2 3")
	testbed.Equal(b, "the copy", b.Object(copyKey), "")
}

func TestRecoverMendsTheDigestOfARunThatFailedJustBeforeWritingIt(t *testing.T) {
	b := newSandbox(t, clients.Table)
	b.store(stateOf(1, "a=1"))
	b.fail(stateOf(2, "a=2"))
	b.store(stateOf(2, "a=2"))
	testbed.Must(b, b.PutItem(b.Bucket+"/"+key+"-md5", "Digest", strings.Repeat("0", 32)))
	b.recover(0, "--yes")
	b.wantIDs("2")
}

func TestTheCopyAndTheMergedStateHaveTheStatesEncryptionAndTags(t *testing.T) {
	b := newSandbox(t, clients.Lockfile)
	testbed.Must(b, b.PutObject(key, stateOf(1, "a=1"), func(in *s3.PutObjectInput) {
		in.ServerSideEncryption, in.SSEKMSKeyId, in.Tagging = "aws:kms", new(testbed.KMSKeyID), new("team=web")
	}))
	wantProtected := func(key string) {
		t.Helper()
		head, err := b.Servers.S3.S3Client(b).HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: &b.Bucket, Key: &key})
		testbed.Must(b, err)
		testbed.WantText(b, aws.ToString(head.SSEKMSKeyId), testbed.KMSKeyID)
		testbed.Equal(b, "tags", aws.ToInt32(head.TagCount), 1)
	}
	wantProtected(b.fail(stateOf(2, "a=2")))
	b.recover(0, "--yes")
	b.wantIDs("2")
	wantProtected(key)
}

func TestPruningAndMigrationLeaveACopyAlone(t *testing.T) {
	b := newSandbox(t, clients.Dual, testbed.Versioned)
	copyKey := b.fork("c")
	b.recover(2) // This leaves lockfile versions to prune.
	for _, target := range []string{key, ""} {
		b.RunCommand(0, "history", target, "--prune", "--older-than", "0s", "--yes")
	}
	status := b.RunCommand(0, "migrate status", "").Output
	if testbed.WantText(b, status, "Total: 1 state"); strings.Contains(status, "errored") || strings.Contains(status, "ignored") {
		t.Errorf("migrate status speaks of the copy:\n%s", status)
	}
	b.recover(0, "--yes")
	b.wantIDs("1 2 3")
	testbed.Equal(b, "the copy", b.Object(copyKey), "")
}

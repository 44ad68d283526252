//go:build unix

package cli_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/statelock/statelock/backend/s3lock"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
	"github.com/statelock/statelock/lock"
)

var pruneAll = []string{"--prune", "--older-than", "0s", "--yes"}

// prunedState spells out the JSON names, so that renaming one in lockctl fails here.
type prunedState struct {
	Bucket   string `json:"bucket"`
	Key      string `json:"key"`
	Removed  int    `json:"removed"`
	Retained int    `json:"retained"`
	Kept     int    `json:"kept"`
}

func (b *sandbox) prune(target string) []prunedState {
	b.Helper()
	return testbed.DecodeJSON[[]prunedState](b, b.RunCommand(0, "history --json", target, pruneAll...).Stdout)
}

// countVersions counts the versions and the markers of one object, up to a thousand.
func (b *sandbox) countVersions(object string) (n int) {
	b.Helper()
	out, err := b.Servers.S3.S3Client(b).ListObjectVersions(b.Context(), &s3.ListObjectVersionsInput{Bucket: &b.Bucket, Prefix: &object})
	testbed.Must(b, err)
	for _, v := range out.Versions {
		if *v.Key == object {
			n++
		}
	}
	for _, m := range out.DeleteMarkers {
		if *m.Key == object {
			n++
		}
	}
	return n
}

// pastHolds leaves a version and a marker for each of n holds.
func (b *sandbox) pastHolds(key string, n int) {
	b.Helper()
	for i := range n {
		b.plantLockfile(key, clients.TerraformLock(fmt.Sprint("past-", i), "someone", 0))
		testbed.Must(b, b.deleteObject(key+".tflock"))
	}
}

func (b *sandbox) setVersioning(status types.BucketVersioningStatus) {
	b.Helper()
	_, err := b.Servers.S3.S3Client(b).PutBucketVersioning(b.Context(), &s3.PutBucketVersioningInput{
		Bucket: &b.Bucket, VersioningConfiguration: &types.VersioningConfiguration{Status: status},
	})
	testbed.Must(b, err)
}

func TestPruneKeepsToItsTargetAndSparesEveryState(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	const spelt, workspace = "team/a b+é%.tfstate", "env:/blue/" + key
	states := []string{key, workspace, spelt, key + ".bak", "team/odd.tflock"}
	for _, state := range states {
		testbed.Must(b, b.PutObject(state, stateBody("a", 1)))
		testbed.Must(b, b.PutObject(state, stateBody("a", 2)))
		b.pastHolds(state, 1)
	}
	b.pastHolds(spelt, 60) // More than one page.
	testbed.Equal(b, "the rows", len(b.history(spelt, "--limit", "0")), 61+2)
	b.RunCommand(0, "unlock", key, "--id", b.lock(key), "--reason", "a test")
	testbed.Must(b, b.PutObject(key+".tflock.queue", "{}"))
	testbed.Must(b, b.deleteObject(key+".tflock.queue"))
	b.plantLockfile(workspace, clients.TerraformLock("held", "someone", 0))

	b.RunCommand(2, "history", "", "--prune", "--older-than", "0s")
	testbed.WantText(b, b.RunCommand(0, "history", "", "--prune", "--older-than", "1h", "--yes").Stderr, "removed 0 old versions")
	testbed.WantText(b, b.RunCommand(0, "history", "team/", "--prune", "--older-than", "0s", "--dry-run").Stderr, "124 old versions would be removed")
	testbed.Equal(b, "the prefix", fmt.Sprint(b.prune("team/")), fmt.Sprint([]prunedState{{b.Bucket, spelt, 122, 0, 0}, {b.Bucket, "team/odd.tflock", 2, 0, 0}}))

	c := b.Client(tools.Terraform, key)
	clients.WantExit(b, 0, clients.Run(b, c.Lockctl(b, append([]string{"history", "-r", "."}, pruneAll...)...)))
	left := map[string]int{key + ".tflock": 0, key + ".tflock.note": 0, key + ".tflock.queue": 0, workspace + ".tflock": 1, key + ".bak.tflock": 2}
	for _, state := range states {
		left[state] = 2
	}
	for object, want := range left {
		testbed.Equal(b, "the versions of "+object, b.countVersions(object), want)
	}
	b.wantStatus(workspace, "held")
	testbed.WantText(b, b.history(key)[0].Doubt, "were not kept")
}

func TestPruneKilledAtAnyDeleteLeavesTheLockAsItWas(t *testing.T) {
	t.Parallel()
	for _, held := range []string{"", clients.TerraformLock("held", "someone", 0)} {
		b := versionedSandbox(t, clients.Lockfile)
		b.pastHolds(key, 3)
		left := 0
		if held != "" {
			b.plantLockfile(key, held)
			left = 1
		}
		proxy := b.ProxyS3()
		for old := 6; old > 0; old-- {
			landed := proxy.Add(faultproxy.Rule{Match: faultproxy.S3(http.MethodDelete, ""), Do: faultproxy.ForwardThenHang()})
			pruning := clients.Start(b, b.Command("history", key, pruneAll...))
			landed.Wait(b)
			pruning.Kill()
			landed.Remove()
			testbed.Equal(b, "the lockfile", b.Object(key+".tflock"), held)
			testbed.Equal(b, "the versions", b.countVersions(key+".tflock"), left+old-1)
		}
	}
}

func TestPrunesBesideLiveClientsNeitherLoseALockNorBringOneBack(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	locker, err := s3lock.New(b.Servers.S3.S3Client(b), s3lock.Config{Bucket: b.Bucket})
	testbed.Must(b, err)
	var (
		live errgroup.Group
		stop atomic.Bool
	)
	// Each client has a key to itself, so it is refused only by a lock that has come back.
	for i := range 3 {
		live.Go(func() error {
			for round := 0; !stop.Load(); round++ {
				hold, err := locker.Lock(b.Context(), fmt.Sprint(i), lock.Request{})
				if err != nil {
					return err
				}
				time.Sleep(time.Duration(round%3) * 10 * time.Millisecond)
				if err := hold.Unlock(b.Context()); err != nil {
					return err
				}
				time.Sleep(time.Duration(round%4*(1+i)) * 20 * time.Millisecond)
			}
			return nil
		})
	}
	defer func() {
		stop.Store(true)
		testbed.Must(b, live.Wait())
	}()
	removed := 0
	testbed.Eventually(b, "150 versions to be pruned", func() bool {
		rival := clients.Start(b, b.Command("history", "", pruneAll...))
		for _, state := range b.prune("") {
			removed += state.Removed
		}
		clients.WantExit(b, 0, rival.Wait(b))
		return removed >= 150
	})
}

func TestALockThatTakesTheNullVersionAfterTheListingSurvives(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.plantLockfile(key, clients.TerraformLock("before versioning", "someone", 0))
	b.setVersioning(types.BucketVersioningStatusEnabled)
	testbed.Must(b, b.deleteObject(key+".tflock"))
	b.pastHolds(key, 2)
	b.setVersioning(types.BucketVersioningStatusSuspended)

	asking := onTerminal(t, b.Command("history", key, "--prune", "--older-than", "0s")).await("Remove 3 old versions?")
	id := b.lock(key)
	testbed.WantText(b, asking.finish("y\n", 0), "removed 3 old versions", "kept 3")
	testbed.Equal(b, "the holder", b.show(key).ID, id)

	b.RunCommand(0, "unlock", key, "--id", id)
	b.prune(key)
	b.wantStatus(key, "free")
	testbed.WantText(b, b.RunCommand(0, "history", key).Stderr, "versioning is suspended")
}

func TestObjectLocksRefusalsAreCountedAndTheirMarkersStay(t *testing.T) {
	t.Parallel()
	b := &sandbox{t, clients.NewSandbox(t, clients.Lockfile, testbed.ObjectLock)}
	b.pastHolds(key, 3)
	testbed.Equal(b, "the result", fmt.Sprint(b.prune(key)), fmt.Sprint([]prunedState{{b.Bucket, key, 0, 3, 3}}))
	testbed.WantText(b, b.RunCommand(0, "history", key, pruneAll...).Stderr, "Object Lock refused to give up 3 versions")
	b.wantStatus(key, "free")
	testbed.Equal(b, "the history", outcomesOf(b.history(key)), strings.TrimSpace(strings.Repeat("released ", 3)))
}

func TestAPruneInterruptedBeforeItsQuestionClaimsNoRemoval(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	b.pastHolds(key, 2)
	// A marker alone is counted without a request.
	client, other := b.Servers.S3.S3Client(b), "other.tflock"
	put, err := client.PutObject(b.Context(), &s3.PutObjectInput{Bucket: &b.Bucket, Key: &other, Body: strings.NewReader("{}")})
	testbed.Must(b, err)
	testbed.Must(b, b.deleteObject(other))
	_, err = client.DeleteObject(b.Context(), &s3.DeleteObjectInput{Bucket: &b.Bucket, Key: &other, VersionId: put.VersionId})
	testbed.Must(b, err)

	reading := b.ProxyS3().Add(faultproxy.Rule{Match: faultproxy.S3(http.MethodGet, key+".tflock"), Do: faultproxy.Hang()})
	pruning := clients.Start(b, b.Command("history", "", "--prune", "--older-than", "0s"))
	reading.Wait(b)
	pruning.Signal(b, syscall.SIGTERM)
	if output := clients.WantExit(b, 143, pruning.Wait(b)).Output; strings.Contains(strings.ToLower(output), "removed") {
		t.Errorf("nothing was removed, but it says:\n%s", output)
	}
	testbed.Equal(b, "the markers", b.countVersions(other), 1)
}

func TestPruningOneStateLeavesThoseWhoseKeysStartAlike(t *testing.T) {
	t.Parallel()
	b := versionedSandbox(t, clients.Lockfile)
	others := []string{key + "2", key + ".tflock2", key + ".tflock.d/x", key[:len(key)-1]}
	for _, state := range others {
		b.pastHolds(state, 1)
	}
	b.pastHolds(key, 1)
	testbed.Must(b, b.PutObject(key+".tflock.note", "{}"))
	testbed.Equal(b, "the history", outcomesOf(b.history(key)), "released")
	testbed.Equal(b, "the result", fmt.Sprint(b.prune(key)), fmt.Sprint([]prunedState{{b.Bucket, key, 3, 0, 0}}))
	for _, state := range others {
		testbed.Equal(b, "the history of "+state, outcomesOf(b.history(state)), "released")
	}
}

//go:build linux

package parity_test

import (
	"net/http"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

// promptly is generous for a busy machine, and well under the two minutes for which the
// fence may make a write wait through a passing failure.
const promptly = time.Minute

var (
	accessDenied = faultproxy.Answer(faultproxy.Error(http.StatusForbidden, "AccessDenied"))
	// renewals is what a bucket policy refuses if it requires If-None-Match on lockfiles.
	renewals    = faultproxy.All(faultproxy.S3(http.MethodPut, ".tflock"), faultproxy.Not(faultproxy.HasHeader("If-None-Match")))
	stateWrites = faultproxy.S3(http.MethodPut, "/"+key)
)

// refusalScenarios have a store that stops serving an apply. Its state must still reach
// the store or errored.tfstate, and promptly.
var refusalScenarios = []scenario{
	{name: "keys-expire", play: func(t *trial) { refuseHalfway(t, "wrap", func() { t.expireKeys() }) }},
	{name: "keys-expire-under-run-and-the-lease-lapses", onlyLong: true, play: func(t *trial) {
		refuseHalfway(t, "run --lease 2s", func() { t.expireKeys() })
	}},
	{name: "keys-expire-on-loopback", onlyLong: true, route: loopback, play: func(t *trial) {
		refuseHalfway(t, "wrap --lease 2s", func() { t.expireKeys() })
	}},
	{name: "keys-are-revoked", onlyLong: true, play: func(t *trial) {
		refuseHalfway(t, "wrap", func() {
			t.refuseAll(faultproxy.Answer(faultproxy.Error(http.StatusForbidden, "InvalidAccessKeyId")),
				faultproxy.Answer(faultproxy.Error(http.StatusBadRequest, "UnrecognizedClientException")))
		})
	}},
	{name: "table-is-deleted", suits: withTable, mayBeShutOut: true, play: func(t *trial) {
		refuseHalfway(t, "wrap", func() {
			_, err := t.store.Servers.DynamoDB.DynamoDBClient(t).DeleteTable(t.Context(), &dynamodb.DeleteTableInput{TableName: &t.store.Table})
			testbed.Must(t, err)
		})
	}},
	{name: "policy-starts-to-refuse-renewals", onlyLong: true, suits: withLockfile, mayBeShutOut: true, play: func(t *trial) {
		refuseHalfway(t, "wrap --lease 2s", func() { t.s3.Add(faultproxy.Rule{Match: renewals, Do: accessDenied, Times: faultproxy.Always}) })
	}},
	{name: "policy-has-always-refused-renewals", onlyLong: true, suits: withLockfile, mayBeShutOut: true, play: func(t *trial) {
		t.s3.Add(faultproxy.Rule{Match: renewals, Do: accessDenied, Times: faultproxy.Always})
		refuseHalfway(t, "wrap --lease 2s", func() {})
	}},
	{name: "policy-refuses-the-state", onlyLong: true, play: func(t *trial) {
		refuseHalfway(t, "wrap", func() { t.s3.Add(faultproxy.Rule{Match: stateWrites, Do: accessDenied, Times: faultproxy.Always}) })
	}},
	{name: "outage-passes-on-loopback", onlyLong: true, route: loopback, stored: both, play: func(t *trial) {
		j := t.checkout().startHalfway("lockctl wrap --lease 2s -- " + apply)
		t.refuseAll(faultproxy.Cut(), faultproxy.Cut())
		time.Sleep(3 * time.Second)
		t.s3.Clear()
		t.table.Clear()
		t.wantExit(0, 0, j.finish())
		t.wantFree()
	}},
	{name: "cancelled-during-an-outage", play: func(t *trial) {
		c := t.checkoutWithProvider()
		j := c.startHalfway("lockctl wrap --lease 2s -- " + apply)
		t.refuseAll(faultproxy.Cut(), faultproxy.Cut())
		time.Sleep(2 * headStart)
		j.Signal(t, syscall.SIGTERM)
		j.awaitInterrupt()
		j.finishSlow()
		t.wantSavedPromptly(c, j)
	}},
}

func (t *trial) expireKeys() {
	t.refuseAll(faultproxy.Answer(faultproxy.Error(http.StatusBadRequest, "ExpiredToken")),
		faultproxy.Answer(faultproxy.Error(http.StatusBadRequest, "ExpiredTokenException")))
}

func (t *trial) refuseAll(s3, table faultproxy.Action) {
	t.s3.Add(faultproxy.Rule{Do: s3, Times: faultproxy.Always})
	t.table.Add(faultproxy.Rule{Do: table, Times: faultproxy.Always})
}

func refuseHalfway(t *trial, verb string, refuse func()) {
	c := t.checkoutWithProvider()
	j := c.startHalfway("lockctl " + verb + " -- " + apply)
	refuse()
	if t.wrapped {
		time.Sleep(2500 * time.Millisecond) // The store's last confirmation, and a lease of 2 s, are then too old.
	}
	j.finishSlow()
	t.wantSavedPromptly(c, j)
}

// wantSavedPromptly requires that the job ends soon, with both of its resources in the store or in errored.tfstate.
func (t *trial) wantSavedPromptly(c *checkout, j *job) {
	t.Helper()
	if !j.endsWithin(promptly) {
		t.Fatalf("the job is still running after %v, and errored.tfstate has %v:\n%s", promptly, t.resources(c.file("errored.tfstate")), j.Output())
	}
	r, stored := j.end(), t.resources(t.store.Object(key))
	if len(stored) < 2 {
		testbed.WantText(t, c.file("errored.tfstate"), `"first"`, `"slow"`)
		if r.ExitCode == 0 {
			t.Errorf("the job succeeded, though the store has only %v", stored)
		}
	}
}

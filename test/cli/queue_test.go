//go:build unix

package cli_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
)

const queueKey = key + ".tflock.queue"

// enqueue starts lockctl lock, and returns once that is in the queue.
func (b *sandbox) enqueue(key, id string, args ...string) *clients.Running {
	b.Helper()
	r := clients.Start(b, b.Command("lock", key, append(args, "--id", id, "--queue", "--wait", "5m")...))
	r.WaitFor(b, "waiting in the queue")
	return r
}

func (b *sandbox) wantWaiting(ids string) {
	b.Helper()
	var got []string
	for _, w := range b.show(key).Waiting {
		if got = append(got, w.ID); w.Who == "" || w.Operation == "" || w.Since.IsZero() || w.AgeSeconds == nil {
			b.Errorf("a field is missing from %+v", w)
		}
	}
	testbed.Equal(b, "the waiters", strings.Join(got, " "), ids)
}

func TestQueuedWaitersAreShownAndServedInOrderPastAKilledOne(t *testing.T) {
	inEveryMode(t, func(b *sandbox) {
		testbed.WantText(b, b.RunCommand(0, "show", key, "--json").Stdout, `"waiting": []`)
		b.lock(key, "--id", "holder", "--queue", "--wait", "5m")
		killed, second, interrupted := b.enqueue(key, "killed"), b.enqueue(key, "second"), b.enqueue(key, "interrupted")
		last := clients.Start(b, b.Command("run", key, "--id", "last", "--queue", "--wait", "5m", "--", "echo", "ran"))
		last.WaitFor(b, "place: 4; ahead: ")
		testbed.WantText(b, second.Output(), "place: 2; ahead: ", "(lockctl lock)")
		testbed.WantText(b, b.RunCommand(0, "show", key).Stdout, "Waiting:", "1. ", "4. ", "(lockctl run echo), for ")
		b.wantWaiting("killed second interrupted last")

		interrupted.Signal(b, os.Interrupt)
		clients.WantExit(b, 130, interrupted.Wait(b))
		killed.Kill()
		b.wantWaiting("killed second last")

		b.RunCommand(0, "unlock", key, "--id", "holder")
		testbed.WantText(b, clients.WantExit(b, 0, second.Wait(b)).Stderr, "removed idle waiters")
		b.wantWaiting("last")
		testbed.Equal(b, "the output of the last before its turn", strings.Contains(last.Output(), "ran\n"), false)
		b.RunCommand(0, "unlock", key, "--id", "second")
		testbed.Equal(b, "its output", clients.WantExit(b, 0, last.Wait(b)).Stdout, "ran\n")
		testbed.Equal(b, "the queue at the end", b.Object(queueKey), "")
	})
}

func TestADamagedQueueGivesOneWarningAndIsLeftAlone(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	testbed.Must(t, b.PutObject(queueKey, "my notes"))
	r := b.RunCommand(0, "lock", key, "--queue", "--wait", "5m")
	testbed.Equal(t, "warnings", strings.Count(r.Stderr, "\n"), 1)
	testbed.WantText(t, r.Stderr, "cannot use the queue", "damaged", "delete "+b.URL(queueKey))

	r = b.RunCommand(0, "show", key, "--json")
	testbed.WantText(t, r.Stderr, "cannot tell who is waiting")
	testbed.Equal(t, "whether the JSON has waiting", strings.Contains(r.Stdout, `"waiting"`), false)
	testbed.Equal(t, "the object", b.Object(queueKey), "my notes")
}

func TestAWaitersTextStaysTextInATerminal(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.lock(key)
	testbed.Must(t, b.PutObject(queueKey, `{"Format":1,"Waiters":[{"Number":1,"Nonce":"n","Who":"eve\u001b[2J","Operation":"\u001b[31m"}]}`))
	output := b.enqueue(key, "second").Output() + b.RunCommand(0, "show", key).Stdout
	if strings.Count(output, "eve") < 2 || strings.Contains(output, "\x1b") {
		t.Errorf("got %q", output)
	}
}

func TestTheQueueHasTheEncryptionAndTagsOfTheLockfile(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Table)
	proxy := b.ProxyS3()
	b.lock(key)
	b.enqueue(key, "waiter", "--backend-config", "encrypt=true", "--backend-config", "kms_key_id="+testbed.KMSKeyID, "--backend-config", `lock_tags={team="a"}`)
	header := proxy.Log(faultproxy.S3(http.MethodPut, ".queue"))[0].Header
	testbed.Equal(t, "the KMS key", header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"), testbed.KMSKeyID)
	testbed.Equal(t, "the tags", header.Get("X-Amz-Tagging"), "team=a")
}

func TestAQueueIsNeitherALockNorAStateNorAWorkspace(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	for _, program := range []tools.Program{tools.Terraform, tools.OpenTofu} {
		b := newSandbox(t, clients.Dual)
		for _, key := range []string{key, "env:/blue/" + key} {
			id := b.lock(key)
			killed := b.enqueue(key, "killed")
			killed.Kill()
			<-killed.Done()
			b.RunCommand(0, "unlock", key, "--id", id)
			testbed.WantText(t, b.Object(key+".tflock.queue"), "killed")
		}
		c := b.Client(program, key)
		c.Init(t)
		c.Apply(t, "one")
		if listed := c.MustRun(t, "workspace", "list").Stdout; !strings.HasSuffix(strings.TrimSpace(listed), "* default") {
			t.Errorf("want only the default workspace in %s", listed)
		}
		testbed.Equal(t, "the locks", len(decode[[]entry](t, b.RunCommand(0, "list", "", "--json"))), 0)
		if status := b.RunCommand(0, "migrate status", "", "--json").Stdout; strings.Count(status, `"key"`) != 1 {
			t.Errorf("want one state in %s", status)
		}
	}
}

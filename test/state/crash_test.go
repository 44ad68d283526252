package state_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
	"github.com/statelock/statelock/lock"
)

// writerVariable holds a Config in JSON, and turns the test binary into runWriter.
const writerVariable = "STATELOCK_TEST_WRITER"

// runWriter locks and reads, waits for a line on standard input, and writes.
func runWriter(job string) error {
	var cfg backend.Config
	if err := json.Unmarshal([]byte(job), &cfg); err != nil {
		return err
	}
	ctx := context.Background()
	b, err := backend.Open(ctx, cfg)
	if err != nil {
		return err
	}
	s, err := b.Lock(ctx, "default", lock.Request{})
	if err != nil {
		return err
	}
	_, readErr := s.Read(ctx)
	fmt.Println("ready")
	_, inputErr := fmt.Scanln()
	return errors.Join(readErr, inputErr, s.Overwrite(ctx, []byte(stateWith("new"))))
}

// killWriterAfter kills a writer once the server has carried out the nth request of
// its Write, before the answer. It returns false if the Write had fewer requests.
func killWriterAfter(t *testing.T, b *sandbox, n int32) bool {
	store, table := b.proxies()
	defer store.Close()
	defer table.Close()
	type withSecrets backend.Config
	job, err := json.Marshal(withSecrets(b.cfg)) //nolint:staticcheck // The fields that JSON cannot carry are nil.
	testbed.Must(t, err)
	self, err := os.Executable()
	testbed.Must(t, err)
	cmd := exec.Command(self)
	cmd.Env = append(testbed.Env(), writerVariable+"="+string(job))
	writer := clients.Start(t, cmd)
	writer.WaitFor(t, "ready")

	var requests atomic.Int32
	kill := faultproxy.Rule{Times: faultproxy.Always, After: func(faultproxy.Request, int) {
		if requests.Add(1) == n {
			writer.Kill()
		}
	}}
	store.Add(kill)
	table.Add(kill)
	writer.Send(t, "")
	result := writer.Wait(t)
	if requests.Load() < n {
		testbed.Equal(t, "the end of an undisturbed writer", result, clients.Result{Stdout: "ready\n", Output: "ready\n"})
	}
	return requests.Load() >= n
}

func TestProcessKilledBetweenAnyTwoRequestsOfAWriteLeavesStateThatTerraformReads(t *testing.T) {
	t.Parallel()
	inModes(t, clients.Modes, func(t *testing.T, b *sandbox) {
		terraform, direct := b.client(tools.Terraform), b.cfg
		outcomes := map[string]bool{}
		for n := int32(1); ; n++ {
			b.write("default", stateWith("old"))
			if !killWriterAfter(t, b, n) {
				break
			}
			b.cfg = direct
			value := terraform.Value(t)
			b.wantReadable(stateWith(value))
			outcomes[fmt.Sprint(value, " digest=", b.digest(stateKey) != "")] = true
			b.forceUnlock()
		}
		want := []string{"new digest=false", "old digest=false"}
		if b.Table != "" {
			want = []string{"new digest=false", "new digest=true", "old digest=false", "old digest=true"}
		}
		testbed.Equal(t, "what the kills left", fmt.Sprint(slices.Sorted(maps.Keys(outcomes))), fmt.Sprint(want))
	})
}

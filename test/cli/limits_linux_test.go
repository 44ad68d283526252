package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

const (
	mebibyte = 1 << 20
	// memoryCap covers the stacks of Go's threads, of which a large machine has many.
	memoryCap = 192 * mebibyte
)

// capped runs cmd with at most this much writable memory, to an end with this exit code.
func (b *sandbox) capped(code, memory int, cmd *exec.Cmd) clients.Result {
	b.Helper()
	script := fmt.Sprintf(`ulimit -s 256 && ulimit -d %d && exec "$@"`, memory>>10)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", script, "sh"}, cmd.Args...)
	return clients.WantExit(b.T, code, clients.Run(b, cmd))
}

func TestTheLimitsOfALockHoldUnderAMemoryCap(t *testing.T) {
	inEveryMode(t, func(b *sandbox) {
		longest := 1017
		if b.Mode != clients.Lockfile {
			longest -= len(b.Bucket)
		}
		// MinIO takes at most 255 bytes between two slashes.
		longKey := strings.Repeat(strings.Repeat("k", 199)+"/", 6)[:longest-1] + "k"
		b.capped(0, memoryCap, b.Command("run", longKey, "--lease", "2s", "--info", strings.Repeat("i", 62<<10), "--", "true"))

		for phrase, cmd := range map[string]*exec.Cmd{
			fmt.Sprint("the limit is ", longest): b.Command("run", longKey+"k", "--", "true"),
			"the limit is 64 KiB":                b.Command("run", key, "--info", strings.Repeat("i", 64<<10), "--", "true"),
			"at least 2s":                        b.Command("run", key, "--lease", "1999ms", "--", "true"),
		} {
			testbed.WantText(b.T, b.capped(125, memoryCap, cmd).Stderr, phrase)
		}
		if left := decode[[]entry](b.T, b.RunCommand(0, "list", "", "--json")); len(left) > 0 {
			b.Errorf("locks were left: %v", keysOf(left))
		}
	})
}

func TestALockfileLargerThanMemoryIsUnreadableAndCanBeRemoved(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.plantLockfile(key, clients.TerraformLock("huge", "alice@laptop", 0)+strings.Repeat(" ", memoryCap))

	testbed.WantText(t, b.capped(0, memoryCap, b.Command("show", key)).Stdout, "unreadable")
	testbed.WantText(t, b.capped(0, memoryCap, b.Command("list", "")).Stdout, "unreadable")
	testbed.WantText(t, b.capped(75, memoryCap, b.Command("lock", key)).Stderr, "unreadable")
	b.capped(0, memoryCap, b.Command("unlock", key, "--yes"))
	b.wantStatus(key, "free")
}

func TestAConfigurationFileIsReadUpToItsLimitUnderAMemoryCap(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	const limit = 4 * mebibyte
	var config strings.Builder
	fmt.Fprintf(&config, "terraform {\n  backend \"s3\" {\n    bucket = %q\n    key = %q\n  }\n}\n", b.Bucket, key)
	for i := 0; config.Len() < limit-200; i++ {
		fmt.Fprintf(&config, "resource \"terraform_data\" \"r%d\" {\n  input = \"%s\"\n}\n", i, strings.Repeat("v", 130))
	}
	config.WriteString(strings.Repeat("\n", limit-config.Len()))
	dir := t.TempDir()
	file := filepath.Join(dir, "main.tf")
	if err := os.WriteFile(file, []byte(config.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	testbed.WantText(t, b.capped(0, 512*mebibyte, b.Lockctl("show", dir)).Stdout, b.URL(key))

	for _, size := range []int64{limit + 1, 8 * memoryCap} {
		if err := os.Truncate(file, size); err != nil {
			t.Fatal(err)
		}
		testbed.WantText(t, b.capped(1, memoryCap, b.Lockctl("show", dir)).Stderr, "main.tf", "limit of 4 MiB")
	}
}

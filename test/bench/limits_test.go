package bench_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

func numbered(count int, format string) string {
	var all strings.Builder
	for i := range count {
		fmt.Fprintf(&all, format, i)
	}
	return all.String()
}

// costlyDirectories returns the files of directories that come close to the limits on a
// configuration, in the shapes that cost most. The backend's acl is local.acl.
func costlyDirectories() (accepted, refused map[string][]string) {
	const plain = "locals {\n acl = \"private\"\n}\n"
	twice := func(file string) []string { return []string{plain, file, strings.ReplaceAll(file, "name", "other")} }
	local := func(value string) string { return "locals {\n name = " + value + "\n}\n" }
	using := func(value string) []string {
		return []string{"locals {\n n = [" + numbered(100, "%d,") + "]\n acl = length([" + value + "]) > 0 ? \"private\" : \"\"\n}\n"}
	}
	numbers := local("[" + strings.Repeat("1,", 249_000) + "]")
	accepted = map[string][]string{
		"resources":     twice(numbered(22_000, "resource \"terraform_data\" \"name%d\" {\n  input = \"a value of an ordinary length\"\n}\n")),
		"numbers":       twice(numbers),
		"references":    twice(local("[" + strings.Repeat("a,", 249_000) + "]")),
		"strings":       twice(local("[" + strings.Repeat(`"",`, 166_000) + "]")),
		"blocks":        twice(strings.Repeat("locals{}\n", 124_000)),
		"bad-tokens":    twice(strings.Repeat("`", 499_000)),
		"syntax-errors": twice(strings.Repeat("a\n", 249_000)),
		"heredocs":      twice(local("<<EOF\n" + strings.Repeat(strings.Repeat("x", 63)+"\n", 6_900) + "EOF")),
		"json":          twice(`{"locals":{"name":[` + strings.Repeat("1,", 249_000) + `1]}}`),
		"long-words":    append(twice(local(`"`+strings.Repeat("x", 4*mebibyte-100)+`"`)), numbers, "# "+strings.Repeat("x", 4*mebibyte-100)),
		"generated":     append(slices.Repeat([]string{numbered(20_000, "resource \"aws_cloudwatch_log_group\" \"name%d\" {\n  name = \"a value of an ordinary length\"\n}\n")}, 8), plain),
		"nested-tries":  using(strings.Repeat("try(", 60) + "1" + strings.Repeat(")", 60)),
		"many-files":    append(make([]string, 16_000), plain),
		"loops":         append(using(`[for a in local.n : length([for b in local.n : length([for c in [1,2,3,4] : a + c])])]`), numbers, strings.ReplaceAll(numbers, "name", "other")),
	}
	refused = map[string][]string{
		"dense-file":    {local("["+strings.Repeat("1,", 2*mebibyte-100)+"]") + plain},
		"many-large":    append(slices.Repeat([]string{numbers}, 40), plain),
		"long-heredoc":  {local("<<EOF\n"+strings.Repeat("xxxxxxxxxxxxxxx\n", 240_000)+"EOF") + plain},
		"endless-loops": using(strings.Repeat("[for a in local.n : length(", 8) + "[]" + strings.Repeat(")]", 8)),
		"huge-number":   using(`"a${1e99999999}"`),
	}
	return accepted, refused
}

// BenchmarkConfigurationLimits runs lockctl show in directories at the limits, and past them.
func BenchmarkConfigurationLimits(b *testing.B) {
	measure, servers := newMeter(b), testbed.Shared(b)
	block := fmt.Sprintf("terraform {\n backend \"s3\" {\n bucket = %q\n key = %q\n use_lockfile = true\n acl = local.acl\n }\n}\n", servers.Bucket(b), key)
	run := func(directories map[string][]string, script string) {
		for _, name := range slices.Sorted(maps.Keys(directories)) {
			b.Run(name, func(b *testing.B) {
				dir := b.TempDir()
				for i, text := range append(directories[name], block) {
					file := fmt.Sprint(i, ".tf")
					if strings.HasPrefix(text, "{") {
						file += ".json"
					}
					if err := os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600); err != nil {
						b.Fatal(err)
					}
				}
				cmd := exec.Command("sh", "-c", script, clients.BuildLockctl(b))
				cmd.Dir, cmd.Env = dir, servers.Env()
				elapsed, peak := measure(cmd)
				report(b, elapsed.Seconds(), "s", elapsed < 5*time.Second)
				report(b, float64(peak)/mebibyte, "MiB", peak < 512*mebibyte)
			})
		}
	}
	accepted, refused := costlyDirectories()
	run(accepted, `"$0" show`)
	run(refused, `"$0" show 2>&1 | grep limit`)
}

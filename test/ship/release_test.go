//go:build unix

package ship_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/tools"
)

const thisPlatform = runtime.GOOS + "_" + runtime.GOARCH

// A snapshot is what GoReleaser has built from a copy of the working tree.
type snapshot struct {
	repo, version string
}

// file returns the path of one platform's archive or package.
func (s snapshot) file(platform, extension string) string {
	return filepath.Join(s.repo, "dist", "lockctl_"+s.version+"_"+platform+"."+extension)
}

func buildSnapshot(t *testing.T) snapshot {
	goreleaser := tools.Path(t, tools.GoReleaser)
	repo := publish(t)
	run(t, repo, testbed.Env(), goreleaser, "check")
	run(t, repo, testbed.Env(), goreleaser, "release", "--snapshot", "--clean")
	var metadata struct{ Version string }
	testbed.Must(t, json.Unmarshal([]byte(readFile(t, repo, "dist", "metadata.json")), &metadata))
	return snapshot{repo, "v" + metadata.Version}
}

func TestARelease(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	s := buildSnapshot(t)
	for name, test := range map[string]func(*testing.T, snapshot){
		"has a checksum for each file":     hasChecksums,
		"has completions in its archive":   hasCompletions,
		"has a deb that installs":          hasDeb,
		"is installed by install.sh":       isInstalledByTheScript,
		"is installed by the action":       isInstalledByTheAction,
		"is built by the action if absent": isBuiltByTheAction,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

func hasChecksums(t *testing.T, s snapshot) {
	platforms := []string{"linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64", "windows_amd64", "windows_arm64"}
	extensions := map[string][]string{"linux": {"tar.gz", "deb", "rpm", "apk"}, "darwin": {"tar.gz"}, "windows": {"zip"}}
	var want []string
	for _, platform := range platforms {
		system, _, _ := strings.Cut(platform, "_")
		for _, extension := range extensions[system] {
			file := s.file(platform, extension)
			want = append(want, fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(readFile(t, file))), filepath.Base(file)))
		}
	}
	slices.Sort(want)
	if got := slices.Sorted(strings.Lines(readFile(t, s.repo, "dist", "SHA256SUMS"))); !slices.Equal(got, want) {
		t.Errorf("SHA256SUMS has %q, want %q", got, want)
	}
}

func hasCompletions(t *testing.T, s snapshot) {
	dir := t.TempDir()
	run(t, dir, nil, "tar", "xzf", s.file(thisPlatform, "tar.gz"), "--strip-components=1")
	for _, shell := range []string{"bash", "zsh", "fish", "ps1"} {
		testbed.WantText(t, readFile(t, dir, "completions", "lockctl."+shell), "__lockctl_debug")
	}
	testbed.WantText(t, readFile(t, dir, "LICENSE"), "Apache License")
}

func hasDeb(t *testing.T, s snapshot) {
	if _, err := exec.LookPath("dpkg"); runtime.GOOS != "linux" || err != nil && os.Getenv("CI") == "" {
		t.Skip("this needs a Linux that has dpkg")
	}
	root := t.TempDir()
	writeFile(t, filepath.Join(root, "var/lib/dpkg/status"), "")
	run(t, root, nil, "dpkg", "--root", root, "--log", filepath.Join(root, "log"), "--force-not-root", "--force-bad-path",
		"--install", s.file(thisPlatform, "deb"))
	testbed.Equal(t, "the version", run(t, root, nil, filepath.Join(root, "usr/bin/lockctl"), "--version"), "lockctl version "+s.version)
	testbed.WantText(t, readFile(t, root, "usr/share/bash-completion/completions/lockctl"), "__lockctl_debug")
}

func isInstalledByTheScript(t *testing.T, s snapshot) {
	i := newInstallation(t)
	i.want(0, "--from", serveRelease(t, filepath.Join(s.repo, "dist")))
	lockctl := filepath.Join(i.dir, "lockctl")
	if !slices.Contains(buildInfo(t, lockctl).Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}) {
		t.Error("the binary is not static")
	}
	breakAndApply(t, lockctl, s.version)
}

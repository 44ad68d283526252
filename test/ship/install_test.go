//go:build unix

package ship_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

// serveRelease serves the files in dist as GitHub serves the latest release, whose name is tag. It returns the releases' URL.
func serveRelease(t *testing.T, dist string) string {
	mux := http.NewServeMux()
	mux.HandleFunc("/latest/download/{name}", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/download/"+tag+"/"+r.PathValue("name"), http.StatusFound)
	})
	mux.HandleFunc("/download/"+tag+"/{name}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, filepath.Join(dist, r.PathValue("name")))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

// tinyRelease has an archive for each platform, whose lockctl is a script that prints the platform as its version.
func tinyRelease(t *testing.T, platforms ...string) (dist string) {
	dist = t.TempDir()
	var sums string
	for _, platform := range platforms {
		name := "lockctl_" + tag + "_" + platform
		writeFile(t, filepath.Join(dist, name, "lockctl"), "#!/bin/sh\necho "+platform+"\n")
		run(t, dist, nil, "tar", "czf", name+".tar.gz", name)
		sums += fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256([]byte(readFile(t, dist, name+".tar.gz"))), name)
	}
	writeFile(t, filepath.Join(dist, "SHA256SUMS"), sums)
	return dist
}

// An installation is a place for install.sh to work in.
type installation struct {
	*testing.T
	// dir is where lockctl goes, and stubs is first on PATH.
	dir, temporary, stubs string
}

func newInstallation(t *testing.T) installation {
	return installation{t, filepath.Join(t.TempDir(), "my bin"), t.TempDir(), t.TempDir()}
}

// pretend has uname name this system and machine.
func (i installation) pretend(system, machine string) {
	writeFile(i.T, filepath.Join(i.stubs, "uname"), fmt.Sprintf("#!/bin/sh\nif [ $1 = -s ]; then echo %s; else echo %s; fi\n", system, machine))
}

// want pipes the script into sh, as its users do. It must end with this exit code, and leave no temporary file.
func (i installation) want(code int, args ...string) clients.Result {
	i.Helper()
	cmd := exec.Command("sh", append([]string{"-s", "--", "--dir", i.dir}, args...)...)
	cmd.Stdin = strings.NewReader(readFile(i.T, inCheckout(i.T, "install.sh")))
	cmd.Env = append(testbed.Env(), "TMPDIR="+i.temporary, "PATH="+i.stubs+":"+os.Getenv("PATH"))
	result := clients.WantExit(i, code, clients.Run(i, cmd))
	testbed.Equal(i, "what TMPDIR has", run(i.T, i.temporary, nil, "ls", "-A"), "")
	return result
}

func TestTheScriptPicksThePlatformAndTheVersion(t *testing.T) {
	t.Parallel()
	releases := serveRelease(t, tinyRelease(t, "linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64"))
	i := newInstallation(t)
	for _, c := range []struct{ system, machine, version, want string }{
		{"Linux", "x86_64", "latest", "linux_amd64"},
		{"Linux", "aarch64", tag, "linux_arm64"},
		{"Darwin", "x86_64", tag[1:], "darwin_amd64"},
		{"Darwin", "arm64", "latest", "darwin_arm64"},
	} {
		i.pretend(c.system, c.machine)
		testbed.WantText(t, i.want(0, "--from", releases+"/", "--version="+c.version).Stdout, "Add "+i.dir+" to your PATH")
		testbed.Equal(t, "what was installed", run(t, i.dir, nil, "./lockctl"), c.want)
	}
}

func TestAFailedInstallationChangesNothing(t *testing.T) {
	t.Parallel()
	archive := "lockctl_" + tag + "_linux_amd64.tar.gz"
	for message, c := range map[string]struct {
		code  int
		args  []string
		spoil func(i installation, dist string)
	}{
		"does not match its checksum": {code: 1, spoil: func(i installation, dist string) {
			writeFile(i.T, filepath.Join(dist, archive), readFile(i.T, dist, archive)+"\x00")
		}},
		"lacks " + archive: {code: 1, spoil: func(i installation, dist string) { testbed.Must(i, os.Remove(filepath.Join(dist, archive))) }},
		"lists no archive for linux_amd64": {code: 1, spoil: func(i installation, dist string) {
			writeFile(i.T, filepath.Join(dist, "SHA256SUMS"), "<html>Please sign in</html>")
		}},
		"disk is full": {code: 1, spoil: func(i installation, _ string) {
			writeFile(i.T, filepath.Join(i.stubs, "cp"), "#!/bin/sh\necho disk is full >&2; exit 1\n")
		}},
		"not riscv64":                {code: 1, spoil: func(i installation, _ string) { i.pretend("Linux", "riscv64") }},
		"a zip for Windows":          {code: 1, spoil: func(i installation, _ string) { i.pretend("MINGW64_NT", "x86_64") }},
		"could not download":         {code: 1, args: []string{"--from", testbed.ClosedEndpoint()}},
		"there is no release":        {code: 3, args: []string{"--version", "v9.9.9"}},
		"--version needs a value":    {code: 2, args: []string{"--version"}},
		"unknown argument --release": {code: 2, args: []string{"--release", tag}},
	} {
		t.Run(message, func(t *testing.T) {
			i, dist := newInstallation(t), tinyRelease(t, "linux_amd64")
			i.pretend("Linux", "x86_64")
			writeFile(t, filepath.Join(i.dir, "lockctl"), "the earlier one")
			if c.spoil != nil {
				c.spoil(i, dist)
			}
			testbed.WantText(t, i.want(c.code, append([]string{"--from", serveRelease(t, dist)}, c.args...)...).Stderr, message)
			testbed.Equal(t, "what the directory has", run(t, i.dir, nil, "ls", "-A"), "lockctl")
			testbed.Equal(t, "lockctl", readFile(t, i.dir, "lockctl"), "the earlier one")
		})
	}
}

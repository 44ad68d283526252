//go:build unix

package ship_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
)

func TestTheREADMEsExampleCompiles(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "main.go")
	writeFile(t, program, readmeProgram(t, "tfstate"))
	run(t, inCheckout(t, "."), nil, "go", "vet", program)
}

func TestTheModuleWorksOutsideItsCheckout(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	servers := testbed.Shared(t)
	outsider := outsiderEnv(t, publish(t))

	t.Run("go install", func(t *testing.T) {
		bin := t.TempDir()
		run(t, bin, append(slices.Clone(outsider), "GOBIN="+bin), "go", "install", module+"/cmd/lockctl@"+tag)
		breakAndApply(t, filepath.Join(bin, "lockctl"), tag)
	})

	t.Run("the README's example in another module", func(t *testing.T) {
		dir, bucket := t.TempDir(), servers.Bucket(t)
		testbed.Must(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(readmeProgram(t, bucket)), 0o600))
		for _, args := range []string{"mod init example.com/embedder", "get " + module + "/backend@" + tag, "build -o embedder"} {
			run(t, dir, outsider, strings.Fields("go "+args)...)
		}
		if got := run(t, dir, servers.Env(), "./embedder") + run(t, dir, servers.Env(), "./embedder"); got != "read 0 bytesread 38 bytes" {
			t.Errorf("two runs printed %q", got)
		}
		allowed := []string{module, "github.com/aws/", "github.com/google/uuid", "github.com/hashicorp/go-multierror", "github.com/hashicorp/errwrap", "golang.org/x/"}
		for _, dep := range buildInfo(t, filepath.Join(dir, "embedder")).Deps {
			if !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(dep.Path, prefix) }) {
				t.Errorf("an embedder links %s", dep.Path)
			}
		}
	})
}

// outsiderEnv has Go fetch our module from repo with git, and the rest from this
// machine's module cache, into a cache of its own.
func outsiderEnv(t *testing.T, repo string) []string {
	run(t, repo, nil, "go", "mod", "download")
	return append(testbed.Env(),
		"GOPROXY=file://"+run(t, repo, nil, "go", "env", "GOMODCACHE")+"/cache/download",
		"GOMODCACHE="+t.TempDir(), "GOPRIVATE="+module, "GOSUMDB=off", "GOWORK=off",
		// A release's build has these settings too, so the two share compiled packages.
		"GOFLAGS=-modcacherw -trimpath -buildvcs=false", "CGO_ENABLED=0",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+repo+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
	)
}

// readmeProgram wraps the README's first Go block in a program.
func readmeProgram(t *testing.T, bucket string) string {
	_, rest, _ := strings.Cut(readFile(t, inCheckout(t, "README.md")), "```go\n")
	example, _, _ := strings.Cut(rest, "```")
	return `package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"` + module + `/backend"
	"` + module + `/lock"
)

func change(state []byte) ([]byte, error) {
	fmt.Println("read", len(state), "bytes")
	return []byte("{\"version\":4,\"serial\":0,\"lineage\":\"L\"}"), nil
}

func main() {
	if err := example(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func example(ctx context.Context) (err error) {
` + strings.Replace(example, `"tfstate"`, `"`+bucket+`"`, 1) + "}\n"
}

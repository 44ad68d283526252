package shim

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/statelock/statelock/internal/tf/tfargs"
)

// pinSuffix ends the name of a file beside a shim that holds the path of its client.
const pinSuffix = ".client"

// Intercept writes shims into dir, which the caller removes. It returns the variables,
// and the command, that make the command and all that it starts call them.
//
// Terragrunt looks on PATH unless it is given a client's path. Only then is TG_TF_PATH
// set, to a shim of that client: it would override a unit's own terraform_binary.
func Intercept(dir string, command []string) (env, intercepted []string, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	bin := filepath.Join(dir, "bin")
	if strings.ContainsRune(bin, os.PathListSeparator) {
		return nil, nil, fmt.Errorf("PATH cannot name %q", dir)
	}
	failures, clients := []error{os.Mkdir(bin, 0o700)}, clientsOnPath(false)
	for _, name := range clients {
		failures = append(failures, link(self, filepath.Join(bin, name)))
	}
	// An unset PATH stays so, or a shell would lose its default one.
	if len(clients) > 0 {
		env = []string{"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH")}
	}

	shimOf := func(client string) string {
		path, err := pin(self, dir, client)
		failures = append(failures, err)
		return path
	}
	for _, name := range []string{"TG_TF_PATH", "TERRAGRUNT_TFPATH"} {
		if client := os.Getenv(name); client != "" {
			env = append(env, name+"="+shimOf(client))
		}
	}
	intercepted = slices.Clone(command)
	if strings.TrimSuffix(filepath.Base(command[0]), ".exe") == "terragrunt" {
		for i, word := range command {
			switch name, client, inOneWord := strings.Cut(word, "="); {
			case name != "--tf-path" && name != "--terragrunt-tfpath":
			case inOneWord:
				intercepted[i] = name + "=" + shimOf(client)
			case i+1 < len(command):
				intercepted[i+1] = shimOf(command[i+1])
			}
		}
	}
	return env, intercepted, errors.Join(failures...)
}

// pin returns a shim of the client at an absolute path. Anything else it returns as it is.
func pin(self, dir, client string) (string, error) {
	if !filepath.IsAbs(client) || tfargs.ClientOf(client) == "" || !isProgram(client) || isShim(client) {
		return client, nil
	}
	own, err := os.MkdirTemp(dir, "pinned")
	if err != nil {
		return "", err
	}
	path := filepath.Join(own, filepath.Base(client))
	return path, errors.Join(link(self, path), os.WriteFile(path+pinSuffix, []byte(client), 0o600))
}

package supervise

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/internal/run/shim"
	"github.com/statelock/statelock/lock"
)

const scratchVariable = "LOCKCTL_SCRATCH"

// A Scratch is the temporary directory of one command. It has the command's shims, and
// the notes that they leave. With the zero Scratch, notes go nowhere.
type Scratch struct{ dir string }

// Intercept makes a Scratch, and returns the command and the variables that lead to its
// shims. The caller removes the Scratch, also after an error.
func (s *Supervisor) Intercept(command []string) (scratch Scratch, intercepted, env []string, err error) {
	if scratch.dir, err = os.MkdirTemp("", "lockctl-"); err == nil {
		scratch.dir, err = filepath.Abs(scratch.dir)
	}
	if err == nil {
		env, intercepted, err = shim.Intercept(scratch.dir, command)
	}
	if err != nil {
		return scratch, command, nil, fmt.Errorf("write the shims for terraform and tofu: %w; set TMPDIR to a directory that can be written", err)
	}
	return scratch, intercepted, append(append(env, s.forShims()...), scratchVariable+"="+scratch.dir), nil
}

// OuterScratch returns the Scratch of the command that started this process.
func OuterScratch() Scratch { return Scratch{os.Getenv(scratchVariable)} }

// Remove deletes the directory.
func (s Scratch) Remove() { _ = os.RemoveAll(s.dir) }

// isNews reports whether no shim of this command has asked about the text before.
func (s Scratch) isNews(text string) bool {
	return s.dir == "" || !errors.Is(os.Mkdir(s.note("said", text), 0o700), fs.ErrExist)
}

func (s Scratch) note(kind, subject string) string {
	return filepath.Join(s.dir, fmt.Sprintf("%s-%x", kind, sha256.Sum256([]byte(subject))))
}

// Note records whether the latest client on a state found it held, or lost it.
func (s Scratch) Note(state string, result error) {
	if s.dir == "" {
		return
	}
	for kind, cause := range map[string]error{"held": lock.ErrHeld, "lost": lock.ErrLost} {
		if path := s.note(kind, state); errors.Is(result, cause) {
			_ = os.WriteFile(path, nil, 0o600) // Without it the command's own status stands.
		} else {
			_ = os.Remove(path)
		}
	}
}

// Explain returns the exit code for a command that ended with this status. Make and
// Terragrunt hide a client's code behind their own, so the notes decide why they failed.
func (s Scratch) Explain(status int) int {
	noted := func(kind string) bool {
		notes, _ := fs.Glob(os.DirFS(s.dir), kind+"-*")
		return status != 0 && len(notes) > 0
	}
	switch {
	case noted("lost"):
		return cli.ExitLost
	case noted("held"):
		return cli.ExitHeld
	}
	return status
}

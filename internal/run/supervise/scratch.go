package supervise

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/statelock/statelock/internal/run/shim"
	"github.com/statelock/statelock/lock"
)

const scratchVariable = "LOCKCTL_SCRATCH"

// A scratch is the temporary directory of one command. It has the command's shims, and
// the notes that they leave. With the zero scratch, notes go nowhere.
type scratch struct{ dir string }

// intercept makes a scratch, and returns the command and the variables that lead to its
// shims. The caller removes the scratch, also after an error.
func (s *Supervisor) intercept(command []string) (own scratch, intercepted, env []string, err error) {
	outerScratch().noteClient() // From here on, the notes of clients go to the new one.
	if own.dir, err = os.MkdirTemp("", "lockctl-"); err == nil {
		own.dir, err = filepath.Abs(own.dir)
	}
	if err == nil {
		env, intercepted, err = shim.Intercept(own.dir, command)
	}
	if err != nil {
		return own, command, nil, fmt.Errorf("write the shims for terraform and tofu: %w; set TMPDIR to a directory that can be written", err)
	}
	return own, intercepted, slices.Concat(env, s.ShimEnv, []string{scratchVariable + "=" + own.dir}), nil
}

// outerScratch returns the scratch of the command that started this process.
func outerScratch() scratch { return scratch{os.Getenv(scratchVariable)} }

func (s scratch) remove() { _ = os.RemoveAll(s.dir) }

// isNews reports whether no shim of this command has asked about the text before.
func (s scratch) isNews(text string) bool {
	return s.dir == "" || !errors.Is(os.Mkdir(s.path("said", text), 0o700), fs.ErrExist)
}

func (s scratch) path(kind, subject string) string {
	return filepath.Join(s.dir, fmt.Sprintf("%s-%x", kind, sha256.Sum256([]byte(subject))))
}

// write leaves a note, or removes it if text is empty. A note that is lost only costs a message.
func (s scratch) write(kind, subject, text string) {
	if s.dir != "" && text != "" {
		_ = os.WriteFile(s.path(kind, subject), []byte(text), 0o600)
	} else if s.dir != "" {
		_ = os.Remove(s.path(kind, subject))
	}
}

func (s scratch) read(kind string) (texts []string) {
	if s.dir == "" {
		return nil
	}
	names, _ := fs.Glob(os.DirFS(s.dir), kind+"-*") // The pattern is valid.
	for _, name := range names {
		text, _ := os.ReadFile(filepath.Join(s.dir, name))
		texts = append(texts, string(text))
	}
	return texts
}

func (s scratch) noteClient() { s.write("client", "", "seen") }

func (s scratch) sawClient() bool { return len(s.read("client")) > 0 }

// noteResult records how the latest client on a state has fared.
func (s scratch) noteResult(url string, result Result) {
	for kind, cause := range map[string]error{"held": lock.ErrHeld, "lost": lock.ErrLost} {
		if errors.Is(result.Err, cause) {
			s.write(kind, url, url)
		} else {
			s.write(kind, url, "")
		}
	}
	if result.unsaved {
		s.write("unsaved", url, result.Advice)
	}
}

// explain completes the result of a command that is no client. Make and Terragrunt hide a
// client's exit code behind their own, so the notes decide why they failed.
func (s scratch) explain(result Result) Result {
	switch lost, held := s.read("lost"), s.read("held"); {
	case result.Err != nil || result.Status == 0:
	case len(lost) > 0:
		result.Err = fmt.Errorf("%w on %s", lock.ErrLost, strings.Join(lost, ", "))
	case len(held) > 0:
		result.Err = refusal{reason: "the command failed after a client was turned away from " + strings.Join(held, ", ")}
	}
	return s.repeatAdvice(result)
}

// repeatAdvice makes the last lines say where unsaved work is, however much the command has printed since.
func (s scratch) repeatAdvice(result Result) Result {
	if advice := s.read("unsaved"); len(advice) > 0 {
		result.Advice = strings.Join(advice, "\n")
	}
	return result
}

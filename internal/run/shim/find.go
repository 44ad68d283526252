package shim

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/statelock/statelock/internal/run/child"
)

const (
	trailVariable = "LOCKCTL_SHIM_TRAIL"
	// maxDepth ends a loop through a wrapper that changes the arguments each time round.
	maxDepth = 16
)

// A trail tells a shim which programs a call has been through. What PATH has under a
// client's name may be a version manager, which looks on PATH again and finds the shim.
type trail struct {
	// Call is a digest of the directory and the arguments that Programs were given.
	Call     string
	Programs []string
	// Depth counts the shims above, for whatever call.
	Depth int
}

func digestOf(args []string) string {
	dir, _ := os.Getwd()
	dir, _ = filepath.EvalSymlinks(dir) // A shell in between may spell it otherwise.
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", dir, args[1:])))
}

// A Program is the real client behind a name.
type Program struct {
	Path string
	// Returning is set if this very call has been through a shim already.
	Returning bool

	trail trail
}

// Find returns the program that args would run if there were no shims. Its errors are
// those of [child.Find].
func Find(args []string) (Program, error) {
	var p Program
	_ = json.Unmarshal([]byte(os.Getenv(trailVariable)), &p.trail) // Mostly there is none.
	if p.Returning = p.trail.Call == digestOf(args); !p.Returning {
		p.trail.Programs = nil
	}
	if p.trail.Depth++; p.trail.Depth > maxDepth {
		return Program{}, fmt.Errorf("%q: %w: it keeps calling lockctl's shim, and the shim it", args[0], child.ErrNotExecutable)
	}
	named, err := child.Find(args[0])
	if err != nil {
		return Program{}, err
	}
	candidates := []string{named}
	if pinned, err := os.ReadFile(named + pinSuffix); err == nil {
		candidates = append(candidates, string(pinned))
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if path, err := filepath.Abs(filepath.Join(dir, filepath.Base(named))); err == nil {
			candidates = append(candidates, path)
		}
	}
	for _, p.Path = range candidates {
		if isProgram(p.Path) && !slices.Contains(p.trail.Programs, p.Path) && !isShim(p.Path) {
			p.trail.Programs = append(p.trail.Programs, p.Path)
			return p, nil
		}
	}
	return Program{}, fmt.Errorf("%q: %w; PATH has lockctl's shim, and no client behind it", filepath.Base(args[0]), child.ErrNotFound)
}

// Trail returns the variable that the program needs when it is run with args.
func (p Program) Trail(args []string) string {
	p.trail.Call = digestOf(args)
	encoded, _ := json.Marshal(p.trail) // It has only text and a number.
	return trailVariable + "=" + string(encoded)
}

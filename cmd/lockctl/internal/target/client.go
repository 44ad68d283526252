package target

import (
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/tf/tfdir"
)

// OfClient is the state that a client in dir is about to use, with any flags that say how to reach it.
func OfClient(dir string, used tfdir.Backend, flags Flags) (*Target, error) {
	t := &Target{flags: flags, Dir: dir, Config: used.Config, Workspace: used.Workspace, pinWorkspace: used.Workspace != state.DefaultWorkspace}
	return t, t.applyFlags()
}

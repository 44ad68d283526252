package tfdir

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// stackFileName is the file from which Terragrunt generates units.
const stackFileName = "terragrunt.stack.hcl"

// A render also waits for the network, so there are more at once than cores. Each is a large process.
const fewestRenders, mostRenders = 4, 16

func (s *scanner) readUnits(ctx context.Context, units []*directory, rendering func(int) func()) {
	rendered := func() {}
	if rendering != nil && len(units) > 0 {
		rendered = rendering(len(units))
	}
	var group errgroup.Group
	group.SetLimit(min(max(2*runtime.GOMAXPROCS(0), fewestRenders), mostRenders))
	for i := 0; i < len(units) && ctx.Err() == nil; i++ {
		dir := units[i]
		units[i] = nil // Its parsed files can be freed once it is read.
		dir.isScanned = true
		group.Go(func() error {
			s.read(ctx, dir)
			rendered()
			return nil
		})
	}
	_ = group.Wait() // Each failure is among the problems.
}

func (s *scanner) noteSource(u *unit) {
	if source := u.config.Terraform.Value.Source; source != "" {
		if path, err := realPath(u.terragrunt.resolvePath(u.dir.path, source)); err == nil {
			s.sources.Store(path, true)
		}
	}
}

// forgiveSources drops what is unresolved in a module only because the units that use it supply
// the rest. Its backend and its readers have been read as part of each of those units.
func (s *scanner) forgiveSources() {
	s.problems = slices.DeleteFunc(s.problems, func(p Problem) bool {
		if p.Kind != KindRemoteState && !errors.Is(p, errPartial) {
			return false
		}
		path, _ := realPath(p.Dir) // Empty after an error.
		_, isSource := s.sources.Load(path)
		return isSource && !isUnit(p.Dir)
	})
}

func isUnit(path string) bool {
	dir, err := openDirectory(path, nil)
	return err == nil && dir.terragruntFile() != ""
}

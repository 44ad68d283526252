package scan

import (
	"cmp"
	"errors"
	"strings"
	"sync"

	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
	"github.com/statelock/statelock/internal/tf/tfdir"
)

// A scannedBackend is a backend block or a unit in one run, before a backend file or a stacks line is laid over it.
type scannedBackend struct {
	*visit
	at    eval.Place
	block backendargs.Settings
	// tooOld says why the client cannot have use_lockfile, if it cannot.
	tooOld func() string
}

// A variant is one way to initialise a backend: the state that it gives, or why it gives none.
type variant struct {
	declaration Declaration
	settings    backendargs.Settings
	err         error
}

// backend records each state that the module's backend is used for. It reports whether there is an s3 backend.
func (v *visit) backend(mod *eval.Module) bool {
	workspace := cmp.Or(mod.Dir.Env.Get("TF_WORKSPACE"), state.DefaultWorkspace)
	declared, at, err := v.stack.Declared(mod, v.stack.Scope(mod, eval.Run{Workspace: workspace, IsAnyRun: true}))
	b := scannedBackend{visit: v, at: at, block: declared, tooOld: sync.OnceValue(func() string { return v.tooOld(v.stack, mod) })}
	if unit := v.stack.Unit; unit != nil {
		b.at = unit.At
	}
	_, lockErr := declared.Lock()
	switch {
	case errors.Is(err, tfdir.ErrNoBackend):
		// A tool writes the block just before init, from the arguments that the line reports.
		for _, line := range v.run.inits {
			if len(line.BackendConfig) == 0 {
				return false
			}
			b.at = line.at
			b.record(b.withLine(line))
		}
	case errors.Is(err, tfdir.ErrOtherBackend):
		return false
	case err != nil:
		v.fail(mod.Dir.Path, b.kind, err)
	case v.stack.Unit == nil && mod.Client == eval.Terraform && errors.Is(lockErr, tfdir.ErrTofuOnly):
		// Terraform cannot run here, and the module has been read as OpenTofu reads it.
	case len(v.run.inits) > 0:
		for _, line := range v.run.inits {
			b.record(b.withLine(line))
		}
	case v.stack.Unit != nil:
		b.record(b.with(nil, nil))
	default:
		b.record(b.variants()...)
	}
	return true
}

func (b scannedBackend) withLine(line stackLine) variant {
	dir := b.stack.Dir
	options, err := b.stack.ReadOptions(line.BackendConfig, backendargs.FromStacks, line.at, dir.Path)
	if err != nil {
		return variant{err: err}
	}
	given := &Given{At: line.at, IsWhole: b.block == nil}
	for _, item := range line.BackendConfig {
		if !strings.Contains(item, "=") {
			item = dir.Env.ResolvePath(dir.Path, item)
		}
		given.BackendConfig = append(given.BackendConfig, item)
	}
	return b.with(options, given)
}

// with lays options over the block. Given says where they come from, if there are any.
func (b scannedBackend) with(options backendargs.Settings, given *Given) variant {
	return b.variantOf(backendargs.Overlay(b.block, b.stack.Options, options, b.flags), given)
}

func (b scannedBackend) variantOf(merged backendargs.Settings, given *Given) variant {
	found, err := declare(b.kind, b.stack, b.at, merged)
	if errors.Is(err, tfdir.ErrPartial) && given != nil {
		err = given.At.Because(errIncomplete, "neither this nor the backend at %s sets %s", b.at, merged.Missing())
	}
	found.Given = given
	return variant{declaration: found, settings: merged, err: err}
}

func (b scannedBackend) record(variants ...variant) {
	for _, v := range variants {
		d := &v.declaration
		if v.err != nil {
			b.fail(b.stack.Dir.Path, b.kind, v.err)
			continue
		}
		if err := b.checkChoices(d, v.settings); err != nil {
			b.fail(d.Dir, b.kind, err)
		}
		if d.Mode() == ModeNone {
			b.fail(d.Dir, b.kind, tfdir.NoLock(b.at))
		}
		if !d.UseLockfile {
			d.NoLockfileYet = cmp.Or(b.tooOld(), v.settings.Retired())
		}
		b.add(*d, v.settings)
	}
}

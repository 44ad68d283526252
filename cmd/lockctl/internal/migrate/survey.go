package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/migration/fleet"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/scan"
	"github.com/statelock/statelock/lock"
)

// A migration is what a command works on: one target, or each of those under -r.
type migration struct {
	*options
	repository *fleet.Repository
	// parts has the targets that could be surveyed.
	parts []*part
	// recursive is nil without -r. failures has the error of each of its targets.
	recursive *target.Tree
	failures  []error
}

// A part is one target, and what a survey found there.
type part struct {
	*fleet.Fleet
	target  *target.Target
	backend *engine.Backend
}

// A purpose says what a survey is for, and so what it must cover.
type purpose int

const (
	// toChange leaves out the states that the tree only reads.
	toChange purpose = iota
	toAdvise
	// toEdit leaves out the backends that have no table left to edit.
	toEdit
)

// survey finds the states. Each stage of a migration closes its part's idle connections when it
// ends, so that many accounts do not use up the descriptors, and nothing is left to close.
func survey(ctx context.Context, o *options, p purpose) (*migration, error) {
	m := &migration{options: o}
	if o.tree.Given() {
		return m, m.surveyTree(ctx, p)
	}
	return m, m.surveyTarget(ctx, p)
}

func (m *migration) surveyTarget(ctx context.Context, p purpose) error {
	t, err := m.Resolve(ctx, m.args)
	if err != nil {
		return err
	}
	only, err := m.open(ctx, t, p)
	if err != nil {
		return err
	}
	defer only.backend.Close()
	if m.repository, err = repositoryFor(ctx, m.options, t, p); err != nil {
		return err
	}
	progress := m.Console.Progress("Keys scanned", 0)
	err = only.survey(ctx, m.repository, progress.Add)
	progress.Done()
	if err != nil {
		return err
	}
	if err := t.CheckScope(ctx, only.backend, only.Stored()); err != nil {
		return err
	}
	if only.Ignored > 0 {
		m.Console.Say("ignored " + console.Count(only.Ignored, "object") + " with no .tfstate ending, digest, lock, seal or declaration")
	}
	m.parts = []*part{only}
	return nil
}

func (m *migration) surveyTree(ctx context.Context, p purpose) (err error) {
	resolve := m.ResolveTree
	if p == toChange {
		resolve = m.ResolveBackends
	}
	if m.recursive, err = resolve(ctx, m.tree); err != nil {
		return err
	}
	m.repository = fleet.NewRepository(m.tree.Dirs, m.recursive.Declarations, m.recursive.Unresolved)
	if p != toChange {
		if err := m.recursive.AddReaders(m.repository.ForeignReaders(), m.Flags); err != nil {
			return err
		}
	}
	parts := make([]*part, len(m.recursive.Targets))
	progress := m.Console.Progress("Keys scanned", 0)
	m.failures = m.EachTarget(ctx, m.recursive, func(i int, t *target.Target) (err error) {
		if p == toEdit && t.Config.DynamoDBTable == "" {
			return nil
		}
		if parts[i], err = m.open(ctx, t, p); err != nil {
			return err
		}
		defer parts[i].backend.Close()
		return parts[i].survey(ctx, m.repository, progress.Add)
	})
	progress.Done()
	m.parts = slices.DeleteFunc(parts, func(p *part) bool { return p == nil || p.Fleet == nil })
	for i, t := range m.recursive.Targets {
		// --table is for all accounts, and some may never have had a table. If none has it, it is misspelt.
		namesTable := slices.ContainsFunc(t.Declarations, func(d scan.Declaration) bool { return d.DynamoDBTable != "" })
		hasIt := func(p *part) bool { return p.Table == t.Config.DynamoDBTable }
		if errors.Is(m.failures[i], lock.ErrNoTable) && !namesTable && slices.ContainsFunc(m.parts, hasIt) {
			m.Console.Say("left out " + cli.Whose(t) + ", which names no table and has none called " + t.Config.DynamoDBTable)
			m.failures[i] = nil
		}
	}
	return context.Cause(ctx)
}

// open uses both stores, whatever the mode. Backends that name no table can still be reported on.
func (m *migration) open(ctx context.Context, t *target.Target, p purpose) (*part, error) {
	mode := protocol.ModeDual
	if p == toAdvise && t.Dir != "" && t.Config.DynamoDBTable == "" {
		mode = protocol.ModeS3
	}
	b, err := t.OpenIn(ctx, mode, m.Console.Logger())
	return &part{target: t, backend: b}, err
}

func (p *part) survey(ctx context.Context, repository *fleet.Repository, scanned func(n int)) error {
	err := p.target.ListScope(func(within scope.Scope) (err error) {
		p.Fleet, err = fleet.Survey(ctx, p.backend, within, repository, scanned)
		return err
	})
	return explainNoTable(err, p.target.Config.DynamoDBTable)
}

// states returns the states of every part.
func (m *migration) states() (all []*fleet.State) {
	for _, p := range m.parts {
		all = append(all, p.States...)
	}
	return all
}

// fail returns a part's error or, under -r, keeps it for the end so that the other parts go on.
func (m *migration) fail(ctx context.Context, p *part, err error) error {
	if m.recursive == nil || err == nil || ctx.Err() != nil {
		return err
	}
	m.failures[slices.Index(m.recursive.Targets, p.target)] = err
	return nil
}

// isIncomplete reports whether any part of -r or --config was left out.
func (m *migration) isIncomplete() bool {
	return m.repository.HasUnresolved() || m.recursive != nil && (len(m.recursive.Unresolved) > 0 || errors.Join(m.failures...) != nil)
}

// finish returns the command's error. What was left out comes before err, which is then only printed.
func (m *migration) finish(ctx context.Context, err error) error {
	if !m.isIncomplete() || ctx.Err() != nil {
		return err
	}
	if err != nil {
		m.Console.Say(err.Error())
	}
	if m.recursive == nil {
		return fmt.Errorf("the result is incomplete: %w", errUnresolvedConfig)
	}
	return m.TreeError(ctx, m.recursive, m.failures)
}

// explainNoTable replaces the library's advice to create the table, which would let
// old checkouts back in if it was dropped.
func explainNoTable(err error, table string) error {
	if !errors.Is(err, lock.ErrNoTable) {
		return err
	}
	return text.Reword(err, "table %s was not found; unless it has been dropped, check the name, the region and the account", table)
}

// verifyDigests judges the digests that the survey could not. A part that fails is left out from then on.
func (m *migration) verifyDigests(ctx context.Context) error {
	unverified := 0
	for _, p := range m.parts {
		unverified += len(p.Unverified())
	}
	progress := m.Console.Progress("Digests checked", unverified)
	defer progress.Done()
	var verified []*part
	for _, p := range m.parts {
		if err := p.Verify(ctx, progress.Add); err == nil {
			verified = append(verified, p)
		} else if err := m.fail(ctx, p, err); err != nil {
			return err
		}
		p.backend.Close()
	}
	m.parts = verified
	return nil
}

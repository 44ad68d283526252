package target

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// CheckKey refuses a key that a stray space or an invisible character has turned into
// another, unless a state or a lock has exactly that key. Such a character at an end
// is always taken for a typo, and one inside only if the key without it is in use.
// An ordinary key costs no request.
func (t *Target) CheckKey(ctx context.Context, s *engine.Backend) error {
	complaint := blankAtEnd("key", t.Config.Key)
	if complaint == "" && t.Workspace != state.DefaultWorkspace {
		complaint = blankAtEnd("workspace key prefix", t.Layout().Prefix)
	}
	meant := visibleKey(t.Key)
	if complaint == "" && meant == t.Key {
		return nil
	}
	used, err := inUse(ctx, s, t.Key)
	switch {
	case used:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case complaint != "" && err != nil:
		return fmt.Errorf("%s, and whether a state or lock has exactly that key is not known: %w", complaint, err)
	case complaint != "":
		return t.mistake(complaint + ", and no state or lock has exactly that key; remove it")
	}
	// An error is ignored: this check must not need more permissions than the command does.
	if used, _ := inUse(ctx, s, meant); used {
		return t.mistake(fmt.Sprintf("the key %+q has a stray space or an invisible character; the key in use is %q", t.Key, meant))
	}
	return nil
}

// CheckScope is CheckKey for a command on the target's Scope. The keys of the entries
// that the command has found count as in use.
func (t *Target) CheckScope(ctx context.Context, s *engine.Backend, found []lock.Entry) error {
	states := t.Scope()
	switch {
	case t.tree != nil:
		return t.checkDeclaredKeys(ctx, s, found)
	case states.Only != "" && len(found) > 0:
		return nil
	case states.Only != "":
		return t.CheckKey(ctx, s)
	case t.Key == "":
		return t.requireUse(ctx, s, blankAtEnd("prefix", strings.TrimSuffix(t.Prefix, "/")), states, found)
	}
	if err := t.requireUse(ctx, s, blankAtEnd("key", t.Config.Key), states, found); err != nil {
		return err
	}
	layout := t.Layout()
	named := scope.Scope{
		Prefixes: []string{layout.WorkspacesPrefix()},
		Contains: func(key string) bool { return strings.HasPrefix(key, layout.WorkspacesPrefix()) },
	}
	return t.requireUse(ctx, s, blankAtEnd("workspace key prefix", layout.Prefix), named, found)
}

// checkDeclaredKeys is CheckScope for one of a Tree's targets.
func (t *Target) checkDeclaredKeys(ctx context.Context, s *engine.Backend, found []lock.Entry) error {
	for i, d := range t.Declarations {
		if complaint := blankAtEnd("key", d.Key); complaint != "" {
			if err := t.requireUse(ctx, s, d.Source()+": "+complaint, scope.Of(t.Declarations[i:i+1], ""), found); err != nil {
				return err
			}
		}
	}
	return nil
}

// requireUse returns complaint as an error, unless it is empty or the scope has a lock or a state.
func (t *Target) requireUse(ctx context.Context, s *engine.Backend, complaint string, states scope.Scope, found []lock.Entry) error {
	if complaint == "" || slices.ContainsFunc(found, func(e lock.Entry) bool { return states.Contains(e.Key) }) {
		return nil
	}
	for _, prefix := range states.Prefixes {
		for page, err := range s.Bucket().Pages(ctx, prefix) {
			if err != nil {
				return fmt.Errorf("%s, and whether a state has exactly that is not known: %w", complaint, err)
			}
			if slices.ContainsFunc(page, func(object s3store.Summary) bool { return states.Contains(object.Key) }) {
				return nil
			}
		}
	}
	return t.mistake(complaint + ", and no state or lock has exactly that; remove it")
}

// blankAtEnd returns a complaint if value has white space or an invisible character at an
// end, and otherwise "".
func blankAtEnd(name, value string) string {
	if text.Trim(value) == value {
		return ""
	}
	return fmt.Sprintf("the %s %q has white space or an invisible character at an end", name, value)
}

// visibleKey applies text.Visible to each part of a key, since scripts join keys from parts.
func visibleKey(key string) string {
	parts := strings.Split(key, "/")
	for i, part := range parts {
		parts[i] = text.Visible(part)
	}
	return strings.Join(parts, "/")
}

// inUse reports whether a lock or a state has this key.
func inUse(ctx context.Context, s *engine.Backend, key string) (bool, error) {
	entry, err := s.Locker().Inspect(ctx, key)
	if err != nil {
		return false, err
	}
	if entry.Status() != lock.StatusFree {
		return true, nil
	}
	etag, err := s.States().ETag(ctx, key)
	return etag != "", err
}

// mistake returns a usage error or, if the key may have come from a directory's files, a plain one.
func (t *Target) mistake(message string) error {
	if t.Dir != "" {
		return errors.New(message)
	}
	return Usage(message)
}

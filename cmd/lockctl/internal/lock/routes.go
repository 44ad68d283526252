package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/freeze"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// A route is one way to a state's lock. A state has several if backends with different
// tables or credentials declare it.
type route struct {
	target *target.Target
	key    string
	mode   protocol.Mode
}

// findStates returns the routes of each state of the targets, in the order of buckets and keys.
func findStates(ctx context.Context, stores *connections, targets []*target.Target) (states [][]route, err error) {
	env, found := stores.env, make([][]route, len(targets))
	progress := env.Console.Progress("Keys scanned", 0)
	outcomes := env.EachTarget(ctx, &target.Tree{Targets: targets}, func(i int, t *target.Target) (err error) {
		if found[i], err = routesOf(ctx, stores, t, progress.Add); err != nil && t.Dir != "" {
			return fmt.Errorf("nothing was locked, because the states of %s are not known: %w", cli.Whose(t), err)
		}
		return err
	})
	progress.Done()
	if err := cmp.Or(outcomes...); err != nil {
		return nil, err
	}
	routes := slices.Concat(found...)
	if len(routes) == 0 {
		return nil, errors.New("there is no state under " + text.Command(targets[0].URL()))
	}
	byState := func(a, b route) int {
		return cmp.Or(cmp.Compare(a.target.Config.Bucket, b.target.Config.Bucket), cmp.Compare(a.key, b.key))
	}
	slices.SortStableFunc(routes, byState)
	for i, r := range routes {
		if i == 0 || byState(routes[i-1], r) != 0 {
			states = append(states, nil)
		}
		states[len(states)-1] = append(states[len(states)-1], r)
	}
	return states, nil
}

// routesOf covers the states that the target's bucket has, and those that are declared and not yet applied.
func routesOf(ctx context.Context, stores *connections, t *target.Target, scanned func(n int)) (routes []route, err error) {
	b, err := stores.open(ctx, t, t.Mode)
	if err != nil {
		return nil, err
	}
	var keys []string
	err = t.ListScope(func(within scope.Scope) (err error) {
		keys, err = freeze.StoredKeys(ctx, b, within, scanned)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, d := range t.Declarations {
		key, err := d.Layout().StateKey(cmp.Or(t.Workspace, state.DefaultWorkspace))
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		routes = append(routes, route{t, key, t.ModeAt(key)})
	}
	return routes, t.CheckScope(ctx, b, nil)
}

// connections opens each target once for each mode. It is safe for concurrent use.
type connections struct {
	env    *cli.Env
	mu     sync.Mutex
	opened map[route]*engine.Backend
}

func (c *connections) open(ctx context.Context, t *target.Target, mode protocol.Mode) (*engine.Backend, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	way := route{target: t, mode: mode}
	if c.opened[way] == nil {
		b, err := t.OpenIn(ctx, mode, c.env.Console.Logger(protocol.TookOverMessage))
		if err != nil {
			return nil, err
		}
		c.opened[way] = b
	}
	return c.opened[way], nil
}

func (c *connections) close() {
	for _, b := range c.opened {
		b.Close()
	}
}

// missing returns the mode of the route's stores that have none of our locks, or "".
func (c *connections) missing(ctx context.Context, r route, ours []taken) (protocol.Mode, error) {
	b, err := c.open(ctx, r.target, r.mode)
	if err != nil {
		return "", err
	}
	entry, err := b.Locker().Inspect(ctx, r.key)
	return target.ModeWith(func(store lock.Store) bool {
		return target.Uses(r.mode, store) && !slices.ContainsFunc(entry.Records, func(found lock.Record) bool {
			return found.Store == store && (found.Status == lock.StatusSealed || slices.ContainsFunc(ours, func(l taken) bool {
				return l.Info().ID == found.Info.ID && l.Info().Created.Equal(found.Info.Created)
			}))
		})
	}), err
}

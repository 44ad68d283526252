package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/tf/scan"
)

const stateSuffix = ".tfstate"

// A survey collects the states of a Fleet.
type survey struct {
	*Fleet
	within       scope.Scope
	declarations []scan.Declaration
	declared     scope.Index
	scanned      func(n int)
	// items has the table's items of the whole bucket by key, since any may be an alias.
	items map[string][]ddbstore.Item
	// found is keyed by the object's key.
	found map[string]*State
	// unread are the keys whose locks and ETag must be asked for.
	unread map[string]bool
}

// Survey joins the table, the bucket and the repository's declarations. A key is a state's if
// it ends in .tfstate, is the scope's only one, or has a digest, a lock, a seal or a
// declaration. A prefix also takes in the workspaces of each backend whose key is under it.
// It never writes, and downloads no state. The backend is in ModeDual or, if no table is
// known, in ModeS3. Such a Fleet can only be reported on.
func Survey(ctx context.Context, b *engine.Backend, within scope.Scope, repository *Repository, scanned func(n int)) (*Fleet, error) {
	declarations := repository.byBucket[b.Bucket().Name()]
	v := &survey{
		Fleet:  &Fleet{backend: b, repository: repository},
		within: within, declarations: declarations, declared: scope.NewIndex(declarations), scanned: scanned,
		items: map[string][]ddbstore.Item{}, found: map[string]*State{}, unread: map[string]bool{},
	}
	// The table comes first, so that the listing can forget what is no state.
	if b.Table() != nil {
		v.Table = b.Table().Name()
		if err := v.scanTable(ctx); err != nil {
			return nil, err
		}
	}
	if err := v.add(ctx, within); err != nil {
		return nil, err
	}
	inScope := maps.Clone(v.found)
	backends := v.backendsOf(inScope)
	if rest, isAny := v.restOf(backends); isAny {
		if err := v.add(ctx, rest); err != nil {
			return nil, err
		}
	}
	if err := v.readUnread(ctx); err != nil {
		return nil, err
	}
	v.divide(inScope)
	repository.record(v.Fleet, backends)
	return v.Fleet, nil
}

func (v *survey) scanTable(ctx context.Context) error {
	bucket := v.backend.Bucket().Name() + "/"
	for item, err := range v.backend.Table().Scan(ctx, bucket, v.scanned) {
		if err != nil {
			return err
		}
		if key := strings.TrimPrefix(item.Path, bucket); key != "" {
			v.items[key] = append(v.items[key], item)
		}
	}
	return nil
}

// add finds the states of a scope.
func (v *survey) add(ctx context.Context, within scope.Scope) error {
	keys := slices.Collect(maps.Keys(v.items))
	for _, d := range v.declarations {
		// A backend's default workspace can be locked and written even if it has no state yet.
		if key, ok := d.OwnKey(); ok && (d.Writes() || within.Declaring != nil) {
			keys = append(keys, key)
		}
	}
	if within.Only != "" {
		keys = append(keys, within.Only)
	}
	slices.Sort(keys)
	located, err := v.locate(ctx, slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return !within.MayHave(key) }))
	if err != nil {
		return err
	}
	wanted := map[string]bool{}
	for _, at := range located {
		wanted[at.Key] = wanted[at.Key] || within.Contains(at.Key) || at.Alias != "" && within.Contains(at.Alias)
	}
	for _, at := range located {
		if wanted[at.Key] {
			v.addAlias(v.state(at.Key), at.Alias)
			v.unread[at.Key] = v.unread[at.Key] || within.Only != "" || at.Alias != ""
		}
	}
	if within.Only != "" {
		return nil
	}
	return v.list(ctx, within)
}

// locate finds the object of each key. Only a key with "./" or the like costs a request.
func (v *survey) locate(ctx context.Context, keys []string) ([]cutover.Status, error) {
	located := make([]cutover.Status, len(keys))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for i, key := range keys {
		if located[i].Key = key; state.CleanKey(key) != key && v.Table != "" {
			group.Go(func() (err error) {
				located[i], err = v.migrator().Locate(ctx, key)
				return err
			})
		}
	}
	return located, group.Wait()
}

func (v *survey) state(key string) *State {
	if v.found[key] == nil {
		v.found[key] = &State{Status: cutover.Status{Key: key}, Bucket: v.backend.Bucket().Name()}
		v.addAlias(v.found[key], "")
	}
	return v.found[key]
}

// addAlias gives a state what the table and the declarations have under one of its keys.
func (v *survey) addAlias(s *State, alias string) {
	if slices.ContainsFunc(s.byKey, func(known *cutover.Status) bool { return known.Alias == alias }) {
		return
	}
	status, key := &cutover.Status{Key: s.Key, Alias: alias}, cmp.Or(alias, s.Key)
	s.byKey = slices.Insert(s.byKey, 0, status)
	for _, item := range v.items[key] {
		switch {
		case item.Lock == nil:
			status.Recorded = item.Digest
		case item.Lock.Seal:
			status.Sealed = true
		default:
			v.unread[s.Key] = true
		}
	}
	for _, d := range v.declared.Find(key) {
		if alias == "" || !slices.Contains(s.Declarations, d) {
			s.Declarations = append(s.Declarations, d)
		}
	}
}

func (v *survey) list(ctx context.Context, within scope.Scope) error {
	ignored := map[string]bool{}
	for _, prefix := range within.Prefixes {
		for page, err := range v.backend.Bucket().Pages(ctx, prefix) {
			if err != nil {
				return err
			}
			for _, object := range page {
				key, isLockfile := strings.CutSuffix(object.Key, s3store.LockSuffix)
				switch {
				case key == "" || strings.HasSuffix(key, "/") || !within.Contains(key):
				case isLockfile:
					v.unread[v.state(key).Key] = true
					delete(ignored, key)
				case v.found[key] != nil || strings.HasSuffix(key, stateSuffix) || len(v.declared.Find(key)) > 0:
					for _, status := range v.state(key).byKey {
						status.ETag = object.ETag
					}
				case !s3store.IsCompanion(key):
					ignored[key] = true
				}
			}
			v.scanned(len(page))
		}
	}
	v.Ignored += len(ignored)
	return nil
}

// backendsOf returns the backends that write any of the states.
func (v *survey) backendsOf(states map[string]*State) map[scan.Declaration]bool {
	backends := map[scan.Declaration]bool{}
	for _, s := range states {
		declarations := s.Declarations
		if v.within.Declaring != nil {
			// Another backend with the same key has a scope, and credentials, of its own.
			declarations = nil
			for _, key := range s.keys() {
				declarations = append(declarations, v.within.Declaring(key)...)
			}
		}
		for _, d := range where(declarations, scan.Declaration.Writes) {
			backends[d] = true
		}
	}
	return backends
}

// restOf returns the backends' states that lie outside the scope, if there can be any.
func (v *survey) restOf(backends map[scan.Declaration]bool) (rest scope.Scope, isAny bool) {
	if v.within.EveryWorkspace {
		return scope.Scope{}, false
	}
	isListed := func(prefix string) bool {
		return v.within.IsPrefix() && slices.ContainsFunc(v.within.Prefixes, func(listed string) bool { return strings.HasPrefix(prefix, listed) })
	}
	rest = scope.Of(slices.Collect(maps.Keys(backends)), "")
	rest.Prefixes, rest.Declaring = slices.DeleteFunc(rest.Prefixes, isListed), nil
	return rest, len(rest.Prefixes) > 0
}

// readUnread reads the locks, and looks for each object that no listing has shown.
func (v *survey) readUnread(ctx context.Context) error {
	var states []*State
	for key, unread := range v.unread {
		if unread {
			states = append(states, v.found[key])
		}
	}
	if v.Table != "" {
		return examine(ctx, states, v.migrator().ReadLock)
	}
	return examine(ctx, states, func(ctx context.Context, s *cutover.Status) (err error) {
		if s.Lock, err = v.backend.Locker().Inspect(ctx, s.Key); err == nil && !s.Exists() {
			s.ETag, err = v.backend.States().ETag(ctx, s.Key)
		}
		return err
	})
}

// divide judges what was found as far as the ETags allow, and sorts it into States and LeftOut.
func (v *survey) divide(inScope map[string]*State) {
	keyIsUnder := func(d scan.Declaration) bool { return v.within.IsPrefix() && d.Writes() && v.within.MayHave(d.Key) }
	for _, key := range slices.Sorted(maps.Keys(v.found)) {
		s := v.found[key]
		for _, status := range s.byKey {
			status.Digest = cutover.Compare(status.Recorded, strings.Trim(status.ETag, `"`))
			// Only a look at the object tells whether its ETag is an MD5.
			if status.Digest == cutover.DigestStale {
				status.Digest = cutover.DigestUnknown
			}
		}
		switch s.sumUp(); {
		case v.within.Only != "" && s.Err != nil && inScope[key] != nil:
			v.States = append(v.States, s)
		case v.within.Only != "" && !s.isStored() && len(s.Declarations) == 0:
		case inScope[key] != nil || slices.ContainsFunc(s.Declarations, keyIsUnder):
			v.States = append(v.States, s)
		default:
			v.LeftOut = append(v.LeftOut, s)
		}
	}
}

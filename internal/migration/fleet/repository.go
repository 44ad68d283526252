package fleet

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/tf/eval"
	"github.com/statelock/statelock/internal/tf/scan"
)

// A Repository is what a directory declares, and what surveys have found of those states.
// One line can serve many backends in many buckets, so only the whole can tell whether the
// line may go. Surveys may run at the same time, and must end before anything else is asked.
type Repository struct {
	roots        []string
	declarations []scan.Declaration
	byBucket     map[string][]scan.Declaration
	unresolved   []scan.Problem

	// byTableLine has the declarations that each dynamodb_table line serves.
	byTableLine map[eval.Place][]scan.Declaration
	// untraced are the backends whose table could come from any line.
	untraced  []scan.Declaration
	realPaths map[string]string
	obstacles map[eval.Place]string
	doubts    map[eval.Place]string

	mu sync.Mutex
	// states has all the states of each declaration that was surveyed with its own table.
	states map[scan.Declaration][]*State
}

// NewRepository takes the result of a scan of the roots.
func NewRepository(roots []string, declarations []scan.Declaration, unresolved []scan.Problem) *Repository {
	r := &Repository{
		declarations: declarations, unresolved: unresolved, byBucket: map[string][]scan.Declaration{}, byTableLine: map[eval.Place][]scan.Declaration{},
		realPaths: map[string]string{}, obstacles: map[eval.Place]string{}, doubts: map[eval.Place]string{}, states: map[scan.Declaration][]*State{},
	}
	for _, root := range roots {
		r.roots = append(r.roots, r.realPath(root))
	}
	for _, d := range declarations {
		r.byBucket[d.Bucket] = append(r.byBucket[d.Bucket], d)
		if d.DynamoDBTable == "" {
			continue
		}
		r.byTableLine[r.lineOf(d.TableAt)] = append(r.byTableLine[r.lineOf(d.TableAt)], d)
		if d.Varies != "" {
			r.doubts[r.lineOf(d.TableAt)] = d.Varies + " of " + d.Dir + ", so the line may serve states that were not seen; " +
				"list every value in --stacks FILE, and seal again"
		}
		if d.TableAt.Form == scan.Untraced {
			r.untraced = append(r.untraced, d)
		}
	}
	return r
}

// ForeignReaders returns the readers that name a table, and whose state no backend here declares.
func (r *Repository) ForeignReaders() []scan.Declaration {
	written := map[string]scope.Index{}
	for bucket, declarations := range r.byBucket {
		written[bucket] = scope.NewIndex(where(declarations, scan.Declaration.Writes))
	}
	return where(r.declarations, func(d scan.Declaration) bool {
		key, ok := d.OwnKey()
		return ok && !d.Writes() && d.DynamoDBTable != "" && len(written[d.Bucket].Find(key)) == 0
	})
}

// record notes a survey's states, which include every workspace of the backends.
func (r *Repository) record(f *Fleet, backends map[scan.Declaration]bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range slices.Concat(f.States, f.LeftOut) {
		for _, d := range s.Declarations {
			if d.Names(f.Table) && (backends[d] || !d.Writes()) {
				r.states[d] = append(r.states[d], s)
			}
		}
	}
}

// realPath follows links, since a linked file is one file that serves many directories.
func (r *Repository) realPath(path string) string {
	if r.realPaths[path] == "" {
		r.realPaths[path] = eval.RealPath(path)
	}
	return r.realPaths[path]
}

func (r *Repository) lineOf(o scan.Origin) eval.Place {
	return eval.Place{File: r.realPath(o.File), Line: o.Line}
}

// isOutside reports whether the origin is a file that none of the scan's roots holds.
func (r *Repository) isOutside(o scan.Origin) bool {
	return o.Line > 0 && !slices.ContainsFunc(r.roots, func(root string) bool { return eval.IsWithin(root, r.realPath(o.File)) })
}

// Obstacle says why the line that gives d its table must stay for now, or returns "". Without
// that line its backends take only the lockfile, so every one of their states must be sealed.
func (r *Repository) Obstacle(d scan.Declaration) string {
	line := r.lineOf(d.TableAt)
	if _, known := r.obstacles[line]; !known {
		r.obstacles[line] = r.findObstacle(r.byTableLine[line])
	}
	return r.obstacles[line]
}

// Doubt says why the line that gives d its table may serve states that the scan did not see, or
// returns "". Only the user can know that those are sealed.
func (r *Repository) Doubt(d scan.Declaration) string { return r.doubts[r.lineOf(d.TableAt)] }

// HasUnresolved reports whether the scan may have missed a declaration.
func (r *Repository) HasUnresolved() bool { return len(r.unresolved) > 0 }

func (r *Repository) findObstacle(served []scan.Declaration) string {
	origin := served[0].TableAt
	for _, d := range served {
		if obstacle := r.firstUnsealed(d); obstacle != "" {
			return "it serves " + obstacle
		}
	}
	if r.isOutside(origin) {
		return "it lies outside the directory that was scanned, and may serve other states"
	}
	for _, d := range r.untraced {
		if !mayTakeTableFrom(d, served) || slices.Contains(served, d) {
			continue
		}
		if obstacle := r.firstUnsealed(d); obstacle != "" {
			return "it may also serve " + obstacle
		} else if !d.UseLockfile {
			return "it may also serve " + d.Dir + ", which has no use_lockfile = true"
		}
	}
	for _, p := range r.unresolved {
		// A backend whose state each run chooses has been traced to its own line, which has a doubt.
		if !errors.Is(p, scan.ErrChosen) && r.mayServe(served, p) {
			return "it may also serve " + p.Dir + ", which is unresolved"
		}
	}
	return ""
}

// firstUnsealed names a state of d that is not known to be sealed, or returns "".
func (r *Repository) firstUnsealed(d scan.Declaration) string {
	if len(r.states[d]) == 0 {
		return "s3://" + d.Bucket + "/" + d.Key + ", which is not known to be sealed"
	}
	for _, s := range r.states[d] {
		if !s.shutsTableOut() {
			return "s3://" + s.Bucket + "/" + s.Key + ", which is not sealed"
		}
	}
	return ""
}

// mayTakeTableFrom reports whether the line of served could be where d, which is untraced, has its table from.
func mayTakeTableFrom(d scan.Declaration, served []scan.Declaration) bool {
	if d.Kind == scan.KindTerragrunt {
		return served[0].TableAt.Form == scan.InRemoteState
	}
	return servesSharedFile(served)
}

func servesSharedFile(served []scan.Declaration) bool {
	return slices.ContainsFunc(served, func(d scan.Declaration) bool { return d.TableAt.Form == scan.InSharedFile })
}

// mayServe reports whether the line of served could also be used by a declaration that is unresolved.
func (r *Repository) mayServe(served []scan.Declaration, p scan.Problem) bool {
	file, dir := r.realPath(served[0].TableAt.File), r.realPath(p.Dir)
	if isReader := !served[0].Writes(); isReader || p.Kind == scan.KindRemoteState {
		return false // A reader takes no lock, so no update can be lost through it.
	}
	// A directory that cannot be read may hold anything.
	mayBeUnit := p.Kind == scan.KindTerragrunt || errors.Is(p, fs.ErrPermission)
	for _, d := range served {
		linked := r.realPath(filepath.Join(p.Dir, filepath.Base(d.TableAt.File)))
		if r.realPath(d.Dir) == dir || linked == file || r.realPath(p.File) == file {
			return true
		}
		// A file with a key is shared all the same if the blocks have their own buckets or workspace prefixes.
		if d.TableAt.Form == scan.InOwnFile && (!eval.IsWithin(r.realPath(d.Dir), file) || eval.IsWithin(r.realPath(d.Dir), dir)) {
			return true
		}
		// A unit's own file can be included only by the units below it.
		if mayBeUnit && d.Kind == scan.KindTerragrunt && (filepath.Dir(file) != r.realPath(d.Dir) || eval.IsWithin(filepath.Dir(file), dir)) {
			return true
		}
	}
	return servesSharedFile(served)
}

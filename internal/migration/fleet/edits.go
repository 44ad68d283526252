package fleet

import (
	"cmp"
	"slices"

	"github.com/statelock/statelock/internal/tf/edit"
	"github.com/statelock/statelock/internal/tf/eval"
	"github.com/statelock/statelock/internal/tf/scan"
)

// The outcomes that only an Edit has.
const (
	// NotYet is an edit that is not safe now.
	NotYet Outcome = "not-yet"
	// ByHand is an edit that is due, but that cannot be made for the user.
	ByHand Outcome = "by-hand"
)

// An Edit is a change to one line that the migration needs.
type Edit struct {
	edit.Change
	// File is as the scan writes it.
	File    string
	Outcome Outcome
	// Reason is set unless the edit is Planned or Changed.
	Reason string

	// InScript is set if File is the stacks file, so that the edit belongs in the script that calls init.
	InScript bool

	// path is File with links followed.
	path string
	// lockfiles are the additions without which a removal would leave a backend with no lock.
	lockfiles []*Edit
}

// whyByHand has the forms that hold no line to edit.
var whyByHand = map[scan.Form]string{
	scan.InGenerated: "it is in text that Terragrunt generates",
	scan.InOption:    "it is given to init as an option",
	scan.InStacks:    "the script that calls init passes it, and the stacks file only reports that",
	scan.Untraced:    "it is computed, or known only from what init recorded",
}

// Edits returns what is left to change in the repository, sorted by file and line.
func (r *Repository) Edits() (edits []*Edit) {
	additions := map[eval.Place]*Edit{}
	for _, d := range r.declarations {
		if !needsLockfile(d) {
			continue
		}
		line := r.lineOf(d.LockfileAt)
		if additions[line] == nil {
			additions[line] = r.editAt(d.LockfileAt, edit.AddLockfile)
			edits = append(edits, additions[line])
			for _, other := range r.untraced {
				if served := r.byTableLine[line]; len(served) > 0 && mayTakeTableFrom(other, served) {
					r.checkLockfile(additions[line], other)
				}
			}
		}
		r.checkLockfile(additions[line], d)
	}
	for _, served := range r.byTableLine {
		removal := r.editAt(served[0].TableAt, edit.RemoveTable)
		if doubt := r.Doubt(served[0]); doubt != "" {
			removal.Outcome, removal.Reason = ByHand, doubt
		}
		for _, d := range where(served, needsLockfile) {
			removal.lockfiles = append(removal.lockfiles, additions[r.lineOf(d.LockfileAt)])
		}
		removal.waitForLockfiles()
		if obstacle := r.Obstacle(served[0]); obstacle != "" {
			removal.Outcome, removal.Reason = NotYet, obstacle
		}
		edits = append(edits, removal)
	}
	slices.SortFunc(edits, func(a, b *Edit) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Kind, b.Kind))
	})
	return edits
}

func needsLockfile(d scan.Declaration) bool { return d.Writes() && !d.UseLockfile }

// waitForLockfiles holds a removal back unless its backends are sure to have a lockfile. A file is
// replaced whole or not at all, so only an addition to the same file can be counted on.
func (e *Edit) waitForLockfiles() {
	if slices.ContainsFunc(e.lockfiles, func(add *Edit) bool { return add.Outcome != Planned || add.path != e.path }) {
		e.Outcome, e.Reason = NotYet, "its backend needs use_lockfile = true first"
	}
}

func (r *Repository) editAt(at scan.Origin, kind edit.Kind) *Edit {
	e := &Edit{Change: edit.Change{Kind: kind, Line: at.Line}, File: at.File, Outcome: Planned, InScript: at.Form == scan.InStacks, path: r.realPath(at.File)}
	if reason := whyByHand[at.Form]; reason != "" {
		e.Outcome, e.Reason = ByHand, reason
	} else if r.isOutside(at) {
		e.Outcome, e.Reason = ByHand, "the file lies outside the directory that was scanned"
	}
	return e
}

// checkLockfile stops an addition that would break one of the backends that it reaches.
func (r *Repository) checkLockfile(add *Edit, d scan.Declaration) {
	hasLiteralState := slices.ContainsFunc(r.states[d], func(s *State) bool { return s.Key == d.Key })
	switch {
	case !needsLockfile(d):
	case d.NoLockfileYet != "":
		add.Outcome, add.Reason = ByHand, d.NoLockfileYet
	case d.Key != d.CleanKey() && !hasLiteralState:
		add.Outcome, add.Reason = ByHand, "clients that have it take the key of "+d.Dir+" literally, and would find no state; "+
			"seal the state, and then write the key as "+d.CleanKey()
	}
}

// An EditedFile is a file with the edits that can be made to it now. They are not saved yet.
type EditedFile struct {
	file  *edit.File
	edits []*Edit
}

// Prepare makes the Planned edits in memory, and marks as ByHand those that their file cannot take.
func Prepare(edits []*Edit) (files []*EditedFile) {
	var paths []string
	byPath := map[string][]*Edit{}
	for _, e := range edits {
		if e.Outcome != Planned {
			continue
		}
		if byPath[e.path] == nil {
			paths = append(paths, e.path)
		}
		byPath[e.path] = append(byPath[e.path], e)
	}
	for _, path := range paths {
		file, err := edit.Open(path)
		f := &EditedFile{file: file, edits: byPath[path]}
		if err == nil {
			err = file.Set(f.keepPossible())
		}
		if err != nil {
			f.settle(ByHand, err.Error())
		} else if len(f.edits) > 0 {
			files = append(files, f)
		}
	}
	return files
}

// keepPossible drops the edits that the file cannot take, and any removal that counted on one. It returns the rest.
func (f *EditedFile) keepPossible() (changes []edit.Change) {
	for _, e := range f.edits {
		if err := f.file.Check(e.Change); err != nil {
			e.Outcome, e.Reason = ByHand, err.Error()
		}
	}
	var kept []*Edit
	for _, e := range f.edits {
		e.waitForLockfiles()
		if e.Outcome == Planned {
			kept, changes = append(kept, e), append(changes, e.Change)
		}
	}
	f.edits = kept
	return changes
}

func (f *EditedFile) settle(outcome Outcome, reason string) {
	for _, e := range f.edits {
		e.Outcome, e.Reason = outcome, reason
	}
}

// Diff returns the edits as a unified diff.
func (f *EditedFile) Diff() string { return f.file.Diff(f.edits[0].File) }

// Save replaces the file, and marks its edits as Changed or Failed.
func (f *EditedFile) Save() {
	if err := f.file.Save(); err != nil {
		f.settle(Failed, err.Error())
	} else {
		f.settle(Changed, "")
	}
}

package fleet

import "github.com/statelock/statelock/internal/tf/edit"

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
		if e.waitForLockfiles(); e.Outcome == Planned {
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

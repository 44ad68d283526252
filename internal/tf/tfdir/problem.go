package tfdir

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/hashicorp/hcl/v2"

	"github.com/statelock/statelock/internal/text"
)

// The causes of a Problem that callers within the package test for.
var (
	errNoBackend    = errors.New("no backend")
	errOtherBackend = errors.New("not an s3 backend")
	errPartial      = errors.New("no bucket or key")
	errIncomplete   = errors.New("no bucket or key, even with a backend file")
	errUnknownValue = errors.New("a value cannot be resolved")
	errNotRendered  = errors.New("terragrunt gave no answer")
	errTofuOnly     = errors.New("only OpenTofu can read the backend")
	errStale        = errors.New("differs from the initialised backend")
)

// ErrNotAStack is in the error for a directory that declares no backend, and was initialised with none.
var ErrNotAStack = fmt.Errorf("%w, and no record of one", errNoBackend)

// Problem is something that could not be resolved, and what to do about it.
type Problem struct {
	// File is a path, or the name of a flag or an environment variable.
	File string
	// Line is 0 where there is none.
	Line int
	// Message is one line, safe to print.
	Message string
	// Dir and Kind are set by Scan. They say whose declaration is unresolved, wherever File lies.
	Dir  string
	Kind Kind

	cause error
}

func (p Problem) Error() string { return place{p.File, p.Line}.String() + ": " + p.Message }

func (p Problem) Unwrap() error { return p.cause }

// place is where something was written.
type place struct {
	file string
	line int
}

func placeOf(r hcl.Range) place { return place{r.Filename, r.Start.Line} }

func (p place) String() string {
	if p.line == 0 {
		return text.Escape(p.file)
	}
	return fmt.Sprintf("%s:%d", text.Escape(p.file), p.line)
}

func (p place) because(cause error, format string, args ...any) error {
	return Problem{File: p.file, Line: p.line, Message: text.Escape(fmt.Sprintf(format, args...)), cause: cause}
}

func (p place) problem(format string, args ...any) error { return p.because(nil, format, args...) }

func (p place) warning(format string, args ...any) string { return p.problem(format, args...).Error() }

// diagnosed reports the first error by its summary alone, since HCL's details
// may quote a value.
func (p place) diagnosed(diags hcl.Diagnostics) error {
	for _, diag := range diags {
		if diag.Severity != hcl.DiagError {
			continue
		}
		if diag.Subject != nil && p.line == 0 {
			p.line = diag.Subject.Start.Line
		}
		return p.problem("%s; correct the syntax (terraform validate says more)", diag.Summary)
	}
	return nil
}

func unreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return place{file: path}.because(err, "cannot be read: %v", err)
}

// asProblem gives an error that has no place of its own the place of path.
func asProblem(path string, err error) Problem {
	if problem, ok := errors.AsType[Problem](err); ok {
		return problem
	}
	return Problem{File: path, Message: text.Escape(err.Error()), cause: err}
}

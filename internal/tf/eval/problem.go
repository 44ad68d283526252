package eval

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/hashicorp/hcl/v2"

	"github.com/statelock/statelock/internal/text"
)

// A Place is where something was written.
type Place struct {
	// File is a path, or the name of a flag or an environment variable.
	File string
	// Line is 0 where there is none.
	Line int
}

// PlaceOf returns where a range of HCL begins.
func PlaceOf(r hcl.Range) Place { return Place{r.Filename, r.Start.Line} }

func (p Place) String() string {
	if p.Line == 0 {
		return text.Escape(p.File)
	}
	return fmt.Sprintf("%s:%d", text.Escape(p.File), p.Line)
}

// A Problem is something that could not be resolved, and what to do about it.
type Problem struct {
	Place
	// Message is one line that is safe to print. It holds no secret.
	Message string

	cause error
}

func (p Problem) Error() string { return p.String() + ": " + p.Message }

func (p Problem) Unwrap() error { return p.cause }

// Because returns a Problem at p that wraps cause.
func (p Place) Because(cause error, format string, args ...any) error {
	return Problem{Place: p, Message: text.Escape(fmt.Sprintf(format, args...)), cause: cause}
}

// Errorf returns a Problem at p.
func (p Place) Errorf(format string, args ...any) error { return p.Because(nil, format, args...) }

// Diagnosed reports the first error by its summary alone, since HCL's details
// may quote a value.
func (p Place) Diagnosed(diags hcl.Diagnostics) error {
	for _, diag := range diags {
		if diag.Severity != hcl.DiagError {
			continue
		}
		if diag.Subject != nil && p.Line == 0 {
			p.Line = diag.Subject.Start.Line
		}
		return p.Errorf("%s; correct the syntax (terraform validate says more)", diag.Summary)
	}
	return nil
}

// Unreadable returns the Problem for a file or a directory that cannot be read.
func Unreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Place{File: path}.Because(err, "cannot be read: %v", err)
}

// AsProblem returns the Problem in err. An error that has no place of its own gets that of path.
func AsProblem(path string, err error) Problem {
	if problem, ok := errors.AsType[Problem](err); ok {
		return problem
	}
	return Problem{Place: Place{File: path}, Message: text.Escape(err.Error()), cause: err}
}

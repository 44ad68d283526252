package eval

import (
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// An Env holds environment variables by name. It is never changed once made.
type Env map[string]string

// NewEnv takes NAME=VALUE items, later over earlier. Nil means the process's.
func NewEnv(environ []string) Env {
	if environ == nil {
		environ = os.Environ()
	}
	env := Env{}
	for _, variable := range environ {
		if name, value, _ := strings.Cut(variable, "="); name != "" {
			env[name] = value
		}
	}
	return env
}

// Lookup is os.LookupEnv.
func (e Env) Lookup(name string) (string, bool) {
	value, ok := e[name]
	if !ok && runtime.GOOS == "windows" {
		for other, value := range e {
			if strings.EqualFold(other, name) {
				return value, true
			}
		}
	}
	return value, ok
}

// Get is os.Getenv.
func (e Env) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// With returns a copy in which more is set too.
func (e Env) With(more Env) Env {
	merged := Env{}
	maps.Copy(merged, e)
	maps.Copy(merged, more)
	return merged
}

// List returns sorted NAME=VALUE items.
func (e Env) List() []string {
	list := make([]string, 0, len(e))
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, name+"="+e[name])
	}
	return list
}

// ForConfig returns the value of backend.Config.Environ, which is nil for the process's own.
func (e Env) ForConfig() []string {
	if maps.Equal(e, NewEnv(nil)) {
		return nil
	}
	return e.List()
}

// ResolvePath expands a leading ~ and makes a relative path relative to dir.
func (e Env) ResolvePath(dir, path string) string {
	home := e.Get("HOME")
	if runtime.GOOS == "windows" {
		home = e.Get("USERPROFILE")
	}
	if rest, ok := strings.CutPrefix(path, "~"); ok && home != "" && (rest == "" || os.IsPathSeparator(rest[0])) {
		return filepath.Join(home, rest)
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// ConfigPath is ResolvePath for a backend argument, in which the clients expand $NAME too.
func (e Env) ConfigPath(dir, path string) string {
	return EscapeDollars(e.ResolvePath(dir, os.Expand(path, e.Get)))
}

// EscapeDollars keeps backend.Open from expanding a path a second time.
func EscapeDollars(path string) string { return strings.ReplaceAll(path, "$", "$$") }

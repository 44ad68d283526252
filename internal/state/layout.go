package state

import (
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/statelock/statelock/lock"
)

const (
	// DefaultWorkspace is the workspace whose state is at the configured key itself.
	DefaultWorkspace = "default"
	// defaultPrefix is Terraform's workspace_key_prefix.
	defaultPrefix = "env:"
)

// A Layout maps workspaces to keys as Terraform does.
type Layout struct {
	Key    string
	Prefix string
}

// NewLayout takes a nil prefix as defaultPrefix.
func NewLayout(key string, prefix *string) Layout {
	if prefix == nil {
		return Layout{Key: key, Prefix: defaultPrefix}
	}
	return Layout{Key: key, Prefix: *prefix}
}

// CheckPrefix refuses a prefix that Terraform refuses.
func (l Layout) CheckPrefix() error {
	if strings.HasPrefix(l.Prefix, "/") || strings.HasSuffix(l.Prefix, "/") {
		return fmt.Errorf(`%w: workspace_key_prefix must not start or end with "/"`, lock.ErrInvalid)
	}
	return nil
}

// StateKey returns the key of a workspace's state.
func (l Layout) StateKey(workspace string) (string, error) {
	if workspace == DefaultWorkspace {
		return l.Key, nil
	}
	// Terraform's rule, and not the two names that cleaning the path would swallow.
	if workspace == "" || workspace == "." || workspace == ".." || url.PathEscape(workspace) != workspace {
		return "", fmt.Errorf(`%w: %q is not a workspace's name, which must need no escaping in a URL path; the usual one is "default"`,
			lock.ErrInvalid, workspace)
	}
	return path.Join(l.Prefix, workspace, l.Key), nil
}

// WorkspacesPrefix returns what the keys of all workspaces but the default start with.
func (l Layout) WorkspacesPrefix() string {
	if cleaned := path.Clean(l.Prefix); cleaned != "." {
		return cleaned + "/"
	}
	return ""
}

// Workspace returns the workspace whose state has this key, if there is one.
func (l Layout) Workspace(key string) (string, bool) {
	if key == l.Key {
		return DefaultWorkspace, true
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(key, l.WorkspacesPrefix()), "/")
	if expected, err := l.StateKey(name); err != nil || expected != key {
		return "", false
	}
	return name, true
}

// CleanKey returns where Terraform 1.5 keeps the state whose backend has this key. It drops
// "./", "//" and the like from the object's key, but not from the table's LockID. Later
// clients drop them from neither.
func CleanKey(key string) string {
	cleaned := path.Clean("/" + key)[1:]
	if strings.HasSuffix(key, "/") {
		return cleaned + "/"
	}
	return cleaned
}

package state

import (
	"context"
	"log/slog"
)

// An Inheritor is Objects whose states have encryption and tags of their own.
type Inheritor interface {
	// Inherit returns Objects that store everything with the encryption and the tags that the state
	// at key has now. Encryption or tags that are configured take the place of the state's. Unless
	// it is empty, fallbackVersion names a version of the state that supplies the encryption if the
	// current one has none, and the tags if there is no current one.
	Inherit(ctx context.Context, key, fallbackVersion string, logger *slog.Logger) (Objects, error)
}

// Inherit returns Objects as [Inheritor] describes them. Use them to store a copy of the state at key.
func (s *Store) Inherit(ctx context.Context, key, fallbackVersion string) (Objects, error) {
	if objects, ok := s.Objects.(Inheritor); ok {
		return objects.Inherit(ctx, key, fallbackVersion, s.Logger)
	}
	return s.Objects, nil
}

// Inherit makes the session's writes keep the encryption and tags of the stored state, as
// [Inheritor] describes. Call it before writing a state that belongs to someone else's
// configuration, whose settings may be missing from ours.
func (s *Session) Inherit(ctx context.Context, fallbackVersion string) error {
	return s.exclusively(ctx, func(ctx context.Context) error {
		objects, err := s.store.Inherit(ctx, s.key, fallbackVersion)
		if err == nil {
			s.store.Objects = objects
		}
		return err
	})
}

package fleet

import (
	"context"
	"slices"

	"github.com/statelock/statelock/internal/migration/cutover"
)

// Unverified returns the states whose digests the survey could not show to be sound.
func (f *Fleet) Unverified() []*State {
	return slices.DeleteFunc(slices.Clone(f.States), func(s *State) bool { return s.Digest.Sound() || s.Err != nil })
}

// Verify judges the digests of Unverified, and calls done for each. It downloads a
// state only if its ETag is not an MD5, and then once for each digest unless it changes.
func (f *Fleet) Verify(ctx context.Context, done func(n int)) error {
	clock := f.backend.Retry().Clock
	until := clock.Now().Mono + cutover.WriterPause // One pause serves all the states.
	return examine(ctx, f.Unverified(), func(ctx context.Context, status *cutover.Status) error {
		if status.Alias == "" {
			defer done(1)
		}
		if status.Digest.Sound() {
			return nil
		}
		err := f.migrator().Verify(ctx, status, func() error { return clock.Sleep(ctx, max(0, until-clock.Now().Mono)) })
		if err != nil {
			status.Digest = cutover.DigestUnknown
		}
		return err
	})
}

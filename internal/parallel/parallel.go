// Package parallel does one thing to many items, a bounded number at a time.
package parallel

import "golang.org/x/sync/errgroup"

// Each calls do for every item, at most limit at a time. It returns each call's error at the
// index of its item. A failure stops no other call.
func Each[T any](limit int, items []T, do func(i int, item T) error) []error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error {
			errs[i] = do(i, item)
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	return errs
}

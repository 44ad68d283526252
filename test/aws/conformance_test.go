package aws_test

import (
	"context"
	"errors"
	"iter"
	"strings"
	"testing"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/lock"
	"github.com/statelock/statelock/lock/locktest"
)

func conforms(t *testing.T, scratch prefix) {
	conformsIn := func(t *testing.T, mode clients.Mode) {
		locktest.Run(t, func(t *testing.T) lock.Locker {
			under := string(scratch.fresh())
			config := backend.Config{Bucket: *bucket, Key: under + "app.tfstate", UseLockfile: mode != clients.Table, Environ: account.Env()}
			if mode != clients.Lockfile {
				config.DynamoDBTable = *table
			}
			b, err := backend.Open(t.Context(), config)
			testbed.Must(t, err)
			t.Cleanup(b.Close)
			return prefixed{b.Locker(), under}
		})
	}
	for _, mode := range clients.Modes {
		t.Run(string(mode), func(t *testing.T) { conformsIn(t, mode) })
	}
}

// prefixed shows the keys under a prefix as a store of their own, which the suite needs for each of its tests.
type prefixed struct {
	locker lock.Locker
	prefix string
}

func (p prefixed) relative(entry lock.Entry) lock.Entry {
	entry.Key = strings.TrimPrefix(entry.Key, p.prefix)
	return entry
}

func (p prefixed) Lock(ctx context.Context, key string, req lock.Request) (lock.Hold, error) {
	if key != "" { // The suite expects an empty key to be refused.
		key = p.prefix + key
	}
	hold, err := p.locker.Lock(ctx, key, req)
	if held, ok := errors.AsType[*lock.HeldError](err); ok {
		held.Entry = p.relative(held.Entry)
	}
	return hold, err
}

func (p prefixed) Inspect(ctx context.Context, key string) (lock.Entry, error) {
	entry, err := p.locker.Inspect(ctx, p.prefix+key)
	return p.relative(entry), err
}

func (p prefixed) List(ctx context.Context, prefix string) iter.Seq2[lock.Entry, error] {
	return func(yield func(lock.Entry, error) bool) {
		for entry, err := range p.locker.List(ctx, p.prefix+prefix) {
			if !yield(p.relative(entry), err) {
				return
			}
		}
	}
}

func (p prefixed) ForceUnlock(ctx context.Context, seen lock.Entry) error {
	seen.Key = p.prefix + seen.Key
	return p.locker.ForceUnlock(ctx, seen)
}

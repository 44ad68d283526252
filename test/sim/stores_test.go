package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/lock"
)

const (
	bucket = "bucket"
	table  = "locks"
	key    = "app.tfstate"
	// always is the condition of a request that has none, and never one that is false.
	always, never = "*", "!"
)

// A server is a kind of S3. The table always enforces every condition.
type server string

const (
	aws server = "AWS"
	// minio is release 2025.01, whose swap creates an absent key, and its delete ignores the condition.
	minio server = "MinIO"
	// oldMinio also lets a create overwrite.
	oldMinio server = "MinIO 2024.02"
	// noSwap is minio, except that a swap always overwrites.
	noSwap server = "a store that ignores If-Match"
	// refusesSwaps is minio, except that it refuses every swap, even on the right revision.
	refusesSwaps server = "a store that refuses If-Match"
)

func (s server) canLock() bool { return s == aws || s == minio }

// A version is one applied write. The zero version stands for an absent object.
type version struct {
	revision string
	// record is a lock's content, and data that of a state or digest.
	record record.Record
	data   string
	// ticket is set on a digest's reserved place, which counts as absent.
	ticket string
	// queue is the body of a queue, and data then has its waiters' IDs.
	queue []byte

	writer *job
	stored interval
	// sent is when its writer made the call, and acknowledged when that returned success.
	sent, acknowledged time.Duration
	// condition is what it asked for, and replaced the version that was really there.
	condition string
	replaced  *version
	// late is set if it arrived after its writer had stopped waiting, or lost the lock.
	late bool
	// cleared is when a state's writer last deleted the digest before sending it.
	cleared time.Duration
	// compared is the ETag that a state's writer read last before sending it, and
	// unchecked is set if that was the only check that it passed.
	compared  *string
	unchecked bool
}

func (v *version) exists() bool { return v.revision != "" }

// tookOver reports whether the version, or one that it renews, replaced another job's.
func (v *version) tookOver() bool {
	return v.replaced.exists() && (v.replaced.writer != v.writer || v.replaced.tookOver())
}

func (v *version) String() string {
	switch {
	case v.ticket != "":
		return "a ticket"
	case !v.exists():
		return "nothing"
	case v.record.Seal:
		return "the seal of " + v.writer.id
	case v.data != "":
		return v.data
	}
	return fmt.Sprintf("%s#%d", v.writer.id, v.record.Serial)
}

func (w *world) current(at place) *version { return w.versions[at][len(w.versions[at])-1] }

// accepts reports whether the store goes through with a change on this condition.
func (w *world) accepts(r *request, condition string) bool {
	old := w.current(r.place)
	switch {
	case w.server == refusesSwaps && !r.place.inTable() && r.verb == put && condition != "" && condition != always:
		return false
	case condition == always || condition == old.revision:
		return true
	case r.place.inTable() || w.server == aws:
		return false
	}
	return r.verb == del || !old.exists() || condition == "" && w.server == oldMinio || condition != "" && w.server == noSwap
}

// change applies a put or a delete, and has the result judged.
func (w *world) change(r *request, condition string, next *version) error {
	old, late := w.current(r.place), ""
	if r.abandoned {
		late = " (late)"
	}
	if !w.accepts(r, condition) {
		w.log("%s: %s %s%s: refused, it has %s", r.job.id, r.verb, r.place, late, old)
		return protocol.ErrRefused
	}
	if r.place == atDigest && r.verb == del && !r.abandoned {
		r.job.cleared = w.now()
	}
	next.writer, next.stored, next.late = r.job, interval{w.now(), forever}, r.abandoned || !r.job.hasLock()
	if r.verb == del {
		next.writer = nil
	}
	old.stored.to, next.condition, next.replaced = w.now(), condition, old
	w.versions[r.place] = append(w.versions[r.place], next)
	w.log("%s: %s %s%s: %s -> %s", r.job.id, r.verb, r.place, late, old, next)
	if r.abandoned {
		w.count(seenLateEffect)
	}
	switch r.place {
	case atLockfile, atItem:
		w.judgeLockChange(r, condition, old, next)
	case atState, atDigest:
		w.judgeStateChange(r, condition, old, next)
	case atQueue: // Anything may happen to it.
	}
	return nil
}

func fetch(ctx context.Context, at place) (found *version, readAt time.Duration, err error) {
	err = send(ctx, at, get, func(r *request) error {
		w := r.job.world
		found, readAt = w.current(at), w.now()
		if at == atLockfile && (r.job.cannotRead.Load() || !found.exists() && r.job.cannotList) {
			w.log("%s: get %s: 403 for %s", r.job.id, at, found)
			return errDenied
		}
		w.log("%s: get %s: %s", r.job.id, at, found)
		return nil
	})
	if err != nil {
		return &version{}, 0, err
	}
	return found, readAt, nil
}

func store(ctx context.Context, at place, condition string, next *version) (string, error) {
	j := jobOf(ctx)
	w := j.world
	next.sent = w.now()
	w.locked(func() { j.firstSent = cmp.Or(j.firstSent, next.sent) })
	if err := send(ctx, at, put, func(r *request) error { return w.change(r, condition, next) }); err != nil {
		return "", err
	}
	w.locked(func() { next.acknowledged = w.now() })
	return next.revision, nil
}

func remove(ctx context.Context, at place, condition string) error {
	return send(ctx, at, del, func(r *request) error { return r.job.world.change(r, condition, &version{}) })
}

// locks is a protocol.Store.
type locks struct {
	world *world
	at    place
}

func (l locks) Traits() protocol.Traits {
	if l.at == atItem {
		return protocol.Traits{Kind: lock.StoreDynamoDB, Bucket: bucket, Table: table, Trusted: true}
	}
	return protocol.Traits{Kind: lock.StoreS3, Bucket: bucket, Trusted: l.world.server == aws}
}

func (l locks) Read(ctx context.Context, _ string) (protocol.Object, error) {
	found, readAt, err := fetch(ctx, l.at)
	object := protocol.Object{Record: found.record, Revision: found.revision}
	if l.at == atLockfile && err == nil {
		jobOf(ctx).lastRead.Store(found)
		if found.exists() {
			object.Modified = l.world.start.Add(found.stored.from).Truncate(time.Second)
			object.ReadAt = l.world.start.Add(readAt).Truncate(time.Second)
		}
	}
	return object, err
}

func (l locks) Put(ctx context.Context, _ string, r record.Record, ifRevision string) (string, error) {
	body, err := record.EncodeLockfile(r)
	if err != nil {
		return "", err
	}
	next := &version{revision: state.Digest(body), record: r}
	if l.at == atItem && r.Nonce != "" {
		next.revision = fmt.Sprint(r.Serial, " ", r.Nonce)
	}
	return store(ctx, l.at, ifRevision, next)
}

func (l locks) Delete(ctx context.Context, _, revision string) error {
	var read *version
	if l.at == atLockfile {
		read = jobOf(ctx).lastRead.Swap(nil) // One read vouches for one delete.
	}
	return send(ctx, l.at, del, func(r *request) error {
		r.vouched = read != nil && read.exists() && read.writer == l.world.writerOf(l.at, revision)
		return l.world.change(r, revision, &version{})
	})
}

func (locks) List(context.Context, string, protocol.Scanned) (map[string]protocol.Object, error) {
	return nil, errors.ErrUnsupported
}

func (w *world) writerOf(at place, revision string) *job {
	for _, v := range w.versions[at] {
		if v.revision == revision {
			return v.writer
		}
	}
	return nil
}

// states is a state.Objects.
type states struct{ world *world }

func (s states) Trusted() bool { return s.world.server == aws }

func (states) Get(ctx context.Context, _ string, into func(int64) (io.Writer, error)) (string, error) {
	found, _, err := fetch(ctx, atState)
	if !found.exists() {
		return "", err
	}
	w, err := into(int64(len(found.data)))
	if err == nil {
		_, err = w.Write([]byte(found.data))
	}
	return found.revision, err
}

func (states) ETag(ctx context.Context, _ string) (string, error) {
	found, _, err := fetch(ctx, atState)
	if err == nil {
		jobOf(ctx).compared = new(found.revision)
	}
	return found.revision, err
}

func (s states) Put(ctx context.Context, _ string, data []byte, ifRevision string) (string, error) {
	j := jobOf(ctx)
	next := &version{revision: state.Digest(data), data: string(data)}
	s.world.locked(func() { next.cleared, next.compared = j.cleared, j.compared })
	return store(ctx, atState, ifRevision, next)
}

func (s states) Overwrite(ctx context.Context, key string, data []byte) (string, error) {
	return s.Put(ctx, key, data, always)
}

func (states) Delete(ctx context.Context, _, etag string) error { return remove(ctx, atState, etag) }

// digests is a state.Digests. A digest's revision is its value.
type digests struct{}

func (digests) Get(ctx context.Context, _ string) (string, error) {
	found, _, err := fetch(ctx, atDigest)
	return found.revision, err
}

func (digests) Reserve(ctx context.Context, _, ticket string) error {
	_, err := store(ctx, atDigest, "", &version{ticket: ticket})
	return err
}

func (digests) Fill(ctx context.Context, _, ticket, digest string) error {
	var inTheWay *version
	err := send(ctx, atDigest, put, func(r *request) error {
		w := r.job.world
		switch inTheWay = w.current(atDigest); {
		case inTheWay.revision == digest:
			return nil
		case inTheWay.ticket == ticket:
			return w.change(r, always, digestVersion(digest))
		case r.abandoned && !inTheWay.exists():
			w.count(seenFencedDigest)
		}
		return w.change(r, never, digestVersion(digest))
	})
	if errors.Is(err, protocol.ErrRefused) && inTheWay.exists() {
		jobOf(ctx).staleDigest = inTheWay
	}
	return err
}

func (digests) Delete(ctx context.Context, _ string) error { return remove(ctx, atDigest, always) }

func digestVersion(digest string) *version { return &version{revision: digest, data: digest[:6]} }

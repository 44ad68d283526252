package state_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/lock"
)

const overLimit = 1<<30 + 1

func allocatedBy(do func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// These two count the whole process's allocations, so they do not run in parallel.

func TestReadRefusesAStateOverTheLimitFromItsHeader(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		w.Header().Set("ETag", `"huge"`)
		w.Header().Set("Content-Length", strconv.Itoa(overLimit))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	b := (&sandbox{Sandbox: clients.Sandbox{TB: t}, cfg: backend.Config{Bucket: "bucket", Key: stateKey, Endpoints: backend.Endpoints{S3: server.URL}}}).open()
	allocated := allocatedBy(func() {
		_, err := b.Read(t.Context(), "default")
		testbed.WantError(t, err, lock.ErrInvalid, "1 GiB")
	})
	testbed.Equal(t, "the requests", requests.Load(), 1)
	testbed.Equal(t, "that under 16 MiB was allocated", allocated < 16<<20, true)
}

func TestWriteRefusesAStateOverTheLimitUnsent(t *testing.T) {
	b := newSandbox(t, clients.Dual)
	b.write("default", "old")
	store, table := b.proxies()
	s := b.hold("default")
	store.ResetLog()
	table.ResetLog()
	huge := make([]byte, overLimit) // Pages that nobody touches take no memory.
	allocated := allocatedBy(func() { testbed.WantError(t, s.Overwrite(t.Context(), huge), lock.ErrInvalid, "1 GiB") })
	testbed.Equal(t, "the requests", len(store.Log())+len(table.Log()), 0)
	testbed.Equal(t, "that under 16 MiB was allocated", allocated < 16<<20, true)
	b.wantStored("old")
}

// A slowLink is an S3 server in virtual time. It moves the state a piece at a time,
// with a pause before each. It takes every write, so it must be declared trusted.
type slowLink struct {
	pause   time.Duration
	objects map[string][]byte
}

const piece = 16 << 10

type pausing struct {
	io.Reader
	ctx   context.Context
	pause time.Duration
}

func (p pausing) Read(buf []byte) (int, error) {
	select {
	case <-time.After(p.pause):
		return p.Reader.Read(buf[:min(len(buf), piece)])
	case <-p.ctx.Done():
		return 0, context.Cause(p.ctx)
	}
}

func (l *slowLink) Do(req *http.Request) (*http.Response, error) {
	paced := func(r io.Reader) io.Reader {
		if strings.HasSuffix(req.URL.Path, stateKey) {
			return pausing{r, req.Context(), l.pause}
		}
		return r
	}
	reply := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody}
	data, exists := l.objects[req.URL.Path]
	switch {
	case req.Method == http.MethodPut:
		var err error
		if data, err = io.ReadAll(paced(req.Body)); err != nil {
			return nil, err
		}
		l.objects[req.URL.Path] = data
	case req.Method == http.MethodDelete:
		delete(l.objects, req.URL.Path)
	case !exists:
		reply.StatusCode, reply.Body = http.StatusNotFound, io.NopCloser(strings.NewReader("<Error><Code>NoSuchKey</Code></Error>"))
	default:
		reply.Body, reply.ContentLength = io.NopCloser(paced(bytes.NewReader(data))), int64(len(data))
		reply.Header.Set("Content-Length", strconv.Itoa(len(data)))
	}
	reply.Header.Set("ETag", strconv.Quote(md5Of(string(data))))
	return reply, nil
}

func holdOverSlowLink(t *testing.T, link *slowLink) *backend.State {
	link.objects = map[string][]byte{}
	b := &sandbox{Sandbox: clients.Sandbox{TB: t}, cfg: backend.Config{
		Bucket: "bucket", Key: stateKey, TrustStore: true,
		AWS: &aws.Config{HTTPClient: link, BaseEndpoint: new(testbed.ClosedEndpoint())},
	}}
	return b.hold("default")
}

func TestTransferThatKeepsMovingIsNeverTimedOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, data := holdOverSlowLink(t, &slowLink{pause: 10 * time.Second}), bytes.Repeat([]byte("x"), 100*piece)
		start := time.Now()
		testbed.Must(t, s.Overwrite(t.Context(), data))
		read, err := s.Read(t.Context())
		testbed.Must(t, err)
		testbed.Equal(t, "that the state came back", bytes.Equal(read, data), true)
		testbed.Equal(t, "that it took over half an hour", time.Since(start) > 30*time.Minute, true)
	})
}

func TestTransferThatStallsIsTimedOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		link := &slowLink{}
		s := holdOverSlowLink(t, link)
		testbed.Must(t, s.Overwrite(t.Context(), []byte("old")))
		link.pause = 24 * time.Hour
		start := time.Now()
		// The caller set no deadline, so the error must not pass for one.
		if _, err := s.Read(t.Context()); err == nil || errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the read gave %v", err)
		}
		testbed.WantError(t, s.Overwrite(t.Context(), []byte("new")), lock.ErrUnknownOutcome)
		testbed.Equal(t, "that both ended within three minutes", time.Since(start) < 3*time.Minute, true)
	})
}

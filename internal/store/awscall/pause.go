package awscall

import (
	"context"
	"io"
	"net/http"
	"sync"
)

type pauseKey struct{}

// PauseBeforeBody returns a context whose requests send their headers, call pause, and
// only then send their bodies. That lets several of them overlap inside a server. If pause
// fails, the request is broken off with no byte of its body sent.
func PauseBeforeBody(ctx context.Context, pause func() error) context.Context {
	return context.WithValue(ctx, pauseKey{}, pause)
}

// applyPause changes req, if its context asks for a pause.
func applyPause(req *http.Request) {
	if pause, ok := req.Context().Value(pauseKey{}).(func() error); ok && req.ContentLength > 0 {
		req.Body = pausedBody{req.Body, sync.OnceValue(pause)}
	}
}

type pausedBody struct {
	io.ReadCloser
	pause func() error
}

func (b pausedBody) Read(p []byte) (int, error) {
	if err := b.pause(); err != nil {
		return 0, err
	}
	return b.ReadCloser.Read(p)
}

package awscall_test

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"testing"

	"github.com/aws/smithy-go"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/awscall"
	"github.com/statelock/statelock/lock"
)

func newCall(client *http.Client) *awscall.Call {
	return (&awscall.Call{Service: "an S3 server", Action: "s3:PutObject", Resource: "s3://b/k"}).Through(client)
}

// put returns the answer's body.
func put(ctx context.Context, call *awscall.Call, url string) ([]byte, error) {
	// Like the SDK's, this body cannot be sent again.
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, url, io.NopCloser(strings.NewReader("lock")))
	if err != nil {
		return nil, err
	}
	resp, err := call.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return io.ReadAll(resp.Body)
}

func TestAnAnswerSaysWhatTheRequestMayHaveDone(t *testing.T) {
	const permanent retry.Effect = 0
	for _, c := range []struct {
		status            int
		code, message     string
		effect            retry.Effect
		throttled, denied bool
		fromGateway       bool
	}{
		{status: 500, code: "InternalError", effect: retry.MaybeApplied},
		{status: 409, code: "ConditionalRequestConflict", effect: retry.MaybeApplied},
		{status: 503, code: "SlowDown", effect: retry.MaybeApplied, throttled: true},
		{status: 503, fromGateway: true, effect: retry.Unanswered},
		{status: 520, fromGateway: true, effect: retry.Unanswered},
		{status: 501, fromGateway: true, effect: permanent},
		{status: 502, code: "BadGateway", effect: retry.Unanswered},
		{status: 504, code: "GatewayTimeout", effect: retry.Unanswered},
		{status: 429, code: "TooManyRequests", effect: retry.NotApplied, throttled: true},
		{status: 400, code: "ThrottlingException", effect: retry.NotApplied, throttled: true},
		{status: 400, code: "RequestTimeout", effect: retry.NotApplied},
		{status: 403, code: "RequestTimeTooSkewed", effect: retry.NotApplied},
		{status: 400, code: "InvalidSignatureException", message: "Signature expired: too old", effect: retry.NotApplied},
		{status: 400, code: "InvalidSignatureException", message: "no match", effect: permanent, denied: true},
		{status: 400, code: "ExpiredToken", effect: retry.NotApplied, denied: true},
		{status: 403, code: "AccessDenied", message: "\x1b[2J", effect: permanent, denied: true},
		{status: 400, code: "InvalidArgument", effect: permanent},
		{status: 501, code: "NotImplemented", effect: permanent},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if !c.fromGateway {
				w.Header().Set("X-Amz-Request-Id", "1")
			}
			w.WriteHeader(c.status)
		}))
		call := newCall(server.Client())
		_, err := put(t.Context(), call, server.URL)
		server.Close()
		if err != nil {
			t.Fatal(err)
		}
		err = call.Classify(&smithy.GenericAPIError{Code: c.code, Message: c.message})
		fault := retry.FaultOf(err)
		if fault.Effect != c.effect || fault.Throttled != c.throttled || errors.Is(err, lock.ErrAccessDenied) != c.denied ||
			awscall.Code(err) != c.code || !strings.Contains(err.Error(), c.code) || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%+v: got %q, %+v", c, err, fault)
		}
	}
}

func TestOurOwnTimeOutDoesNotPassForTheCallersCancellation(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	returned := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		cancel(context.DeadlineExceeded)
		<-returned
	}))
	defer server.Close()
	call := newCall(server.Client())
	_, _ = put(ctx, call, server.URL)
	close(returned)

	err := call.Classify(&smithy.CanceledError{Err: ctx.Err()})
	if retry.FaultOf(err).Effect != retry.Unanswered || !strings.HasSuffix(err.Error(), "timed out") ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %q, %+v", err, retry.FaultOf(err))
	}
}

func TestHTTPSToAPlainServerSaysWhatToChange(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	call := newCall(server.Client())
	_, err := put(t.Context(), call, strings.Replace(server.URL, "http:", "https:", 1))
	if err = call.Classify(err); retry.Transient(err) || !strings.Contains(err.Error(), "start the endpoint with http://") {
		t.Errorf("got %v", err)
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestAConnectionThatTheClientHasAlreadyReleasedIsNotClosed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.RemoteAddr, http.StatusForbidden)
	}))
	defer server.Close()
	// A caller's client that logs bodies reads them whole.
	client := &http.Client{Transport: roundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := server.Client().Transport.RoundTrip(req)
		if err == nil {
			_, err = httputil.DumpResponse(resp, true)
		}
		return resp, err
	})}
	// On a loaded machine the transport itself gives up a connection now and then.
	var previous []byte
	for range 20 {
		call := newCall(client)
		call.DropOnError = true
		address, err := put(t.Context(), call, server.URL)
		if err != nil {
			t.Fatal(err)
		} else if bytes.Equal(address, previous) {
			return
		}
		previous = address
	}
	t.Error("no connection was used twice")
}

func TestADroppedConnectionIsLentToNoOneAndItsErrorStaysReadable(t *testing.T) {
	for _, ending := range []string{"", "\n"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusPreconditionFailed)
			_, _ = io.WriteString(w, "<Error><Code>PreconditionFailed</Code></Error>"+ending)
		}))
		// With one connection, a request is always waiting for it.
		client := &http.Client{Transport: &http.Transport{MaxConnsPerHost: 1}}
		var writers sync.WaitGroup
		for range 20 {
			writers.Go(func() {
				call := newCall(client)
				call.DropOnError = true
				body, err := put(t.Context(), call, server.URL)
				var answer struct{ Code string }
				if err = errors.Join(err, xml.Unmarshal(body, &answer)); err != nil || answer.Code != "PreconditionFailed" {
					t.Errorf("got %q, %v", body, err)
				}
			})
		}
		writers.Wait()
		server.Close()
	}
}

// firstWrite records what a connection is first given to send.
type firstWrite struct {
	net.Conn
	sent chan<- string
}

func (c firstWrite) Write(p []byte) (int, error) {
	select {
	case c.sent <- string(p):
	default:
	}
	return c.Conn.Write(p)
}

func TestALockRecordLeavesInOneWriteWithItsHeaders(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	sent := make(chan string, 1)
	client := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return firstWrite{conn, sent}, err
	}}}
	req, err := http.NewRequest(http.MethodPut, server.URL, struct{ io.Reader }{strings.NewReader("lock")})
	if err != nil {
		t.Fatal(err)
	}
	req.ContentLength = 4
	resp, err := newCall(client).Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if first := <-sent; !strings.HasSuffix(first, "\r\n\r\nlock") {
		t.Errorf("the first write was %q", first)
	}
}

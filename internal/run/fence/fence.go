// Package fence keeps a Terraform that has lost its lock from writing its state.
//
// Terraform's write has no condition. So it is given a forward proxy on loopback, which
// lets bytes through to the bucket and the table only while the lock is known to be ours:
//
//	terraform ── HTTPS_PROXY ──► fence ──► bucket, table   only while the lock is confirmed
//	                               └─────► any other host  always
//
// The fence never ends TLS, reads no credentials and changes no request. Onward it uses
// the proxies that the client would have used.
package fence

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"
)

const (
	user = "lockctl"
	// lostText is the status text of a refusal, which the client shows to its user.
	lostText = "lockctl has shut this run out because its lock was lost"
)

// A Lock is what a fence asks before each chunk.
type Lock interface {
	// Confirm waits until the lock is known to be ours.
	Confirm(ctx context.Context) error
	// TimeLeft is zero or less while the lock's lease may have lapsed. It does not wait.
	TimeLeft() time.Duration
	// Context ends when the lock is lost or released.
	Context() context.Context
}

// Options say what a fence guards.
type Options struct {
	Lock   Lock
	Stores Stores
	// Proxies are the user's own settings.
	Proxies httpproxy.Config
	// Dial makes onward connections. The default is the system's dialer.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// A Fence is a running proxy for one client.
type Fence struct {
	Options
	address, password string
	server            *http.Server
	onwardProxy       func(*url.URL) (*url.URL, error)
	toStores, toRest  http.Handler

	// running ends with Close, and open also when the lock does.
	running, open context.Context
	stop          context.CancelFunc
}

// Start listens on a loopback port.
func Start(opts Options) (*Fence, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the fence: %w", err)
	}
	if opts.Dial == nil {
		opts.Dial = (&net.Dialer{Timeout: 30 * time.Second}).DialContext
	}
	f := &Fence{Options: opts, address: listener.Addr().String(), password: rand.Text(), onwardProxy: opts.Proxies.ProxyFunc()}
	running, stop := context.WithCancel(context.Background())
	open, shut := context.WithCancel(opts.Lock.Context())
	f.running, f.open, f.stop = running, open, func() { shut(); stop() }
	f.toStores, f.toRest = f.forwarder(f.dialStore), f.forwarder(f.dialOther)
	f.server = &http.Server{Handler: http.HandlerFunc(f.serve), ReadHeaderTimeout: time.Minute, ErrorLog: silent}
	go func() { _ = f.server.Serve(listener) }() // It ends with Close.
	return f, nil
}

// silent keeps net/http's complaints about broken connections out of the client's output.
var silent = log.New(io.Discard, "", 0)

// Close cuts every connection. No byte that the fence still holds is sent after it.
func (f *Fence) Close() {
	f.stop()
	_ = f.server.Close()
}

func (f *Fence) serve(w http.ResponseWriter, r *http.Request) {
	target := r.URL
	if r.Method == http.MethodConnect {
		target = &url.URL{Scheme: "https", Host: r.URL.Host}
	}
	guarded := f.Stores.contain(target)
	switch {
	case subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), []byte(basic(user, f.password))) != 1:
		w.Header().Set("Proxy-Authenticate", `Basic realm="lockctl"`)
		w.WriteHeader(http.StatusProxyAuthRequired)
	case target.Host == "":
		w.WriteHeader(http.StatusBadRequest)
	case guarded && f.confirm(r.Context()) != nil:
		refuse(w, http.StatusForbidden, lostText)
	case r.Method == http.MethodConnect:
		f.tunnel(w, r, target, guarded)
	case guarded:
		f.toStores.ServeHTTP(w, r)
	default:
		f.toRest.ServeHTTP(w, r)
	}
}

// confirm returns nil if bytes may go to a store now.
func (f *Fence) confirm(ctx context.Context) error {
	if err := f.Lock.Confirm(ctx); err != nil {
		return err
	}
	return f.open.Err()
}

// shut reports whether the stores are closed for good. Confirm can return the lock's end
// a moment before open has heard of it.
func (f *Fence) shut() bool { return f.open.Err() != nil || f.Lock.Context().Err() != nil }

func basic(name, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password))
}

// refuse answers with a status text of our own, which net/http does not offer. The
// body is an S3 error, which is what a client shows over plain HTTP. Reason is one line.
func refuse(w http.ResponseWriter, status int, reason string) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	body := "<Error><Code>StoppedByLockctl</Code><Message>" + html.EscapeString(reason) + "</Message></Error>"
	fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", status, reason, len(body), body)
	// Closing on an upload that is still arriving would reset the connection, and lose the answer.
	closeWrite(conn)
	_ = conn.SetReadDeadline(time.Now().Add(time.Second))
	_, _ = io.Copy(io.Discard, conn)
}

func closeWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	} else {
		_ = conn.Close()
	}
}

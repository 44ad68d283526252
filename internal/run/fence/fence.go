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
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"
)

const (
	user = "lockctl"
	// These are the status texts of refusals, which the client shows to its user.
	lostText        = "lockctl has shut this run out because its lock was lost"
	unconfirmedText = "lockctl has shut this run out because its lock cannot be confirmed"
)

// A Lock is what a fence asks before each chunk.
type Lock interface {
	// Confirm waits until the lock is known to be ours, but not through a refusal that will not pass.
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
	// TLS is how the client checks certificates. It is used for a proxy that is reached by HTTPS.
	TLS *tls.Config
	// Say, if set, is told once of each host that cannot be reached, and of a lock that cannot be confirmed.
	Say func(message string)
	// Reached, if set, is called before a connection to one of Bucket passes, which proves that the
	// client uses the fence. Bucket is the part of Stores where the state is.
	Reached func()
	Bucket  Stores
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

	patience patience
	// said has the subjects that Say has been told of.
	said sync.Map
}

// Start listens on a loopback port.
func Start(opts Options) (*Fence, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the fence: %w", err)
	}
	if opts.Say == nil {
		opts.Say = func(string) {}
	}
	if opts.Dial == nil {
		opts.Dial = (&net.Dialer{Timeout: 30 * time.Second}).DialContext
	}
	f := &Fence{Options: opts, address: listener.Addr().String(), password: rand.Text(), onwardProxy: opts.Proxies.ProxyFunc()}
	running, stop := context.WithCancel(context.Background())
	open, shut := context.WithCancel(opts.Lock.Context())
	f.running, f.open, f.stop = running, open, func() { shut(); stop() }
	f.toStores, f.toRest = f.forwarder(f.dialStore), f.forwarder(f.Dial)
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
	case guarded && !f.admit(w, r, target):
	case r.Method == http.MethodConnect:
		f.tunnel(w, r, target, guarded)
	case guarded:
		f.toStores.ServeHTTP(w, r)
	default:
		f.toRest.ServeHTTP(w, r)
	}
}

// admit reports whether a new request may go to a store, and otherwise refuses it.
func (f *Fence) admit(w http.ResponseWriter, r *http.Request, target *url.URL) bool {
	if f.Reached != nil && f.Bucket.contain(target) {
		f.Reached()
	}
	switch err := f.confirm(r.Context()); {
	case err == nil:
		return true
	case f.shut():
		refuse(w, http.StatusForbidden, lostText)
	case r.Context().Err() == nil:
		f.sayOnce("", "the client is kept from its state: "+err.Error())
		refuse(w, http.StatusForbidden, unconfirmedText)
	}
	return false
}

func (f *Fence) sayOnce(subject, message string) {
	if _, said := f.said.LoadOrStore(subject, true); !said {
		f.Say(message)
	}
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

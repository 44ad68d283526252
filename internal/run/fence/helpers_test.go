package fence_test

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/statelock/statelock/internal/run/fence"
	"github.com/statelock/statelock/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

const (
	lostStatus = "403 lockctl has shut this run out because its lock was lost"
	// patience bounds each wait for bytes. It allows for a heavily loaded machine.
	patience = time.Minute
)

// A fakeLock is confirmed until a test says otherwise.
type fakeLock struct {
	ctx  context.Context
	lose context.CancelFunc

	mu sync.Mutex
	// settled is open while the lock is in doubt.
	settled chan struct{}
	left    time.Duration
	waiting int
	refusal error
}

func newLock(t *testing.T) *fakeLock {
	l := &fakeLock{settled: make(chan struct{}), left: time.Hour}
	close(l.settled)
	l.ctx, l.lose = context.WithCancel(t.Context())
	return l
}

func (l *fakeLock) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

// doubt makes Confirm wait until the returned function is called, or the lock is lost.
func (l *fakeLock) doubt() (confirm func()) {
	settled := make(chan struct{})
	l.locked(func() { l.settled = settled })
	return func() { close(settled) }
}

func (l *fakeLock) lapse() { l.locked(func() { l.left = 0 }) }

func (l *fakeLock) awaitQuestion(t *testing.T) {
	t.Helper()
	testbed.Eventually(t, "the fence to ask the lock", func() (asked bool) {
		l.locked(func() { asked = l.waiting > 0 })
		return asked
	})
}

func (l *fakeLock) Confirm(ctx context.Context) error {
	var settled chan struct{}
	var refusal error
	l.locked(func() { settled, refusal = l.settled, l.refusal; l.waiting++ })
	defer l.locked(func() { l.waiting-- })
	if refusal != nil {
		return refusal
	}
	select {
	case <-settled:
	case <-l.ctx.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	return l.ctx.Err()
}

func (l *fakeLock) TimeLeft() (left time.Duration) {
	l.locked(func() { left = l.left })
	return left
}

func (l *fakeLock) Context() context.Context { return l.ctx }

// A trial is a fence whose every onward connection ends in the test, so that no name is looked up.
type trial struct {
	*testing.T
	*fence.Fence
	lock *fakeLock
	// proxy is the fence's address, with its password.
	proxy  *url.URL
	dialed chan onward
	// messages is guarded by the lock's mutex.
	messages string
}

func (tr *trial) say(message string) { tr.lock.locked(func() { tr.messages += message + "\n" }) }

func (tr *trial) said() (messages string) {
	tr.lock.locked(func() { messages = tr.messages })
	return messages
}

// An onward is the far end of a connection that the fence made to an address.
type onward struct {
	address string
	peer
}

var testStores = fence.Stores{{Scheme: "https", Host: "store.test"}, {Scheme: "http", Host: "plain.test:9000"}}

func newTrial(t *testing.T, stores fence.Stores, proxies httpproxy.Config) *trial {
	t.Helper()
	tr := &trial{T: t, lock: newLock(t), dialed: make(chan onward, 100)}
	var err error
	tr.Fence, err = fence.Start(fence.Options{Lock: tr.lock, Stores: stores, Proxies: proxies, Dial: tr.dial, Say: tr.say})
	testbed.Must(t, err)
	t.Cleanup(tr.Close)
	tr.proxy, err = url.Parse(tr.variables()["HTTPS_PROXY"])
	testbed.Must(t, err)
	return tr
}

func (tr *trial) variables() map[string]string {
	variables := map[string]string{}
	for _, variable := range tr.Environment() {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	return variables
}

func (tr *trial) dial(_ context.Context, _, address string) (net.Conn, error) {
	if strings.HasPrefix(address, "down.test:") {
		return nil, fmt.Errorf("connection refused\r\nX-Injected: %s", address)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return nil, err
	}
	far, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	tr.dialed <- onward{address, newPeer(tr.T, far)}
	return near, nil
}

// accept returns the fence's next onward connection, which must be to this address.
func (tr *trial) accept(address string) peer {
	tr.Helper()
	select {
	case next := <-tr.dialed:
		testbed.Equal(tr, "the address that the fence dialed", next.address, address)
		return next.peer
	case <-time.After(patience):
		tr.Fatalf("the fence never dialed %s", address)
		return peer{}
	}
}

func (tr *trial) wantNoDial() {
	tr.Helper()
	testbed.Equal(tr, "the number of onward connections", len(tr.dialed), 0)
}

func basic(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}

// send opens a connection to the fence, and sends a request's line and headers as they are.
func (tr *trial) send(line string, headers ...string) peer {
	tr.Helper()
	conn, err := net.Dial("tcp", tr.proxy.Host)
	testbed.Must(tr, err)
	client := newPeer(tr.T, conn)
	client.write(strings.Join(append([]string{line + " HTTP/1.1"}, headers...), "\r\n") + "\r\n\r\n")
	return client
}

// request is send with the password.
func (tr *trial) request(method, target string, headers ...string) peer {
	tr.Helper()
	host, _, _ := strings.Cut(strings.TrimPrefix(target, "http://"), "/")
	return tr.send(method+" "+target, append(headers, "Host: "+host, "Proxy-Authorization: "+basic(tr.proxy.User))...)
}

// tunnel returns both ends of a direct tunnel.
func (tr *trial) tunnel(address string) (client, server peer) {
	tr.Helper()
	client = tr.request(http.MethodConnect, address)
	server = tr.accept(address)
	client.wantStatus("200 OK")
	return client, server
}

// A peer is the test's end of a connection.
type peer struct {
	t    *testing.T
	conn *net.TCPConn
	in   *bufio.Reader
}

func newPeer(t *testing.T, conn net.Conn) peer {
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return peer{t, conn.(*net.TCPConn), bufio.NewReader(conn)}
}

func (p peer) write(text string) {
	p.t.Helper()
	_, err := io.WriteString(p.conn, text)
	testbed.Must(p.t, err)
}

func (p peer) want(text string) {
	p.t.Helper()
	got := make([]byte, len(text))
	_, err := io.ReadFull(p.in, got)
	testbed.Must(p.t, err)
	testbed.Equal(p.t, "what arrived", string(got), text)
}

// head reads the lines of a request or a response up to its body.
func (p peer) head() (lines []string) {
	p.t.Helper()
	for {
		line, err := p.in.ReadString('\n')
		testbed.Must(p.t, err)
		if line == "\r\n" {
			return lines
		}
		lines = append(lines, strings.TrimSuffix(line, "\r\n"))
	}
}

func (p peer) wantStatus(status string) {
	p.t.Helper()
	testbed.Equal(p.t, "the status", p.head()[0], "HTTP/1.1 "+status)
}

// wantReset requires that the connection is cut, with nothing more to read. An orderly
// end would not do: it comes after the bytes that the system still holds.
func (p peer) wantReset() {
	p.t.Helper()
	rest, err := io.ReadAll(p.in)
	if len(rest) > 0 || err == nil || os.IsTimeout(err) {
		p.t.Fatalf("got %q and the error %v, want nothing and a reset", rest, err)
	}
}

// wantPassage requires that bytes pass in both directions.
func wantPassage(client, server peer) {
	client.t.Helper()
	client.write("ping")
	server.want("ping")
	server.write("pong")
	client.want("pong")
}

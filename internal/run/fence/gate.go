package fence

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// chunkSize is the most that passes to a store on one confirmation.
const chunkSize = 256 << 10

// A lapse is noticed within lapseCheck, and then has lapseGrace to prove false. Together they
// are under the sixth of the shortest lease that lies between a lapse and a take-over.
const (
	lapseCheck = 100 * time.Millisecond
	lapseGrace = 200 * time.Millisecond
)

// dialStore returns a connection that asks before each write, and ends with the lock.
func (f *Fence) dialStore(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := f.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	alive, end := context.WithCancel(f.open)
	g := &gated{Conn: conn, fence: f, alive: alive, end: end}
	go g.watch()
	return g, nil
}

// A gated connection leads to a store.
type gated struct {
	net.Conn
	fence *Fence
	alive context.Context
	end   context.CancelFunc
	// unanswered is set from a write until the next bytes from the store.
	unanswered atomic.Bool
}

// watch resets the connection when the lock ends, or when its lease lapses under a
// request. If the network is down, that request is still in the system's buffer, from
// which it would reach the store once the network is back, whoever has the lock by then.
func (g *gated) watch() {
	ticker := time.NewTicker(lapseCheck)
	defer ticker.Stop()
	for !g.unanswered.Load() || !g.lapsed() {
		select {
		case <-ticker.C:
		case <-g.alive.Done():
			_ = g.Close()
			return
		}
	}
	reset(g.Conn)
	g.end()
}

// lapsed asks the stores before it says yes, since a guest learns of a renewal in no other way.
func (g *gated) lapsed() bool {
	if g.fence.Lock.TimeLeft() > 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(g.alive, lapseGrace)
	defer cancel()
	return g.fence.Lock.Confirm(ctx) != nil
}

func (g *gated) Read(p []byte) (int, error) {
	n, err := g.Conn.Read(p)
	if n > 0 {
		g.unanswered.Store(false)
	}
	return n, err
}

func (g *gated) Write(chunk []byte) (int, error) {
	if err := g.fence.confirm(g.alive); err != nil {
		return 0, err
	}
	g.unanswered.Store(true)
	return g.Conn.Write(chunk)
}

// ReadFrom makes io.Copy and net/http write chunks of our size, since their own cost far more system calls.
func (g *gated) ReadFrom(source io.Reader) (int64, error) {
	// The wrappers hide the methods to which io.CopyBuffer would hand the work.
	return io.CopyBuffer(struct{ io.Writer }{g}, struct{ io.Reader }{source}, make([]byte, chunkSize))
}

func (g *gated) CloseWrite() error {
	closeWrite(g.Conn)
	return nil
}

// Close leaves the system nothing to send later, when no one is watching the lock.
func (g *gated) Close() error {
	defer g.end()
	if g.fence.shut() || g.unanswered.Load() {
		reset(g.Conn)
		return nil
	}
	return g.Conn.Close()
}

// reset closes a connection and drops what the system has not sent yet.
func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

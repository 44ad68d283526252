package testbed

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed/tools"
)

// patience bounds each wait for a server. It allows for a heavily loaded machine.
const patience = 2 * time.Minute

// A Server is a way to reach one S3 or DynamoDB server.
type Server struct {
	Endpoint  string // such as http://127.0.0.1:9000; empty if OnAWS
	AccessKey string
	SecretKey string
	CAFile    string // the PEM certificate to trust; empty without TLS

	roots   *x509.CertPool
	account *account       // nil unless OnAWS
	process *serverProcess // nil unless this package started a program
	close   func()
}

func newServer(endpoint string) *Server {
	return &Server{Endpoint: endpoint, AccessKey: accessKey(), SecretKey: secretKey()}
}

// Via returns the same server as reached through endpoint, which is usually a proxy's.
func (s *Server) Via(endpoint string) *Server {
	via := *s
	via.Endpoint, via.close = endpoint, nil
	return &via
}

// Stop kills the server as kill -9 does, and keeps its data. Use it only on a server of the test's own.
func (s *Server) Stop() {
	if s.process != nil {
		s.process.stop()
	}
}

// Restart kills the server if it runs, starts it on the same port and data, and
// waits until it answers. dynalite comes back empty.
func (s *Server) Restart() error {
	if s.process == nil {
		return fmt.Errorf("cannot restart %s: it is not a program that this process started", s.Endpoint)
	}
	return s.process.restart()
}

// Close stops a server that this package started, and removes its data.
func (s *Server) Close() {
	if s.close != nil {
		s.close()
	}
}

// owned turns a starter's result into a server that ends with the test.
func owned(t testing.TB, s *Server, err error) *Server {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

type serverProcess struct {
	path, dir string
	args, env []string
	ready     func(context.Context) error
	litter    []string // files that it leaves outside dir

	mu      sync.Mutex
	running *tools.Process
}

var errExited = errors.New("exited")

// launch runs program in a temporary directory. configure fills in the
// arguments, the readiness check and the endpoint.
func launch(program tools.Program, configure func(*Server, *serverProcess) error) (*Server, error) {
	path, err := tools.Find(program)
	if err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		dir, err := os.MkdirTemp("", "statelock-")
		if err != nil {
			return nil, err
		}
		p := &serverProcess{path: path, dir: dir, env: append(Env(), "HOME="+dir)}
		s := newServer("")
		s.process = p
		s.close = func() {
			p.stop()
			_ = os.RemoveAll(dir)
			for _, file := range p.litter {
				_ = os.Remove(file)
			}
		}
		if err = configure(s, p); err == nil {
			err = p.restart()
		}
		if err == nil {
			return s, nil
		}
		s.Close()
		// An early exit can mean that another program took the port first.
		if !errors.Is(err, errExited) || attempt == 3 {
			return nil, err
		}
	}
}

func (p *serverProcess) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.path, args...)
	cmd.Dir, cmd.Env = p.dir, p.env
	return cmd
}

func (p *serverProcess) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kill()
}

// kill ends the server. If it has died by itself, its log explains the tests that failed since.
func (p *serverProcess) kill() {
	if p.running == nil {
		return
	}
	select {
	case <-p.running.Done():
		fmt.Fprintf(os.Stderr, "%s died:\n%s\n", p.path, p.logTail())
	default:
	}
	p.running.Kill()
	p.running = nil
}

func (p *serverProcess) logPath() string { return filepath.Join(p.dir, "server.log") }

func (p *serverProcess) logTail() []byte {
	output, _ := os.ReadFile(p.logPath())
	return output[max(0, len(output)-4096):]
}

func (p *serverProcess) restart() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kill()
	log, err := os.Create(p.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := p.command(context.Background(), p.args...)
	cmd.Stdout, cmd.Stderr = log, log
	if p.running, err = tools.Start(cmd); err != nil {
		return err
	}
	if err := poll(p.running.Done(), p.ready); err != nil {
		p.running.Kill()
		p.running = nil
		return fmt.Errorf("starting %s: %w\n%s", p.path, err, p.logTail())
	}
	return nil
}

// poll repeats try until it succeeds, exited is closed, or patience runs out.
func poll(exited <-chan struct{}, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-exited:
			return errExited
		case <-ctx.Done():
			return fmt.Errorf("not ready after %v: %w", patience, err)
		case <-time.After(pause):
		}
	}
}

// freePorts picks loopback ports below the range that systems give to outgoing
// connections, so that none is taken while its server restarts.
func freePorts(count int) ([]string, error) {
	var ports []string
	var err error
	for range 1000 {
		port := fmt.Sprint(10000 + rand.IntN(22000))
		var listener net.Listener
		if listener, err = net.Listen("tcp", "127.0.0.1:"+port); err != nil {
			continue
		}
		_ = listener.Close()
		if !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
		if len(ports) == count {
			return ports, nil
		}
	}
	return nil, fmt.Errorf("no free loopback port: %w", err)
}

// FreePort returns a loopback port for a server that the test starts itself.
func FreePort(t testing.TB) string {
	t.Helper()
	ports, err := freePorts(1)
	Must(t, err)
	return ports[0]
}

package fence

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/proxy"

	"github.com/statelock/statelock/internal/text"
)

// forwarder serves plain HTTP, over connections that dial makes.
func (f *Fence) forwarder(dial dialer) http.Handler {
	transport := &http.Transport{
		DialContext:        dial,
		Proxy:              func(r *http.Request) (*url.URL, error) { return f.onwardProxy(r.URL) },
		DisableCompression: true,
		TLSClientConfig:    f.proxyTLS(),
		// Shorter than any store's, so that none closes a connection under a request.
		IdleConnTimeout: 3 * time.Second,
	}
	context.AfterFunc(f.running, transport.CloseIdleConnections)
	return &httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			// ReverseProxy tidies these, which would break the request's signature.
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := r.In.Header[name]; ok {
					r.Out.Header[name] = values
				}
			}
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) { f.explain(w, r, r.URL, err) },
		ErrorLog:     silent,
	}
}

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Dial and DialContext make a dialer one that package proxy takes.
func (d dialer) Dial(network, address string) (net.Conn, error) {
	return d(context.Background(), network, address)
}

func (d dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return d(ctx, network, address)
}

// tunnel serves CONNECT.
func (f *Fence) tunnel(w http.ResponseWriter, r *http.Request, target *url.URL, guarded bool) {
	dial, lifetime := dialer(f.Dial), f.running
	if guarded {
		dial, lifetime = f.dialStore, f.open
	}
	onward, err := f.connect(r.Context(), dial, target)
	if err != nil {
		f.explain(w, r, target, err)
		return
	}
	defer onward.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	defer context.AfterFunc(lifetime, func() { reset(client); _ = onward.Close() })()
	if _, err := io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}

	early, _ := buffered.Peek(buffered.Reader.Buffered())
	if _, err := bytes.NewReader(early).WriteTo(onward); err != nil {
		return
	}
	var answering sync.WaitGroup
	answering.Go(func() { pass(client, onward) })
	pass(onward, client)
	answering.Wait()
}

// pass copies one direction of a tunnel, and passes its end on.
func pass(to, from net.Conn) {
	if _, err := io.Copy(to, from); err != nil {
		reset(to)
		reset(from)
		return
	}
	closeWrite(to)
}

// explain tells the client, and the user, that the target could not be reached. Over plain
// HTTP it breaks the connection, since a client would take a 502 for the target's answer.
func (f *Fence) explain(w http.ResponseWriter, r *http.Request, target *url.URL, err error) {
	if f.shut() && f.Stores.contain(target) {
		refuse(w, http.StatusForbidden, lostText)
		return
	}
	reason := fmt.Sprintf("could not reach %s: %v", target.Host, err)
	if r.Context().Err() == nil {
		f.sayOnce(target.Host, "the fence "+reason)
	}
	if r.Method == http.MethodConnect {
		refuse(w, http.StatusBadGateway, "lockctl "+text.Escape(reason))
	} else if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		reset(conn)
	}
}

// proxyTLS trusts what the client trusts. It leaves out HTTP/2, in which a proxy is asked in another way.
func (f *Fence) proxyTLS() *tls.Config {
	if f.TLS == nil {
		return &tls.Config{}
	}
	return &tls.Config{RootCAs: f.TLS.RootCAs, InsecureSkipVerify: f.TLS.InsecureSkipVerify}
}

// connect reaches target, through the user's proxy if there is one for it.
func (f *Fence) connect(ctx context.Context, dial dialer, target *url.URL) (net.Conn, error) {
	via, err := f.onwardProxy(target)
	switch {
	case err != nil:
		return nil, err
	case via == nil:
		return dial(ctx, "tcp", hostAndPort(target))
	case via.Scheme == "socks5" || via.Scheme == "socks5h":
		socks, err := proxy.FromURL(via, dial)
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", hostAndPort(target))
	}
	conn, err := dial(ctx, "tcp", hostAndPort(via))
	if err != nil {
		return nil, err
	}
	if via.Scheme == "https" {
		config := f.proxyTLS()
		config.ServerName = via.Hostname()
		conn = tls.Client(conn, config)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	tunnel, err := askForTunnel(conn, via, hostAndPort(target))
	if err != nil {
		_ = conn.Close()
	}
	return tunnel, err
}

func askForTunnel(conn net.Conn, via *url.URL, address string) (net.Conn, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if via.User != nil {
		password, _ := via.User.Password()
		request.Header.Set("Proxy-Authorization", basic(via.User.Username(), password))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	// A byte at a time, since what follows the answer belongs to the tunnel.
	answer, err := http.ReadResponse(bufio.NewReader(byteByByte{conn}), request) //nolint:bodyclose // The body is the tunnel.
	if err != nil {
		return nil, err
	}
	if answer.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the proxy %s answered %s", via.Host, answer.Status)
	}
	return conn, nil
}

type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(1, len(p))]) }

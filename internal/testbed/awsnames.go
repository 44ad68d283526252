package testbed

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/http/httpproxy"
)

// awsNames are the hosts that AWS's clients use for Region.
var awsNames = []string{
	"*.amazonaws.com", "*.s3.amazonaws.com",
	"*." + Region + ".amazonaws.com", "*.s3." + Region + ".amazonaws.com", "*.ddb." + Region + ".amazonaws.com",
}

// AWSNames is a proxy on loopback that answers for AWS's own host names, and refuses all others.
// A client that has it in HTTPS_PROXY, and its certificate in AWS_CA_BUNDLE, needs no endpoint,
// so it behaves as it does towards AWS.
type AWSNames struct {
	// Servers reach the upstream server through the proxy. They have no Endpoint.
	Servers *Servers

	mu    sync.Mutex
	hosts map[string]bool
}

// BehindAWSNames puts upstream behind AWS's names until the test ends. It is a moto, or a fault proxy before one.
func BehindAWSNames(t testing.TB, upstream *Server) *AWSNames {
	t.Helper()
	server := newServer("")
	dir := t.TempDir()
	Must(t, server.writeCertificate(dir, awsNames...))
	certificate, err := tls.LoadX509KeyPair(server.CAFile, filepath.Join(dir, "private.key"))
	Must(t, err)
	target, err := url.Parse(upstream.Endpoint)
	Must(t, err)

	names := &AWSNames{Servers: &Servers{S3: server, DynamoDB: server}, hosts: map[string]bool{}}
	service := httptest.NewUnstartedServer(names.forwarder(target))
	service.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	service.Config.ErrorLog = silent
	service.StartTLS()
	proxy := httptest.NewServer(tunnelTo(service.Listener.Addr(), certificate.Leaf))
	t.Cleanup(func() {
		proxy.Close()
		service.CloseClientConnections()
		service.Close()
	})
	server.account = &account{region: Region, proxies: httpproxy.Config{HTTPProxy: proxy.URL, HTTPSProxy: proxy.URL}}
	return names
}

// Hosts returns the names that requests have been sent to so far, sorted.
func (n *AWSNames) Hosts() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Sorted(maps.Keys(n.hosts))
}

// silent drops the complaints of a server whose client was killed.
var silent = log.New(io.Discard, "", 0)

func (n *AWSNames) forwarder(target *url.URL) http.Handler {
	return &httputil.ReverseProxy{
		Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true},
		ErrorLog:  silent,
		Rewrite: func(r *httputil.ProxyRequest) {
			n.mu.Lock()
			n.hosts[r.In.Host] = true
			n.mu.Unlock()
			r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host
			if strings.Contains(r.In.Host, ".ddb.") { // moto does not know an account's own DynamoDB host.
				r.Out.Host = "dynamodb." + Region + ".amazonaws.com"
			}
		},
	}
}

// tunnelTo connects each CONNECT for a host of the certificate to service, and never to that host.
func tunnelTo(service net.Addr, certificate *x509.Certificate) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || certificate.VerifyHostname(r.URL.Hostname()) != nil {
			http.Error(w, "the test bed answers only HTTPS for AWS's names", http.StatusForbidden)
			return
		}
		onward, err := net.Dial("tcp", service.String())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer onward.Close()
		client, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		// An error from here on means that one side has hung up, which ends the tunnel.
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(onward, buffered)
			_ = onward.Close()
		}()
		_, _ = io.Copy(client, onward)
	}
}

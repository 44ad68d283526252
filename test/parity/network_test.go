//go:build linux

package parity_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

// A route says how the clients address the stores.
type route int

const (
	// byName spells the host LOCALHOST, which Go sends through a proxy. So a fence can stand.
	byName route = iota
	// loopback spells it 127.0.0.1, which Go never sends through a proxy.
	loopback
	// dottedBucket has a bucket with dots in its name, which clients put into the host name.
	// Only the trial's own HTTP proxy knows that name, so it is never looked up.
	dottedBucket
	// httpsProxy reaches the stores only through a proxy that itself speaks TLS.
	httpsProxy
)

// connect sets up the way from the clients to the stores: TLS if the setup has it, then a fault proxy.
func (t *trial) connect(r route) {
	servers := t.store.Servers
	if r == dottedBucket {
		t.store.Bucket = "acme.tf.state-" + t.store.Bucket
		testbed.Must(t, servers.S3.CreateBucket(t.Context(), t.store.Bucket))
	}
	t.s3, t.table = faultproxy.New(t, servers.S3.Endpoint), faultproxy.New(t, servers.DynamoDB.Endpoint)
	s3, table := servers.S3.Via(t.s3.URL), servers.DynamoDB.Via(t.table.URL)
	var secure *tls.Config
	if t.tls {
		secure, s3.CAFile = t.certificate()
		s3.Endpoint, table.Endpoint = t.addTLS(s3.Endpoint, secure), t.addTLS(table.Endpoint, secure)
	}
	if r != loopback {
		s3.Endpoint, table.Endpoint = withName(s3.Endpoint), withName(table.Endpoint)
	}
	t.backend = t.store.Backend
	t.backend.Servers, t.backend.Key = &testbed.Servers{S3: s3, DynamoDB: table}, key
	// Fewer retries only shorten the wait for errored.tfstate.
	t.backend.Arguments = map[string]string{"max_retries": "2"}

	switch r {
	case dottedBucket:
		t.backend.Arguments["use_path_style"] = "false"
		t.env = append(t.env, "HTTP_PROXY="+t.startProxy(nil))
	case httpsProxy:
		t.env = append(t.env, "HTTPS_PROXY="+t.startProxy(secure))
	case byName, loopback:
	}
}

func withName(endpoint string) string { return strings.Replace(endpoint, "127.0.0.1", "LOCALHOST", 1) }

func hostOf(endpoint string) string {
	_, host, _ := strings.Cut(endpoint, "://")
	return host
}

// certificate makes a self-signed certificate for loopback, and a file from which to trust it.
func (t *trial) certificate() (*tls.Config, string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testbed.Must(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "statelock test bed"
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	testbed.Must(t, err)
	file := filepath.Join(t.TempDir(), "ca.pem")
	testbed.Must(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}, file
}

// addTLS returns an https:// endpoint that leads to an http:// one.
func (t *trial) addTLS(endpoint string, secure *tls.Config) string {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", secure)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go carry(near, hostOf(endpoint))
		}
	}()
	return "https://" + listener.Addr().String()
}

// carry joins a connection to an address until either side ends.
func carry(near net.Conn, address string) {
	defer near.Close()
	far, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer far.Close()
	go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
	_, _ = io.Copy(near, far)
}

// startProxy starts a company's proxy, and returns its URL. It forwards to the trial's
// two stores and to no other host. It turns BUCKET.HOST into the path that MinIO expects.
func (t *trial) startProxy(secure *tls.Config) string {
	s3, bucket := t.backend.Servers.S3, t.backend.Bucket
	stores := []string{hostOf(s3.Endpoint), hostOf(t.backend.Servers.DynamoDB.Endpoint)}
	silent := log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{
		Rewrite: func(*httputil.ProxyRequest) {}, Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}, ErrorLog: silent,
	}
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.EqualFold(r.URL.Host, bucket+"."+stores[0]) {
			r.Host, r.URL.Host, r.URL.Path, r.URL.RawPath = stores[0], stores[0], "/"+bucket+r.URL.Path, ""
			faultproxy.Resign(s3.Credentials(), testbed.Region, "Connection", "Accept-Encoding")(r)
		}
		switch {
		case !slices.ContainsFunc(stores, func(store string) bool { return strings.EqualFold(store, r.URL.Host) }):
			w.WriteHeader(http.StatusForbidden)
		case r.Method != http.MethodConnect:
			forward.ServeHTTP(w, r)
		default:
			if near, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
				carry(near, r.URL.Host)
			}
		}
	}))
	t.Cleanup(proxy.Close)
	if proxy.Config.ErrorLog, proxy.TLS = silent, secure; secure != nil {
		proxy.StartTLS()
	} else {
		proxy.Start()
	}
	return proxy.URL
}

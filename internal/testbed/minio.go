package testbed

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"github.com/statelock/statelock/internal/testbed/tools"
)

// MinIOOptions choose a kind of MinIO. The zero value is the kind that Shared has.
type MinIOOptions struct {
	Unsafe bool // release 2024.02, which ignores If-None-Match: *
	TLS    bool // serve HTTPS, as SSE-C needs; see Server.CAFile
	// TwoPools gives the server two pools of four drives, with which it grants a lock twice.
	TwoPools bool
	// MaxVersions, unless 0, is the most versions that one key may have.
	MaxVersions int
	// AnyRegion makes the server accept a signature for any region.
	AnyRegion bool
}

func (o MinIOOptions) program() tools.Program {
	if o.Unsafe {
		return tools.UnsafeMinIO
	}
	return tools.MinIO
}

// NewMinIO starts a MinIO that ends with the test.
func NewMinIO(t testing.TB, options MinIOOptions) *Server {
	t.Helper()
	tools.Path(t, options.program())
	s, err := StartMinIO(options)
	return owned(t, s, err)
}

// StartMinIO is NewMinIO for callers that are not tests. The error matches
// tools.ErrMissing where MinIO is not installed.
func StartMinIO(options MinIOOptions) (*Server, error) {
	return launch(options.program(), func(s *Server, p *serverProcess) error {
		ports, err := freePorts(1)
		if err != nil {
			return err
		}
		address := "127.0.0.1:" + ports[0]
		s.Endpoint = "http://" + address
		drives := []string{filepath.Join(p.dir, "data")}
		if options.TwoPools {
			drives = []string{filepath.Join(p.dir, "a{1...4}"), filepath.Join(p.dir, "b{1...4}")}
		}
		p.args = append([]string{"server", "--address", address, "--certs-dir", p.dir}, drives...)
		if options.MaxVersions > 0 {
			p.env = append(p.env, fmt.Sprint("MINIO_API_OBJECT_MAX_VERSIONS=", options.MaxVersions))
		}
		if !options.AnyRegion {
			p.env = append(p.env, "MINIO_SITE_REGION="+Region)
		}
		p.env = append(p.env,
			"MINIO_ROOT_USER="+s.AccessKey,
			"MINIO_ROOT_PASSWORD="+s.SecretKey,
			"MINIO_KMS_SECRET_KEY="+KMSKeyID+":"+base64.StdEncoding.EncodeToString([]byte("statelock-test-key-of-32-bytes.!")),
			"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
			// By default it serves while it is still loading its buckets' settings, and can then
			// forget that a new bucket's versioning was turned on.
			"MINIO_SYNC_BOOT=on",
			// Its scanner would keep a fifth of a core busy once a benchmark has filled a bucket.
			"MINIO_SCANNER_SPEED=slowest",
			"MINIO_CI_CD=on",              // Reserve little memory,
			"MINIO_API_REQUESTS_MAX=4096", // and do not throttle for the lack of it.
		)
		p.ready = s.listsBuckets
		if !options.TLS {
			return nil
		}
		s.Endpoint = "https://" + address
		return s.writeCertificate(p.dir, "localhost", "127.0.0.1")
	})
}

// writeCertificate makes a self-signed certificate for these hosts, under the file names that MinIO looks for.
func (s *Server) writeCertificate(dir string, hosts ...string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "statelock test bed"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(7 * 24 * time.Hour),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	certificateDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateDER})
	s.CAFile, s.roots = filepath.Join(dir, "public.crt"), x509.NewCertPool()
	s.roots.AppendCertsFromPEM(certificate)
	return errors.Join(
		os.WriteFile(s.CAFile, certificate, 0o600),
		os.WriteFile(filepath.Join(dir, "private.key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600),
	)
}

// Client runs mc, MinIO's client, in which the server has the name ALIAS.
func (s *Server) Client(t testing.TB, args ...string) error {
	t.Helper()
	server, err := url.Parse(s.Endpoint)
	if err != nil {
		return err
	}
	server.User = url.UserPassword(s.AccessKey, s.SecretKey)
	cmd := exec.CommandContext(t.Context(), tools.Path(t, tools.MinIOClient), append([]string{"--quiet"}, args...)...)
	cmd.Env = append(Env(), "MC_HOST_ALIAS="+server.String(), "MC_CONFIG_DIR="+t.TempDir(), "MC_REGION="+Region)
	if s.CAFile != "" {
		cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+s.CAFile)
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("mc %q: %w\n%s", args, err, output)
	}
	return nil
}

// User adds a MinIO user who may do only what the IAM policy allows, and
// returns the server with that user's credentials.
func (s *Server) User(t testing.TB, policyJSON string) *Server {
	t.Helper()
	user := s.Via(s.Endpoint)
	user.AccessKey, user.SecretKey = freshName("user"), freshName("secret")

	// An import is one cheap request. "mc admin user add" and "policy attach" each spend half a second on deriving keys.
	var archive bytes.Buffer
	files := zip.NewWriter(&archive)
	Must(t, files.AddFS(fstest.MapFS{
		"iam-assets/policies.json":      {Data: fmt.Appendf(nil, `{%q: %s}`, user.AccessKey, policyJSON)},
		"iam-assets/users.json":         {Data: fmt.Appendf(nil, `{%q: {"secretKey": %q, "status": "enabled"}}`, user.AccessKey, user.SecretKey)},
		"iam-assets/user_mappings.json": {Data: fmt.Appendf(nil, `{%q: {"version": 1, "policy": %[1]q}}`, user.AccessKey)},
	}))
	Must(t, files.Close())
	path := filepath.Join(t.TempDir(), "iam.zip")
	Must(t, os.WriteFile(path, archive.Bytes(), 0o600))
	// MinIO serves S3 a moment before its user database is up.
	Must(t, poll(nil, func(context.Context) error { return s.Client(t, "admin", "cluster", "iam", "import", "ALIAS", path) }))
	return user
}

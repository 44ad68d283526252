package state_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/lock"
)

func customerKey(letter string) string {
	return base64.StdEncoding.EncodeToString(bytes.Repeat([]byte(letter), 32))
}

// wantExplained requires these phrases, and none of the SDK's words.
func wantExplained(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil || errors.Is(err, lock.ErrUnsafeStore) || strings.Contains(err.Error(), "operation error") {
		t.Fatalf("got %v, want an error with %q", err, phrases)
	}
	testbed.WantText(t, err.Error(), phrases...)
}

func TestACustomerKeyThatDoesNotFitIsNamedWithTheRemedy(t *testing.T) {
	t.Parallel()
	store := testbed.NewMinIO(t, testbed.MinIOOptions{TLS: true})
	for _, c := range []struct{ written, given, cause string }{
		{customerKey("r"), "", "none was given"},
		{customerKey("r"), customerKey("w"), "another customer's key"},
		{"", customerKey("w"), "is not encrypted with a customer's key"},
	} {
		b := newSandboxOn(t, store, clients.Lockfile)
		b.cfg.Encrypt, b.cfg.SSECustomerKey = true, c.written
		testbed.Must(t, b.hold("default").Overwrite(t.Context(), []byte("secret")))

		b.cfg.SSECustomerKey = c.given
		opened := b.open()
		bucket, err := s3store.New(store.S3Client(t), s3store.Options{Bucket: b.Bucket, Encrypt: true, CustomerKey: c.given})
		testbed.Must(t, err)
		_, byGet := opened.Read(t.Context(), "default")
		_, byHead := bucket.States().ETag(t.Context(), stateKey)
		_, byInspect := opened.Locker().Inspect(t.Context(), stateKey)
		_, byLock := opened.Lock(t.Context(), "default", lock.Request{})
		for _, err := range []error{byGet, byHead, byInspect, byLock} {
			wantExplained(t, err, stateKey, c.cause, "sse_customer_key")
			testbed.Equal(t, "that the message has the key", strings.Contains(err.Error(), customerKey("w")), false)
		}
	}
}

func TestEncryptionThatTheServerCannotDoIsNamedWithTheRemedy(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.cfg.Encrypt, b.cfg.SSECustomerKey = true, customerKey("r")
	_, err := b.open().Lock(t.Context(), "default", lock.Request{})
	wantExplained(t, err, "sse_customer_key", "https://")

	b.cfg.SSECustomerKey, b.cfg.KMSKeyID = "", "misspelt"
	_, err = b.open().Lock(t.Context(), "default", lock.Request{})
	wantExplained(t, err, `the KMS key "misspelt" (kms_key_id)`, "check that it exists")
}

// These answers are made up, after those of AWS and of a MinIO without KMS.
func TestAFailureOfKMSIsNamedWithTheRemedy(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	store, table := b.proxies()
	opened := b.open()
	for _, c := range []struct {
		proxy                 *faultproxy.Proxy
		method                string
		status                int
		code, message, remedy string
	}{
		{store, http.MethodGet, 400, "KMS.DisabledException", "arn:aws:kms:k is disabled.", "written with cannot be used; enable it"},
		{store, http.MethodPut, 400, "KMS.KMSInvalidStateException", "arn:aws:kms:k is pending deletion.", "default KMS key cannot be used; cancel its deletion"},
		{store, http.MethodPut, 403, "AccessDenied", "User: u is not authorized to perform: kms:GenerateDataKey", "in your policy and in the key's"},
		{store, http.MethodPut, 501, "NotImplemented", "Server side encryption specified but KMS is not configured", "remove encrypt and kms_key_id"},
		{table, http.MethodPost, 400, "ValidationException", "KMS key disabled error", "encrypts table " + b.Table + " cannot be used; enable it"},
	} {
		fault := c.proxy.Add(faultproxy.Rule{
			Match: func(r faultproxy.Request) bool { return r.Method == c.method }, Times: faultproxy.Always,
			Do: faultproxy.Answer(faultproxy.Reply{Status: c.status, Code: c.code, Message: c.message}),
		})
		_, err := opened.Lock(t.Context(), "default", lock.Request{})
		wantExplained(t, err, c.remedy)
		testbed.Equal(t, "that it is a denial", errors.Is(err, lock.ErrAccessDenied), c.status == http.StatusForbidden)
		fault.Remove()
	}
}

func TestAKeyAtTheServersCapOnVersionsIsNamedWithARemedyThatWorks(t *testing.T) {
	t.Parallel()
	store := testbed.NewMinIO(t, testbed.MinIOOptions{MaxVersions: 3})
	b := newSandboxOn(t, store, clients.Lockfile, testbed.Versioned)
	locker := b.open().Locker()
	hold, err := locker.Lock(t.Context(), stateKey, lock.Request{})
	testbed.Must(t, err)
	testbed.Must(t, hold.Unlock(t.Context()))
	hold, err = locker.Lock(t.Context(), stateKey, lock.Request{})
	testbed.Must(t, err)
	advice := []string{"rm", "--force", "--recursive", "--versions", "--non-current", "ALIAS/" + b.Bucket + "/" + stateKey + ".tflock"}
	wantExplained(t, hold.Unlock(t.Context()), "as many versions as the server allows", "mc "+strings.Join(advice, " "), "lifecycle rule")

	testbed.Must(t, store.Client(t, advice...))
	testbed.Equal(t, "that the lock is still there", strings.Contains(b.Object(stateKey+".tflock"), hold.Info().ID), true)
	b.forceUnlock()
	testbed.Equal(t, "the lockfile", b.Object(stateKey+".tflock"), "")
}

func TestAStateAtTheServersCapIsNotToldToDropItsHistory(t *testing.T) {
	t.Parallel()
	b := newSandboxOn(t, testbed.NewMinIO(t, testbed.MinIOOptions{MaxVersions: 3}), clients.Table, testbed.Versioned)
	s := b.hold("default")
	for _, data := range []string{"first", "second", "third"} {
		testbed.Must(t, s.Overwrite(t.Context(), []byte(data)))
	}
	err := s.Overwrite(t.Context(), []byte("fourth"))
	wantExplained(t, err, "as many versions as the server allows", "mc ls --versions ALIAS/"+b.Bucket+"/"+stateKey)
	testbed.Equal(t, "that it advises mc rm", strings.Contains(err.Error(), "mc rm"), false)
	testbed.Equal(t, "the state", b.Object(stateKey), "third")
}

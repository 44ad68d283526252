package s3store

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/awscall"
	"github.com/statelock/statelock/internal/text"
)

// Failures of SSE-C have no codes of their own, so these match their messages.
var (
	needsCustomerKey   = regexp.MustCompile(`(?i)stored using a form of Server Side Encryption`)
	hasNoCustomerKey   = regexp.MustCompile(`(?i)encryption parameters are not applicable`)
	wrongCustomerKey   = regexp.MustCompile(`(?i)correct secret key|encryption parameters did not match`)
	needsTLS           = regexp.MustCompile(`(?i)customer.provided keys must be made over a secure connection`)
	blocksCustomerKeys = regexp.MustCompile(`(?i)blocked.*(SSE-C|customer.provided)`)
	noKMS              = regexp.MustCompile(`(?i)KMS is not configured`)
	namesKMS           = regexp.MustCompile(`(?i)^kms[.:]|\bkms:(Decrypt|GenerateDataKey)|ciphertext refers to`)
)

// explain returns the cause and the remedy of a failure whose own words give neither, or nil.
func (c *request) explain(err error) error {
	code, message, object := awscall.Code(err), awscall.Message(err), text.Escape(c.Resource)
	switch {
	case code == "MaxVersionsExceeded":
		return c.atVersionCap()
	case code == "InvalidObjectState":
		return c.archived()
	case needsCustomerKey.MatchString(message) && c.bucket.opts.CustomerKey == "":
		return fmt.Errorf("%s is encrypted with a customer's key (SSE-C), and none was given; "+
			"set encrypt = true, and that key as sse_customer_key or AWS_SSE_CUSTOMER_KEY", object)
	case needsCustomerKey.MatchString(message) || wrongCustomerKey.MatchString(message):
		return c.otherCustomerKey()
	case hasNoCustomerKey.MatchString(message):
		return c.noCustomerKey()
	case needsTLS.MatchString(message):
		return fmt.Errorf("the store takes sse_customer_key only over TLS; reach %s through an https:// endpoint", object)
	case blocksCustomerKeys.MatchString(message):
		return fmt.Errorf("the bucket of %s blocks customers' keys (SSE-C); allow them in its encryption settings, or use kms_key_id in place of sse_customer_key", object)
	case noKMS.MatchString(message):
		return fmt.Errorf("the store cannot encrypt %s, because it has no key service (KMS); give it one, or remove encrypt and kms_key_id", object)
	case namesKMS.MatchString(code) || namesKMS.MatchString(message):
		return c.kmsFailure(err)
	}
	return nil
}

// atVersionCap gives the command that removes all old versions only for a lockfile. That
// command takes a prefix, and a state's versions are its history.
func (c *request) atVersionCap() error {
	path := "ALIAS/" + strings.TrimPrefix(c.Resource, "s3://")
	remedy := fmt.Sprintf("remove the old versions that you can spare (on MinIO, find them with: %s)", text.Command("mc", "ls", "--versions", path))
	if strings.HasSuffix(path, LockSuffix) {
		remedy = fmt.Sprintf("remove its old versions (on MinIO: %s)", text.Command("mc", "rm", "--force", "--recursive", "--versions", "--non-current", path))
	}
	return fmt.Errorf("%s has as many versions as the server allows one key, so it can be neither written nor deleted; "+
		"%s, and let a lifecycle rule expire them from now on (see docs/reference/stores.md)", text.Escape(c.Resource), remedy)
}

// archived gives the command that asks for a readable copy. Intelligent-Tiering refuses a number of days.
func (c *request) archived() error {
	bucket := c.bucket.opts.Bucket
	words := []string{"aws", "s3api", "restore-object", "--bucket", bucket, "--key", strings.TrimPrefix(c.Resource, c.bucket.url("")+"/")}
	if c.versionID != nil {
		words = append(words, "--version-id", *c.versionID)
	}
	return fmt.Errorf("%w, so it cannot be read until S3 has retrieved it, which can take hours; ask for that with: %s (in Intelligent-Tiering, give '{}' for Days=7)",
		ErrArchived, text.Command(append(words, "--restore-request", "Days=7")...))
}

func (c *request) noCustomerKey() error {
	return fmt.Errorf("%s is not encrypted with a customer's key (SSE-C), but one was given; "+
		"remove sse_customer_key and AWS_SSE_CUSTOMER_KEY, or first copy the object onto itself with that key", text.Escape(c.Resource))
}

func (c *request) otherCustomerKey() error {
	return fmt.Errorf("%s is encrypted with another customer's key (SSE-C) than the one given; "+
		"set sse_customer_key or AWS_SSE_CUSTOMER_KEY to the key that it was written with", text.Escape(c.Resource))
}

func (c *request) kmsFailure(err error) error {
	c.AlsoNeeds = ""
	failure := c.Call.Classify(err)
	if retry.Transient(failure) {
		return failure
	}
	key := "the KMS key that the object was written with"
	if c.Action == "s3:PutObject" {
		if key = "the bucket's default KMS key"; c.bucket.opts.KMSKeyID != "" {
			key = fmt.Sprintf("the KMS key %q (kms_key_id)", c.bucket.opts.KMSKeyID)
		} else if c.kmsKeyID != nil {
			key = fmt.Sprintf("the KMS key %q, which the state was encrypted with,", *c.kmsKeyID)
		}
	}
	return fmt.Errorf("%s cannot be used; %s: %w", key, awscall.KMSRemedy(err), failure)
}

// readFailure is Classify for a read. A store's answer to a customer's key that does not
// fit can be a plain denial, and need not say whether the object has another such key or
// none. A read without the key tells, and only to a caller who may read the object.
func (c *request) readFailure(ctx context.Context, key string, err error) error {
	b, message := c.bucket, awscall.Message(err)
	denied := c.Status() == http.StatusForbidden && awscall.Code(err) == "AccessDenied"
	misfit := needsCustomerKey.MatchString(message) || wrongCustomerKey.MatchString(message)
	if b.opts.CustomerKey == "" || !denied && !misfit {
		return c.Classify(err)
	}
	again := b.request(c.Action, key)
	again.versionID = c.versionID
	out, keyless := again.getObject(ctx, key, customerKey{})
	switch {
	case keyless == nil:
		_ = out.Body.Close()
		return c.noCustomerKey()
	case needsCustomerKey.MatchString(awscall.Message(keyless)):
		return c.otherCustomerKey()
	}
	return c.Classify(err)
}

package awscall

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

var (
	badCredentials = []string{
		"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidTokenId",
		"UnrecognizedClientException", "InvalidSignatureException",
		"InvalidClientTokenId", "MissingAuthenticationTokenException",
	}
	// expiredCredentials make the SDK ask its provider for fresh ones.
	expiredCredentials = []string{"ExpiredToken", "ExpiredTokenException"}
	// turnedAway are failures that pass, of requests that were not acted on. The SDK
	// corrects its clock from the answer to a skewed one.
	turnedAway = []string{"RequestTimeTooSkewed", "RequestExpired", "RequestInTheFuture", "RequestTimeout"}
)

// Code returns the service's name for the failure in err, or "".
func Code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

// Answer returns err reduced to what the service said, made safe to print.
func (c *Call) Answer(err error) error {
	var failure error
	c.note(func() { failure = c.failure })
	// The transport's own error has the cause of a cancellation, which the SDK's lacks.
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(failure, context.DeadlineExceeded) {
		// The caller's own deadline is reported elsewhere; this must not pass for it.
		return errors.New("timed out")
	}
	message := err.Error()
	if transport, ok := errors.AsType[*url.Error](failure); ok {
		message = transport.Err.Error()
	} else if api, ok := errors.AsType[smithy.APIError](err); ok && c.Status() != 0 {
		message = strings.TrimSuffix(fmt.Sprintf("%d %s: %s", c.Status(), api.ErrorCode(), api.ErrorMessage()), ": ")
	} else if c.Status() >= http.StatusMultipleChoices {
		message = c.statusLine()
	} else if undecodable, ok := errors.AsType[*smithy.DeserializationError](err); ok && c.Status() != 0 {
		message = fmt.Sprint("the answer is damaged: ", undecodable.Err)
	}
	return &shortError{message: text.Escape(message), full: err}
}

// A shortError keeps the SDK's error for errors.As, and drops its wording.
type shortError struct {
	message string
	full    error
}

func (e *shortError) Error() string { return e.message }

func (e *shortError) Unwrap() error { return e.full }

// Classify turns the SDK's error into a *retry.Fault, an access-denied error, or
// some other permanent one.
func (c *Call) Classify(err error) error {
	answer, status, code := c.Answer(err), c.Status(), Code(err)
	failed := fmt.Errorf("%s on %s failed: %w", c.Action, text.Escape(c.Resource), answer)
	_, throttled := awsretry.DefaultThrottleErrorCodes[code]
	throttled = throttled || status == http.StatusTooManyRequests || code == "KMS.ThrottlingException"
	switch {
	case status == 0:
		return c.withoutAnswer(err)
	case c.misdirected():
		return c.WrongServer()
	case slices.Contains(turnedAway, code) || status == http.StatusRequestTimeout || skewed(err):
		return &retry.Fault{Effect: retry.NotApplied, Err: failed}
	case throttled && status < http.StatusInternalServerError:
		return &retry.Fault{Effect: retry.NotApplied, Throttled: true, Err: failed}
	case slices.Contains(expiredCredentials, code):
		expired := c.denied(fmt.Errorf("the credentials were not accepted: %w; sign in again, or set fresh keys", answer))
		return &retry.Fault{Effect: retry.NotApplied, Expired: true, Err: expired}
	case slices.Contains(badCredentials, code):
		return c.denied(fmt.Errorf("the credentials were not accepted (%w); check which profile or AWS_ variables are in use, "+
			"and that their keys and session token are current and for this store", answer))
	case status == http.StatusForbidden || status == http.StatusUnauthorized || code == "AccessDeniedException":
		if c.AlsoNeeds != "" {
			answer = fmt.Errorf("%w (the cause can also be a lack of %s)", answer, c.AlsoNeeds)
		}
		return c.denied(answer)
	case status == http.StatusNotImplemented:
		return failed
	case status == http.StatusBadGateway || status == http.StatusGatewayTimeout || status >= http.StatusInternalServerError && !c.FromService():
		// A gateway has given up, but the store behind it may not have.
		return &retry.Fault{Effect: retry.Unanswered, Throttled: throttled, Err: failed}
	case status >= http.StatusInternalServerError || status == http.StatusConflict || status < http.StatusMultipleChoices:
		// A success lands here when its body was cut off.
		return &retry.Fault{Effect: retry.MaybeApplied, Throttled: throttled, Err: failed}
	}
	return failed
}

// skewed recognises DynamoDB's word for a wrong clock, which has no code of its own.
func skewed(err error) bool {
	api, ok := errors.AsType[smithy.APIError](err)
	if !ok || api.ErrorCode() != "InvalidSignatureException" {
		return false
	}
	message := api.ErrorMessage()
	return strings.HasPrefix(message, "Signature expired") || strings.HasPrefix(message, "Signature not yet current")
}

func (c *Call) denied(cause error) error {
	return &lock.AccessDeniedError{Action: c.Action, Resource: c.Resource, Err: cause}
}

func (c *Call) withoutAnswer(err error) error {
	var (
		attempted, unsent bool
		host              string
	)
	// A client that does not report its progress may have sent anything.
	c.note(func() { attempted, unsent, host = c.attempted, c.dialing && c.conn == nil, c.host })
	answer := c.Answer(err)
	if !attempted {
		failed := fmt.Errorf("%s on %s could not be sent: %w", c.Action, text.Escape(c.Resource), answer)
		if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
			return &retry.Fault{Effect: retry.NotApplied, Err: failed}
		}
		return failed
	}
	if !unsent {
		failed := fmt.Errorf("no answer from %s to %s on %s: %w", host, c.Action, text.Escape(c.Resource), answer)
		return &retry.Fault{Effect: retry.Unanswered, Unreachable: true, Err: failed}
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("cannot trust %s: %w; set custom_ca_bundle or AWS_CA_BUNDLE to its authority", host, answer)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("cannot reach %s: %w; start the endpoint with http://", host, answer)
	}
	failed := fmt.Errorf("cannot reach %s: %w", host, answer)
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		failed = fmt.Errorf("%w; check the region and the endpoint", failed)
	}
	return &retry.Fault{Effect: retry.NotApplied, Unreachable: true, Err: failed}
}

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

// Message returns the service's own sentence about the failure in err, or "".
func Message(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorMessage()
	}
	return ""
}

// Answer returns err reduced to what the service said, made safe to print.
func (c *Call) Answer(err error) error {
	// The transport's own error has the cause of a cancellation, which the SDK's lacks.
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(c.failure, context.DeadlineExceeded) {
		// The caller's own deadline is reported elsewhere; this must not pass for it.
		return errors.New("timed out")
	}
	message := err.Error()
	if transport, ok := errors.AsType[*url.Error](c.failure); ok {
		message = transport.Err.Error()
	} else if api, ok := errors.AsType[smithy.APIError](err); ok && c.status != 0 {
		message = strings.TrimSuffix(fmt.Sprintf("%d %s: %s", c.status, api.ErrorCode(), api.ErrorMessage()), ": ")
	} else if c.status >= http.StatusMultipleChoices {
		message = c.statusLine()
	} else if undecodable, ok := errors.AsType[*smithy.DeserializationError](err); ok && c.status != 0 {
		message = fmt.Sprint("the answer is damaged: ", undecodable.Err)
	}
	return text.Reword(err, "%s", message)
}

// Classify turns the SDK's error into a *retry.Fault, an access-denied error, or
// some other permanent one.
func (c *Call) Classify(err error) error {
	answer, status, code := c.Answer(err), c.status, Code(err)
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
	message := Message(err)
	return Code(err) == "InvalidSignatureException" &&
		(strings.HasPrefix(message, "Signature expired") || strings.HasPrefix(message, "Signature not yet current"))
}

func (c *Call) denied(cause error) error {
	return &lock.AccessDeniedError{Action: c.Action, Resource: c.Resource, Err: cause}
}

func (c *Call) withoutAnswer(err error) error {
	answer, host := c.Answer(err), c.host
	if c.method == "" {
		failed := fmt.Errorf("%s on %s could not be sent: %w", c.Action, text.Escape(c.Resource), answer)
		if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
			return &retry.Fault{Effect: retry.NotApplied, Err: failed}
		}
		return failed
	}
	// A client that does not report its progress may have sent anything.
	if unsent := c.dialing.Load() && c.conn.Load() == nil; !unsent {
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

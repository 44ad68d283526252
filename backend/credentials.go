package backend

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/statelock/statelock/lock"
)

// credentials assumes the configured roles, web identity first, and sees that the
// result works. A slow sign-in then does not count against a lock request's time-out.
func (c Config) credentials(ctx context.Context, awsCfg aws.Config) (aws.CredentialsProvider, error) {
	if web := c.AssumeRoleWithWebIdentity; web != nil {
		awsCfg.Credentials = aws.NewCredentialsCache(web.provider(c.stsClient(awsCfg)), refreshEarly)
	}
	if role := c.AssumeRole; role != nil {
		awsCfg.Credentials = aws.NewCredentialsCache(role.provider(c.stsClient(awsCfg)), refreshEarly)
	}
	if awsCfg.Credentials == nil || aws.IsCredentialsProvider(awsCfg.Credentials, aws.AnonymousCredentials{}) {
		return awsCfg.Credentials, nil
	}
	provider := &checkedCredentials{CredentialsProvider: awsCfg.Credentials}
	if _, err := provider.Retrieve(ctx); err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, c.explainSignIn(err)
	}
	return provider, nil
}

// checkedCredentials keeps secrets out of a provider's errors, and broken keys out of requests.
type checkedCredentials struct {
	aws.CredentialsProvider
	// latest are the keys that were last handed out, until a service refuses them.
	latest atomic.Pointer[aws.Credentials]
}

// Retrieve implements aws.CredentialsProvider.
func (s *checkedCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	keys, err := s.CredentialsProvider.Retrieve(ctx)
	// The SDK quotes the whole output, which has the keys in it.
	if process, ok := errors.AsType[*processcreds.ProviderError](err); ok && strings.Contains(process.Error(), "process output:") {
		return aws.Credentials{}, errors.New("the output of credential_process is not the JSON that AWS specifies")
	}
	if err != nil {
		return aws.Credentials{}, signInError(err)
	}
	// Such a request is never sent, yet would look like one whose outcome is unknown.
	if strings.ContainsFunc(keys.AccessKeyID+keys.SecretAccessKey+keys.SessionToken, unicode.IsControl) {
		return aws.Credentials{}, fmt.Errorf("%w: a key or the token has a line break or another control character", lock.ErrInvalid)
	}
	s.latest.Store(&keys)
	return keys, nil
}

// InvalidateCredentials passes on the SDK's word that a service refused these keys.
// Requests that were under way with the same keys cause one sign-in between them.
func (s *checkedCredentials) InvalidateCredentials(refused aws.Credentials) {
	latest := s.latest.Load()
	if latest != nil && latest.AccessKeyID == refused.AccessKeyID && s.latest.CompareAndSwap(latest, nil) {
		invalidate(s.CredentialsProvider, refused)
	}
}

// invalidate has a cache replace keys that expired sooner than it expects.
func invalidate(provider aws.CredentialsProvider, refused aws.Credentials) {
	switch cache := provider.(type) {
	case interface{ Invalidate() }:
		// The SDK's gentler InvalidateCredentials does nothing for credential_process or a
		// caller's own provider, and for others can put off the sign-in by a minute.
		cache.Invalidate()
	case interface{ InvalidateCredentials(aws.Credentials) }:
		cache.InvalidateCredentials(refused)
	}
}

// signInError makes err safe to print, and names the action if STS refused it.
func signInError(err error) error {
	call := failedCall(err)
	answer, answered := errors.AsType[*smithyhttp.ResponseError](err)
	if call.ServiceID == sts.ServiceID && answered && answer.HTTPStatusCode() == http.StatusForbidden {
		return &lock.AccessDeniedError{Action: "sts:" + call.OperationName, Resource: "STS", Err: printable(answer.Err)}
	}
	return printable(err)
}

func (c Config) checkAccount(ctx context.Context, awsCfg aws.Config) error {
	if len(c.AllowedAccountIDs)+len(c.ForbiddenAccountIDs) == 0 {
		return nil
	}
	caller, err := c.stsClient(awsCfg).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		if err = signInError(err); ctx.Err() == nil {
			err = c.explainRequest(err)
		}
		return fmt.Errorf("finding the account, to check it against the allowed or forbidden ones: %w", err)
	}
	switch account := aws.ToString(caller.Account); {
	case account == "":
		return fmt.Errorf("%w: STS did not name the account, so it cannot be checked", lock.ErrInvalid)
	case slices.Contains(c.ForbiddenAccountIDs, account):
		return fmt.Errorf("%w: the credentials are for account %q, which is in forbidden_account_ids", lock.ErrInvalid, account)
	case len(c.AllowedAccountIDs) > 0 && !slices.Contains(c.AllowedAccountIDs, account):
		return fmt.Errorf("%w: the credentials are for account %q, which is not in allowed_account_ids", lock.ErrInvalid, account)
	}
	return nil
}

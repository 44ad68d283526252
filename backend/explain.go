package backend

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/statelock/statelock/internal/store/awscall"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// This file tells a failure to get credentials in the user's terms, and with its remedy. The SDK's
// own error stays in the chain, unprinted.

// printable puts an error that may quote a server or a file on one harmless line.
func printable(err error) error { return text.Reword(err, "%v", err) }

func isA[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// innermost returns the error that the others in the chain only wrap.
func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func (c Config) profileName() string {
	return cmp.Or(c.Profile, c.environmentProfile(), "default")
}

// The SDK gives these two failures as text alone.
var (
	partialProfile = regexp.MustCompile(`partial credentials found for profile (.*)`)
	unreadableFile = regexp.MustCompile(`(?:^|: )(?:open|read) (.+): ([^:]+)$`)
)

// explainFiles explains why the AWS variables and shared files could not be loaded.
func (c Config) explainFiles(err error) error {
	files, profile := strings.Join(c.sharedFiles(), " or "), c.profileName()
	if role, ok := errors.AsType[config.SharedConfigAssumeRoleError](err); ok {
		return text.Reword(err, "the role %s needs the source_profile %q, which has no credentials in %s; add them, or correct source_profile",
			role.RoleARN, role.Profile, files)
	}
	if missing, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		return text.Reword(err, "there is no AWS profile %q in %s; correct its name (in profile, --profile or AWS_PROFILE), or create it with: %s",
			missing.Profile, files, text.Command("aws", "configure", "--profile", missing.Profile))
	}
	if partial := partialProfile.FindStringSubmatch(err.Error()); partial != nil {
		return text.Reword(err, "the AWS profile %q has partial credentials; give it both aws_access_key_id and aws_secret_access_key in %s", partial[1], files)
	}
	switch {
	case isA[processOnlyError](err):
		return err
	case isA[config.AssumeRoleTokenProviderNotSetError](err):
		return text.Reword(err, "the AWS profile %q needs an MFA code, which cannot be asked for here; use the keys that this prints: %s",
			profile, text.Command("aws", "configure", "export-credentials", "--format", "env", "--profile", profile))
	case strings.Contains(err.Error(), "role ARN is not set"):
		return text.Reword(err, "a web identity token file is set, but no role to assume with it; set AWS_ROLE_ARN, or the profile's role_arn")
	case strings.Contains(err.Error(), "CA bundle"):
		return text.Reword(err, "the CA bundle cannot be used; point custom_ca_bundle, AWS_CA_BUNDLE or the profile's ca_bundle at a readable PEM file")
	}
	return text.Reword(err, "the AWS settings cannot be used (%v); correct the AWS_ variables, or the profile %q in %s", innermost(err), profile, files)
}

// explainSignIn explains why no credentials could be had.
func (c Config) explainSignIn(err error) error {
	profile, service := c.profileName(), failedCall(err).ServiceID
	file := unreadableFile.FindStringSubmatch(err.Error())
	switch message := err.Error(); {
	case errors.Is(err, lock.ErrInvalid):
		return text.Reword(err, "an AWS key or the session token has a line break or another control character; set it again without")
	case service == imds.ServiceID:
		return c.explainNoCredentials(err)
	case isA[*processcreds.ProviderError](err) || strings.Contains(message, "credential_process"):
		reason := "did not print the JSON that AWS specifies"
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			reason = "ended with " + exit.Error()
		} else if strings.Contains(message, "timed out") {
			reason = "gave no answer in time"
		}
		return text.Reword(err, "the credential_process of the AWS profile %q %s; run that command yourself to see why", profile, reason)
	case isA[*url.Error](err): // An SSO that cannot be reached is no reason to sign in again.
	case service == sso.ServiceID && awscall.Code(err) == "ForbiddenException":
		return text.Reword(err, "your SSO user may not use the role of the AWS profile %q; check its sso_account_id and sso_role_name", profile)
	case isA[*ssocreds.InvalidTokenError](err), service == ssooidc.ServiceID, strings.Contains(message, "cached SSO token"),
		service == sso.ServiceID && awscall.Code(err) == "UnauthorizedException":
		return text.Reword(err, "the SSO session of the AWS profile %q has expired or was never begun; sign in with: %s",
			profile, text.Command("aws", "sso", "login", "--profile", profile))
	case service == "Signin", strings.Contains(message, "login token"):
		return text.Reword(err, "the session of the AWS profile %q has expired or was never begun; sign in with: %s",
			profile, text.Command("aws", "login", "--profile", profile))
	case file != nil:
		return text.Reword(err, "the token file %s cannot be read (%s); correct its path in web_identity_token_file or the AWS_ variable that names it", file[1], file[2])
	}
	return c.explainRequest(err)
}

func (c Config) explainNoCredentials(err error) error {
	if (c.getenv("AWS_ACCESS_KEY_ID") == "") != (c.getenv("AWS_SECRET_ACCESS_KEY") == "") {
		return text.Reword(err, "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set; set both, or set AWS_PROFILE")
	}
	return text.Reword(err, "no AWS credentials were found in the environment, in the profile %q or as this machine's role; "+
		"set AWS_PROFILE to a profile that has them, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", c.profileName())
}

// explainRequest explains a failed request to STS or another source of credentials.
func (c Config) explainRequest(err error) error {
	const remedy = "check the network, the proxy and the endpoints for STS and SSO"
	if request, ok := errors.AsType[*url.Error](err); ok {
		address, _, _ := strings.Cut(request.URL, "?")
		return text.Reword(err, "cannot reach %s to sign in (%v); %s", address, request.Err, remedy)
	}
	answer := innermost(err).Error()
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		answer = refusal.ErrorCode() + ": " + refusal.ErrorMessage()
	}
	denied, isDenied := errors.AsType[*lock.AccessDeniedError](err)
	switch awscall.Code(err) {
	case "InvalidClientTokenId", "SignatureDoesNotMatch", "InvalidAccessKeyId":
		return text.Reword(err, "STS does not accept the AWS access keys (%s); check the keys and the session token, and that they are for this store", answer)
	case "ExpiredToken":
		return text.Reword(err, "the AWS session has expired (%s); sign in again, or set fresh keys", answer)
	case "ExpiredTokenException", "InvalidIdentityToken", "IDPRejectedClaim":
		return text.Reword(err, "STS does not accept the web identity token (%s); get a fresh one, and check its issuer and audience", answer)
	case "RegionDisabledException":
		return text.Reword(err, "STS is turned off in this region (%s); set sts_region to another", answer)
	case "ValidationError", "MalformedPolicyDocument", "PackedPolicyTooLarge", "InvalidParameterValue":
		return text.Reword(err, "%s cannot be assumed as configured (%s); correct its ARN, duration, session name or policy", c.roleName(""), answer)
	}
	if isDenied && strings.HasPrefix(denied.Action, "sts:AssumeRole") {
		return text.Reword(err, "you are denied %s on %s (%s); check the role's ARN and external ID, and that its trust policy names you",
			denied.Action, c.roleName(denied.Action), answer)
	}
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && (awscall.Code(err) == "" || awscall.Code(err) == "UnknownError") {
		answer = fmt.Sprint("HTTP status ", response.HTTPStatusCode())
	}
	return text.Reword(err, "signing in failed (%s); %s", answer, remedy)
}

// roleName names the role that the STS action was for, as far as the Config tells.
func (c Config) roleName(action string) string {
	switch web := c.AssumeRoleWithWebIdentity; {
	case c.AssumeRole != nil && action != "sts:AssumeRoleWithWebIdentity":
		return "the role " + c.AssumeRole.RoleARN
	case web != nil:
		return "the role " + web.RoleARN
	case c.Profile == "" && c.getenv("AWS_ROLE_ARN") != "":
		return "the role " + c.getenv("AWS_ROLE_ARN")
	}
	return fmt.Sprintf("the role of the AWS profile %q", c.profileName())
}

// failedCall returns the SDK's innermost call, which in a chain of roles is the one that failed.
// It returns the zero value if there was none.
func failedCall(err error) (failed smithy.OperationError) {
	for {
		call, ok := errors.AsType[*smithy.OperationError](err)
		if !ok {
			return failed
		}
		failed, err = *call, call.Err
	}
}

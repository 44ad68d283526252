package backend

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/lock"
)

// The limits that STS sets on a session.
const (
	shortestSession = 15 * time.Minute
	longestSession  = 12 * time.Hour
)

// regionName matches what a signature can carry.
var regionName = regexp.MustCompile(`^[^/,\pC]*$`)

// fitsInHost reports whether a region is unset, or one that the SDK can make part of a host's name.
func fitsInHost(region string) bool {
	return region == "" || !slices.ContainsFunc(strings.Split(region, "."), func(label string) bool { return !smithyhttp.ValidHostLabel(label) })
}

// refuse returns an error for the problem if wrong is true.
func refuse(wrong bool, problem string) error {
	if wrong {
		return fmt.Errorf("%w: %s", lock.ErrInvalid, problem)
	}
	return nil
}

// check finds what is wrong before anything is read or sent. Its messages use the
// backend's argument names, and quote no secret.
func (c Config) check() error {
	return cmp.Or(
		refuse(c.Bucket == "", "bucket is required"),
		c.bucketOptions().Check(),
		c.checkTable(),
		c.checkKey(),
		state.NewLayout(c.Key, c.WorkspaceKeyPrefix).CheckPrefix(),
		refuse(!regionName.MatchString(c.Region), fmt.Sprintf("%q is not a region", c.Region)),
		refuse(!fitsInHost(c.STSRegion), fmt.Sprintf("sts_region %q is not a region", c.STSRegion)),
		refuse(new(imds.EndpointModeState).SetFromString(c.EC2MetadataServiceEndpointMode) != nil,
			"ec2_metadata_service_endpoint_mode must be IPv4 or IPv6"),
		refuse(c.MaxRetries < 0, "max_retries is negative"),
		refuse((c.AccessKey == "") != (c.SecretKey == ""), "access_key and secret_key go together"),
		refuse(c.Token != "" && c.AccessKey == "", "token needs access_key and secret_key"),
		refuse(len(c.AllowedAccountIDs) > 0 && len(c.ForbiddenAccountIDs) > 0,
			"allowed_account_ids and forbidden_account_ids exclude each other"),
		refuse(c.AWS != nil && c.configuresSDK(),
			"with an aws.Config, the environment, keys, profile, shared files, metadata service, TLS and proxies come from it alone"),
		checkEndpoint("s3", c.Endpoints.S3),
		checkEndpoint("dynamodb", c.Endpoints.DynamoDB),
		checkEndpoint("sts", c.Endpoints.STS),
		checkEndpoint("sso", c.Endpoints.SSO),
		checkEndpoint("metadata service's", c.EC2MetadataServiceEndpoint),
		checkProxy("http_proxy", c.HTTPProxy),
		checkProxy("https_proxy", c.HTTPSProxy),
		c.checkRoles(),
	)
}

func (c Config) checkKey() error {
	if c.Key == "" {
		return nil
	}
	return checkStateKey(c.Key, c.Bucket, c.DynamoDBTable != "")
}

func (c Config) checkTable() error {
	if c.DynamoDBTable == "" {
		return nil
	}
	return ddbstore.CheckName(c.DynamoDBTable)
}

func (c Config) configuresSDK() bool {
	return c.Profile+c.AccessKey+c.CustomCABundle+c.HTTPProxy+c.HTTPSProxy+c.NoProxy != "" ||
		c.EC2MetadataServiceEndpoint+c.EC2MetadataServiceEndpointMode != "" || c.DisableHTTPProxy || c.DisableHTTPSProxy ||
		len(c.SharedConfigFiles)+len(c.SharedCredentialsFiles) > 0 || c.Insecure || c.SkipMetadataAPICheck || c.Environ != nil
}

func checkEndpoint(service, endpoint string) error {
	u, err := url.Parse(endpoint)
	valid := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" && u.User == nil && u.RawQuery == ""
	return refuse(endpoint != "" && !valid, "the "+service+" endpoint must be an http or https URL with no user or query")
}

// checkProxy is needed because a proxy that does not parse would be bypassed in silence.
func checkProxy(name, proxy string) error {
	if proxy != "" && !strings.Contains(proxy, "://") {
		proxy = "http://" + proxy
	}
	u, err := url.Parse(proxy)
	valid := err == nil && u.Hostname() != "" && slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme)
	return refuse(proxy != "" && !valid, name+" is not an http, https or socks5 URL")
}

func (c Config) checkRoles() error {
	if role := c.AssumeRole; role != nil {
		if err := checkRole("assume_role", role.RoleARN, role.Duration); err != nil {
			return err
		}
	}
	if c.AssumeRoleWithWebIdentity == nil {
		return nil
	}
	web := c.AssumeRoleWithWebIdentity
	return cmp.Or(
		checkRole("assume_role_with_web_identity", web.RoleARN, web.Duration),
		refuse((web.Token == "") == (web.TokenFile == ""), "assume_role_with_web_identity needs either a token or a token file"),
	)
}

func checkRole(name, roleARN string, duration time.Duration) error {
	return cmp.Or(
		refuse(!arn.IsARN(roleARN), fmt.Sprintf("%s needs a role's ARN, not %q", name, roleARN)),
		refuse(duration != 0 && (duration < shortestSession || duration > longestSession),
			"the duration of "+name+" must be from 15 minutes to 12 hours"),
	)
}

package backend

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"
	"golang.org/x/net/http/httpproxy"

	"github.com/statelock/statelock/lock"
)

const (
	// credentialTimeout bounds a request for credentials.
	credentialTimeout = 20 * time.Second
	// refreshWindow is how long before they expire credentials are replaced. After a
	// failed refresh the SDK waits a minute or more, so this must allow for several.
	refreshWindow = 5 * time.Minute
	// idleTimeout closes an idle connection before its server does. A write that
	// raced the server's close would have an unknown outcome.
	idleTimeout = 3 * time.Second
	// idlePerHost keeps a connection for each worker of a listing or a bulk unlock.
	idlePerHost = 256
)

// awsConfig returns the SDK's configuration before any role is assumed, and a
// function that closes the connections made for it.
func (c Config) awsConfig(ctx context.Context) (aws.Config, func(), error) {
	if c.AWS != nil {
		awsCfg := c.AWS.Copy()
		awsCfg.Region = cmp.Or(c.Region, awsCfg.Region)
		if awsCfg.HTTPClient == nil {
			awsCfg.HTTPClient = awshttp.NewBuildableClient()
		}
		client, fromSDK := awsCfg.HTTPClient.(*awshttp.BuildableClient)
		if !fromSDK {
			return awsCfg, func() {}, nil
		}
		// The SDK would copy it into clients whose connections nobody can close.
		closeIdle := useOwnPool(&awsCfg, client.GetTransport(), client.GetTimeout())
		return awsCfg, closeIdle, nil
	}
	options, err := c.loadOptions()
	if err != nil {
		return aws.Config{}, nil, err
	}
	load := func(ctx context.Context) (aws.Config, error) { return c.load(ctx, options) }
	files := c.sharedFiles()
	stamp := stampOf(files)
	awsCfg, err := load(ctx)
	if err != nil {
		return aws.Config{}, nil, fmt.Errorf("%w: %w", lock.ErrInvalid, c.explainFiles(err))
	}
	if c.AccessKey == "" && c.AssumeRoleWithWebIdentity == nil {
		awsCfg.Credentials = &reloadingCredentials{files: files, load: load, stamp: stamp, current: awsCfg.Credentials}
	}
	// The stores get the TLS and proxy settings that the sign-in has.
	closeIdle := useOwnPool(&awsCfg, awsCfg.HTTPClient.(*awshttp.BuildableClient).GetTransport(), 0)
	return awsCfg, closeIdle, nil
}

// useOwnPool gives awsCfg a connection pool that suits parallel work. A zero timeout is none.
func useOwnPool(awsCfg *aws.Config, transport *http.Transport, timeout time.Duration) (closeIdle func()) {
	transport.DisableKeepAlives, transport.IdleConnTimeout = false, idleTimeout
	transport.MaxIdleConnsPerHost, transport.MaxIdleConns = idlePerHost, 2*idlePerHost
	awsCfg.HTTPClient = &http.Client{
		Transport:     transport,
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return transport.CloseIdleConnections
}

// load reads the environment and the shared files. The SDK builds the clients that a
// profile signs in with before it knows of custom endpoints, so they would go to AWS.
// Only the deprecated resolver is asked late enough to send them where ours go.
//
//nolint:staticcheck // See above.
func (c Config) load(ctx context.Context, options []func(*config.LoadOptions) error) (aws.Config, error) {
	var loaded aws.Config
	resolve := func(service, region string, _ ...any) (aws.Endpoint, error) {
		var endpoint *string
		switch service {
		case sts.ServiceID:
			endpoint = c.stsClient(loaded).Options().BaseEndpoint
		case sso.ServiceID:
			endpoint = override(sso.NewFromConfig(loaded).Options().BaseEndpoint, c.Endpoints.SSO)
		case ssooidc.ServiceID:
			endpoint = ssooidc.NewFromConfig(loaded).Options().BaseEndpoint
		}
		if endpoint == nil {
			return aws.Endpoint{}, &aws.EndpointNotFoundError{}
		}
		return aws.Endpoint{URL: *endpoint, SigningRegion: cmp.Or(region, fallbackRegion)}, nil
	}
	resolver := config.WithEndpointResolverWithOptions(aws.EndpointResolverWithOptionsFunc(resolve))
	loaded, err := c.loadSDKConfig(ctx, append(slices.Clip(options), resolver))
	if err != nil {
		return aws.Config{}, err
	}
	loaded.EndpointResolverWithOptions = nil
	c = c.withProfileEndpoints(ctx, loaded) // For resolve, which runs later.
	err = c.forgetProcess(&loaded)
	return loaded, err
}

func (c Config) loadOptions() ([]func(*config.LoadOptions) error, error) {
	options := []func(*config.LoadOptions) error{
		config.WithRegion(c.Region),
		config.WithSharedConfigProfile(c.Profile),
		config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(credentialTimeout).WithTransportOptions(c.configureTransport)),
		config.WithCredentialsCacheOptions(refreshEarly),
	}
	if c.UseFIPSEndpoint {
		options = append(options, config.WithUseFIPSEndpoint(aws.FIPSEndpointStateEnabled))
	}
	if c.UseDualStackEndpoint {
		options = append(options, config.WithUseDualStackEndpoint(aws.DualStackEndpointStateEnabled))
	}
	if c.AccessKey != "" {
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(c.AccessKey, c.SecretKey, c.Token)))
	} else if c.AssumeRoleWithWebIdentity != nil {
		// The token is the credential, and the environment's may be incomplete.
		options = append(options, config.WithCredentialsProvider(aws.AnonymousCredentials{}))
	}
	if len(c.SharedConfigFiles) > 0 {
		options = append(options, config.WithSharedConfigFiles(c.configFiles()))
	}
	if len(c.SharedCredentialsFiles) > 0 {
		options = append(options, config.WithSharedCredentialsFiles(c.credentialsFiles()))
	}
	if c.SkipMetadataAPICheck {
		options = append(options, config.WithEC2IMDSClientEnableState(imds.ClientDisabled))
	}
	var mode imds.EndpointModeState
	_ = mode.SetFromString(c.EC2MetadataServiceEndpointMode) // Config.check has seen it.
	options = append(options, config.WithEC2IMDSEndpoint(c.EC2MetadataServiceEndpoint), config.WithEC2IMDSEndpointMode(mode))
	if c.CustomCABundle != "" {
		pem, err := os.ReadFile(c.expand(c.CustomCABundle))
		if err != nil {
			return nil, fmt.Errorf("%w: custom_ca_bundle: %w", lock.ErrInvalid, printable(err))
		}
		options = append(options, func(o *config.LoadOptions) error {
			o.CustomCABundle = bytes.NewReader(pem) // A new reader for each load.
			return nil
		})
	}
	return append(options, c.environOptions()...), nil
}

func refreshEarly(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = refreshWindow }

// configureTransport sets up the client for credentials, whose rare requests keep no connection.
func (c Config) configureTransport(t *http.Transport) {
	t.DisableKeepAlives = true
	t.TLSClientConfig.InsecureSkipVerify = c.Insecure
	proxies := httpproxy.Config{
		HTTPProxy: cmp.Or(c.HTTPProxy, c.getenv("HTTP_PROXY", "http_proxy")),
		// http_proxy is the older argument, from when one proxy served both schemes.
		HTTPSProxy: cmp.Or(c.HTTPSProxy, c.getenv("HTTPS_PROXY", "https_proxy"), c.HTTPProxy),
		NoProxy:    cmp.Or(c.NoProxy, c.getenv("NO_PROXY", "no_proxy")),
	}
	if c.DisableHTTPProxy {
		proxies.HTTPProxy = ""
	}
	if c.DisableHTTPSProxy {
		proxies.HTTPSProxy = ""
	}
	proxy := proxies.ProxyFunc()
	t.Proxy = func(req *http.Request) (*url.URL, error) { return proxy(req.URL) }
}

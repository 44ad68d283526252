package testbed

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/config"
	"golang.org/x/net/http/httpproxy"
)

// An account is what a Server needs in place of an endpoint, to be reached by AWS's own names.
type account struct {
	region       string
	sessionToken string
	proxies      httpproxy.Config
}

// OwnAccount returns the way to the AWS account that the user's variables and files name. It is
// only for "make test-aws", and must be called before [Main], which removes those settings.
func OwnAccount(ctx context.Context) (*Servers, error) {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_ENDPOINT_URL") && value != "" {
			return nil, fmt.Errorf("%s is set, but these tests use AWS's own endpoints; unset it", name)
		}
	}
	loaded, err := config.LoadDefaultConfig(ctx)
	switch {
	case err != nil:
		return nil, err
	case loaded.BaseEndpoint != nil:
		return nil, errors.New("the profile has an endpoint_url, but these tests use AWS's own endpoints; use another profile")
	case loaded.Region == "":
		return nil, errors.New("set AWS_REGION to the region of the bucket and the table")
	}
	keys, err := loaded.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	s := &Server{
		AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, CAFile: os.Getenv("AWS_CA_BUNDLE"),
		account: &account{region: loaded.Region, sessionToken: keys.SessionToken, proxies: *httpproxy.FromEnvironment()},
	}
	if s.CAFile != "" {
		bundle, err := os.ReadFile(s.CAFile)
		if err != nil {
			return nil, err
		}
		s.roots = x509.NewCertPool()
		s.roots.AppendCertsFromPEM(bundle)
	}
	return &Servers{S3: s, DynamoDB: s}, nil
}

// OnAWS reports whether the server is reached by AWS's own names, with no endpoint.
func (s *Server) OnAWS() bool { return s.account != nil }

// Region returns the region to sign requests for.
func (s *Server) Region() string {
	if s.OnAWS() {
		return s.account.region
	}
	return Region
}

// env replaces the endpoints in a child's environment with the account's settings.
func (a *account) env(env []string) []string {
	env = slices.DeleteFunc(env, func(variable string) bool { return strings.HasPrefix(variable, "AWS_ENDPOINT_URL") })
	for name, value := range map[string]string{
		"HTTP_PROXY": a.proxies.HTTPProxy, "HTTPS_PROXY": a.proxies.HTTPSProxy, "NO_PROXY": a.proxies.NoProxy,
	} {
		env = append(env, name+"="+value, strings.ToLower(name)+"="+value)
	}
	return append(env, "AWS_REGION="+a.region, "AWS_SESSION_TOKEN="+a.sessionToken)
}

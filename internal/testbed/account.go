package testbed

import (
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// An account is what a Server needs in place of an endpoint, to be reached by AWS's own names.
type account struct {
	region       string
	sessionToken string
	proxies      httpproxy.Config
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

package doctor

import (
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// diverted sends every request to one loopback server, under the name it was signed for.
type diverted struct {
	to        *url.URL
	transport http.Transport
}

func (d *diverted) Do(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Host, req.URL.Scheme, req.URL.Host = req.URL.Host, d.to.Scheme, d.to.Host
	return d.transport.RoundTrip(req)
}

// checkAsAWS runs doctor on MinIO, which the client takes for AWS's own S3.
func checkAsAWS(t *testing.T, rules ...faultproxy.Rule) Report {
	t.Helper()
	server := testbed.Shared(t).S3
	proxy := faultproxy.New(t, server.Endpoint)
	for _, rule := range rules {
		proxy.Add(rule)
	}
	to, err := url.Parse(proxy.URL)
	if err != nil {
		t.Fatal(err)
	}
	config := server.Config(t)
	config.BaseEndpoint, config.HTTPClient = nil, &diverted{to: to}
	b, err := backend.Open(t.Context(), backend.Config{
		Bucket: server.Bucket(t), Key: "app.tfstate", AWS: &config,
		Endpoints: backend.Endpoints{S3: "https://s3.us-east-1.amazonaws.com"}, UsePathStyle: new(true),
	})
	if err != nil {
		t.Fatal(err)
	}
	s := handle.Unwrap(b)
	defer s.Close()
	report, err := Run(t.Context(), s, Options{Key: "app.tfstate"})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestAnAWSEndpointThatIgnoresAConditionFails(t *testing.T) {
	t.Parallel()
	report := checkAsAWS(t)
	for _, c := range report.Checks {
		if c.ID == "s3.trust" && c.Status == Failed && strings.Contains(c.Advice, "proxy") {
			return
		}
	}
	t.Errorf("got %+v", report)
}

func TestOnAWSAMissingScratchKeyDoesNotShowThatThePolicyAdmitsIt(t *testing.T) {
	t.Parallel()
	report := checkAsAWS(t, faultproxy.Rule{
		Match: faultproxy.Writes, Times: faultproxy.Always, Do: faultproxy.Answer(faultproxy.Error(http.StatusForbidden, "AccessDenied")),
	})
	if report.Verdict != NotChecked {
		t.Errorf("got %+v", report)
	}
}

package fence_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/http/httpproxy"

	"github.com/statelock/statelock/internal/run/fence"
	"github.com/statelock/statelock/internal/testbed"
)

var proxyUser = url.UserPassword("me", "p@ss:w/rd")

func proxiedTrial(t *testing.T, scheme, noProxy string) *trial {
	t.Parallel()
	proxy := (&url.URL{Scheme: scheme, User: proxyUser, Host: "proxy.test:3128"}).String()
	return newTrial(t, testStores, httpproxy.Config{HTTPProxy: proxy, HTTPSProxy: proxy, NoProxy: noProxy})
}

// acceptAsProxy is the user's proxy getting a request with the user's credentials.
func (tr *trial) acceptAsProxy(line string) peer {
	tr.Helper()
	proxy := tr.accept("proxy.test:3128")
	head := proxy.head()
	testbed.Equal(tr, "the request to the proxy", head[0], line+" HTTP/1.1")
	testbed.WantText(tr, strings.Join(head, "\n"), "Proxy-Authorization: "+basic(proxyUser))
	return proxy
}

func TestATunnelGoesThroughTheUsersProxyAndIsStillFenced(t *testing.T) {
	tr := proxiedTrial(t, "http", "")
	through := func(address string) (client, proxy peer) {
		client = tr.request(http.MethodConnect, address)
		proxy = tr.acceptAsProxy("CONNECT " + address)
		proxy.write("HTTP/1.1 200 Connection established\r\n\r\nthe server speaks first")
		client.wantStatus("200 OK")
		client.want("the server speaks first")
		wantPassage(client, proxy)
		return client, proxy
	}
	otherClient, otherProxy := through("other.test:443")
	client, proxy := through("store.test:443")

	tr.lock.doubt()
	client.write("the state")
	tr.lock.awaitQuestion(t)
	tr.lock.lose()
	proxy.wantReset()
	wantPassage(otherClient, otherProxy)
}

func TestATunnelGoesThroughTheUsersSOCKSProxyAndIsStillFenced(t *testing.T) {
	tr := proxiedTrial(t, "socks5", "")
	client := tr.request(http.MethodConnect, "store.test:443")
	proxy := tr.accept("proxy.test:3128")
	// The methods, the credentials and the address, each with its answer, as in RFC 1928 and 1929.
	for _, step := range [][2]string{
		{"\x05\x02\x00\x02", "\x05\x02"},
		{"\x01\x02me\x09p@ss:w/rd", "\x01\x00"},
		{"\x05\x01\x00\x03\x0astore.test\x01\xbb", "\x05\x00\x00\x01\x7f\x00\x00\x01\x00\x00"},
	} {
		proxy.want(step[0])
		proxy.write(step[1])
	}
	client.wantStatus("200 OK")
	wantPassage(client, proxy)

	tr.lock.doubt()
	client.write("the state")
	tr.lock.awaitQuestion(t)
	tr.lock.lose()
	proxy.wantReset()
}

func TestPlainHTTPGoesThroughTheUsersProxyAndIsStillFenced(t *testing.T) {
	tr := proxiedTrial(t, "http", "")
	// The first connection stays open, and must not be used for the store.
	for _, target := range []string{"http://other.test/", "http://plain.test:9000/bucket/key"} {
		client := tr.request(http.MethodGet, target)
		tr.acceptAsProxy("GET " + target).write("HTTP/1.1 204 No Content\r\n\r\n")
		client.wantStatus("204 No Content")
	}
	tr.lock.lose()
	tr.request(http.MethodGet, "http://plain.test:9000/bucket/key").wantStatus(lostStatus)
}

func TestARefusalByTheUsersProxyIsNamed(t *testing.T) {
	tr := proxiedTrial(t, "http", "")
	client := tr.request(http.MethodConnect, "store.test:443")
	tr.acceptAsProxy("CONNECT store.test:443").write("HTTP/1.1 407 Who are you\r\n\r\n")
	client.wantStatus("502 lockctl could not reach store.test:443: the proxy proxy.test:3128 answered 407 Who are you")
}

func TestAStoreInNoProxyIsFencedAndThenReachedDirectly(t *testing.T) {
	tr := proxiedTrial(t, "http", "store.test")
	testbed.Equal(t, "the client's NO_PROXY", tr.variables()["NO_PROXY"], "")
	wantPassage(tr.tunnel("store.test:443"))
}

func TestNoProxyLosesJustTheEntriesThatCoverAStore(t *testing.T) {
	t.Parallel()
	stores := fence.Stores{{Scheme: "https", Host: "bucket.store.test"}, {Scheme: "https", Host: "192.0.2.7:9000"}, {Scheme: "https", Host: "*.ddb.test"}}
	const kept = "other.test, .internal,198.51.100.0/24,store.test:8443,ore.test"
	for _, covering := range []string{
		"*", "bucket.store.test", " BUCKET.Store.Test ", "store.test", ".store.test", "*.store.test", "test", "store.test:443",
		"192.0.2.7", "192.0.2.7:9000", "192.0.2.0/24", ".ddb.test", "111122223333.ddb.test", "111122223333.ddb.test:443",
	} {
		variables := newTrial(t, stores, httpproxy.Config{NoProxy: covering + "," + kept}).variables()
		testbed.Equal(t, "NO_PROXY without "+covering, variables["NO_PROXY"], kept)
		testbed.Equal(t, "no_proxy without "+covering, variables["no_proxy"], kept)
	}
}

func TestHTTPProxyIsSetOnlyWherePlainHTTPNeedsTheFence(t *testing.T) {
	t.Parallel()
	secure := testStores[:1]
	for name, c := range map[string]struct {
		stores  fence.Stores
		proxies httpproxy.Config
		set     bool
	}{
		"TLS alone":                        {secure, httpproxy.Config{}, false},
		"TLS and the user's proxy":         {secure, httpproxy.Config{HTTPProxy: "proxy.test", NoProxy: "other.test"}, false},
		"a plain store":                    {testStores, httpproxy.Config{}, true},
		"an entry of NO_PROXY was removed": {secure, httpproxy.Config{HTTPProxy: "proxy.test", NoProxy: ".test"}, true},
	} {
		variables := newTrial(t, c.stores, c.proxies).variables()
		testbed.Equal(t, "https_proxy", variables["https_proxy"], variables["HTTPS_PROXY"])
		for _, variable := range []string{"HTTP_PROXY", "http_proxy"} {
			testbed.Equal(t, name+": that the fence is in "+variable, variables[variable] == variables["HTTPS_PROXY"], c.set)
		}
	}
}

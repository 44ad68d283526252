package fence

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/idna"

	"github.com/statelock/statelock/internal/engine"
)

// Guard starts a fence before b's bucket and table, for a client that has this process's
// proxy variables. It fills in the stores, proxies and TLS of opts. Its error says why no
// fence can stand, in words that can follow "since".
func Guard(ctx context.Context, b *engine.Backend, opts Options) (*Fence, error) {
	switch {
	case b.HasOwnProxies():
		return nil, errors.New("the backend has proxy arguments of its own")
	case b.Bucket() == nil: // It is from backendtest, and has no address to guard.
		return Start(opts)
	}
	addresses, err := b.Bucket().Addresses(ctx)
	if err != nil {
		return nil, err
	}
	opts.Bucket = withVirtualHosts(addresses, b.States().Bucket)
	opts.Stores = opts.Bucket
	if table := b.Table(); table != nil {
		if addresses, err = table.Addresses(ctx); err != nil {
			return nil, err
		}
		opts.Stores = slices.Concat(opts.Bucket, addresses)
	}
	if host, found := opts.Stores.Unproxied(); found {
		return nil, errors.New("clients use no proxy for " + host)
	}
	opts.Proxies, opts.TLS = *httpproxy.FromEnvironment(), b.Bucket().TLSConfig()
	if opts.Proxies.HTTPSProxy == "" && cmp.Or(os.Getenv("ALL_PROXY"), os.Getenv("all_proxy")) != "" {
		// Programs such as curl would prefer the fence's HTTPS_PROXY, and lose their route.
		return nil, errors.New("ALL_PROXY is set and HTTPS_PROXY is not")
	}
	return Start(opts)
}

// withVirtualHosts adds BUCKET.HOST for each HOST. Some clients go there in cases where
// our SDK would not, as with a dot in the bucket's name.
func withVirtualHosts(addresses []url.URL, bucket string) Stores {
	stores := slices.Clone(addresses)
	for _, address := range addresses {
		// Neither an ARN nor an IPv6 address can be part of a host name.
		if !strings.HasPrefix(address.Host, bucket+".") && !strings.Contains(bucket+address.Hostname(), ":") {
			stores = append(stores, url.URL{Scheme: address.Scheme, Host: bucket + "." + address.Host})
		}
	}
	return stores
}

// Stores are the addresses at which a client may reach its bucket and its table.
// In a host, "*" stands for any text.
type Stores []url.URL

func (s Stores) contain(target *url.URL) bool {
	return slices.ContainsFunc(s, func(store url.URL) bool { return port(&store) == port(target) && sameHost(store, target.Hostname()) })
}

func sameHost(store url.URL, host string) bool {
	same, _ := path.Match(plainHost(store.Hostname()), plainHost(host)) // A host has no other special character.
	return same
}

// plainHost spells a host as a client does in its request to a proxy.
func plainHost(host string) string {
	ascii, _ := idna.ToASCII(strings.ToLower(strings.TrimSuffix(host, "."))) // On an error it returns what it has.
	return ascii
}

func port(u *url.URL) string {
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}

func hostAndPort(u *url.URL) string { return net.JoinHostPort(u.Hostname(), port(u)) }

// Unproxied returns the host of a store that the clients reach directly whatever they
// are told, as they do localhost and 127.0.0.1. No fence can stand before it.
func (s Stores) Unproxied() (host string, found bool) { return s.exemptBy("") }

// exemptBy returns the host of a store that this value of NO_PROXY keeps from the fence.
func (s Stores) exemptBy(noProxy string) (host string, found bool) {
	proxyFor := (&httpproxy.Config{HTTPProxy: "fence", HTTPSProxy: "fence", NoProxy: noProxy}).ProxyFunc()
	named, _, _ := strings.Cut(noProxy, ":")
	for _, store := range s {
		example := url.URL{Scheme: store.Scheme, Host: strings.ReplaceAll(store.Host, "*", "0")}
		if via, _ := proxyFor(&example); via == nil || noProxy != "" && strings.Contains(store.Host, "*") && sameHost(store, named) {
			return store.Host, true
		}
	}
	return "", false
}

// Environment returns the variables that send a client through the fence. They hold its password.
func (f *Fence) Environment() []string {
	var kept []string
	useForHTTP := slices.ContainsFunc(f.Stores, func(store url.URL) bool { return store.Scheme == "http" })
	for entry := range strings.SplitSeq(f.Proxies.NoProxy, ",") {
		if _, exempts := f.Stores.exemptBy(strings.TrimSpace(entry)); !exempts {
			kept = append(kept, entry)
		} else if f.Proxies.HTTPProxy != "" {
			// The entry may cover other hosts too, and only the fence still knows of it.
			useForHTTP = true
		}
	}
	address := (&url.URL{Scheme: "http", User: url.UserPassword(user, f.password), Host: f.address}).String()
	variables := []string{"HTTPS_PROXY=" + address, "https_proxy=" + address}
	if useForHTTP {
		variables = append(variables, "HTTP_PROXY="+address, "http_proxy="+address)
	}
	noProxy := strings.Join(kept, ",")
	return append(variables, "NO_PROXY="+noProxy, "no_proxy="+noProxy)
}

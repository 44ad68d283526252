package fence

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/statelock/statelock/internal/engine"
)

// Guard starts a fence before b's bucket and table, for a client that has this process's
// proxy variables. It fills in the stores, proxies and TLS of opts. Its error says why no
// fence can stand, in words that can follow "since".
func Guard(ctx context.Context, b *engine.Backend, opts Options) (*Fence, error) {
	if b.Bucket() == nil {
		return nil, errors.New("the stores are not reached over HTTP")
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

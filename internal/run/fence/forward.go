package fence

import (
	"context"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"
)

// forwarder serves plain HTTP, over connections that dial makes.
func (f *Fence) forwarder(dial dialer) http.Handler {
	transport := &http.Transport{
		DialContext:        dial,
		Proxy:              func(r *http.Request) (*url.URL, error) { return f.onwardProxy(r.URL) },
		DisableCompression: true,
		TLSClientConfig:    f.proxyTLS(),
		// Shorter than any store's, so that none closes a connection under a request.
		IdleConnTimeout: 3 * time.Second,
	}
	context.AfterFunc(f.running, transport.CloseIdleConnections)
	return &httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			// ReverseProxy tidies these, which would break the request's signature.
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := r.In.Header[name]; ok {
					r.Out.Header[name] = values
				}
			}
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) { f.explain(w, r, r.URL, err) },
		ErrorLog:     silent,
	}
}

package s3store

import (
	"crypto/tls"
	"net/http"
)

// TLSConfig returns how the bucket's certificate is checked, or nil if the HTTP client does not show that.
func (b *Bucket) TLSConfig() *tls.Config {
	if client, ok := b.client.Options().HTTPClient.(*http.Client); ok {
		if transport, ok := client.Transport.(*http.Transport); ok {
			return transport.TLSClientConfig
		}
	}
	return nil
}

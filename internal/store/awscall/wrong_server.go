package awscall

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/statelock/statelock/internal/text"
)

// FromService reports whether the answer has a mark of an AWS API, which an ordinary
// web server's lacks. A successful read of an object may have none.
func (c *Call) FromService() bool {
	contentType := c.Header("Content-Type")
	return c.Header("X-Amz-Request-Id") != "" || c.Header("X-Amzn-Requestid") != "" ||
		strings.Contains(contentType, "/xml") || strings.Contains(contentType, "amz-json")
}

// WebPage reports whether the answer is a web server's page.
func (c *Call) WebPage() bool {
	return !c.FromService() && strings.HasPrefix(c.Header("Content-Type"), "text/html")
}

// misdirected reports whether a failed request has reached some other kind of server.
func (c *Call) misdirected() bool {
	switch method, status := c.method, c.status; {
	case c.FromService() || method == http.MethodHead:
		return false
	case status < http.StatusMultipleChoices:
		return c.WebPage() && method == http.MethodGet
	default:
		return status < http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed
	}
}

// WrongServer returns the error for an answer that the service would not give.
func (c *Call) WrongServer() error {
	answer := c.statusLine()
	if to, err := url.Parse(c.Header("Location")); err == nil && to.Host != "" {
		answer += ", to " + to.Scheme + "://" + to.Host
	} else if contentType, _, _ := strings.Cut(c.Header("Content-Type"), ";"); contentType != "" {
		answer += ", " + contentType
	}
	return fmt.Errorf("%s does not seem to be %s (its answer to %s: %s); check the endpoint", c.host, c.Service, c.Action, text.Escape(answer))
}

func (c *Call) statusLine() string {
	return strings.TrimSpace(fmt.Sprint(c.status, " ", http.StatusText(c.status)))
}

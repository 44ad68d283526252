// Package awscall sends single AWS requests and says what became of those that
// failed. It is what the S3 and DynamoDB stores share.
package awscall

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
)

const (
	// maxErrorBody is how much of a failure's body is kept.
	maxErrorBody = 64 << 10
	// maxSmallBody is the size of net/http's write buffer.
	maxSmallBody = 4 << 10
)

// A Call is the HTTP client of one SDK call whose retries are off. It watches how
// far the request got.
type Call struct {
	// Service is what should answer, such as "DynamoDB", for messages.
	Service string
	// Action and Resource are the permission that the call needs, for messages.
	Action, Resource string
	// AlsoNeeds names any further permission whose lack looks the same.
	AlsoNeeds string
	// DropOnError closes the connection when the answer is a failure, other than a
	// read's 404. MinIO does so without notice after a 412 or a 403, and the next write
	// on it would have an unknown outcome.
	DropOnError bool

	client aws.HTTPClient

	mu                 sync.Mutex
	attempted, dialing bool
	// released is set once conn has gone back to the transport's pool.
	released     bool
	conn         net.Conn
	method, host string
	failure      error
	status       int
	header       http.Header
}

// Through returns c as a client that sends through the SDK's own.
func (c *Call) Through(client aws.HTTPClient) *Call {
	c.client = client
	return c
}

// Do implements aws.HTTPClient.
func (c *Call) Do(req *http.Request) (*http.Response, error) {
	c.note(func() { c.attempted, c.method, c.host = true, req.Method, req.URL.Host })
	trace := &httptrace.ClientTrace{
		GetConn:     func(string) { c.note(func() { c.dialing = true }) },
		GotConn:     func(info httptrace.GotConnInfo) { c.note(func() { c.conn = info.Conn }) },
		PutIdleConn: func(error) { c.note(func() { c.released = true }) },
	}
	req = req.WithContext(httptrace.WithClientTrace(req.Context(), trace))
	if err := sendInOneWrite(req); err != nil {
		return nil, err
	}
	applyPause(req)
	resp, err := c.client.Do(req)
	if err != nil {
		c.note(func() { c.failure = err })
		return nil, err
	}
	var conn net.Conn
	c.note(func() {
		c.status, c.header = resp.StatusCode, resp.Header
		if !c.released {
			conn = c.conn
		}
	})
	absent := req.Method == http.MethodGet && resp.StatusCode == http.StatusNotFound
	if c.DropOnError && resp.StatusCode >= http.StatusBadRequest && !absent && resp.ProtoMajor == 1 && conn != nil {
		drop(conn, resp)
	}
	return resp, nil
}

// sendInOneWrite has a small body leave together with its headers, which net/http does only
// for a body that it knows to be in memory. MinIO keeps a key locked while it waits for a
// body, so a holder that froze between the two would keep everyone from reading its lock.
func sendInOneWrite(req *http.Request) error {
	if req.ContentLength <= 0 || req.ContentLength > maxSmallBody {
		return nil
	}
	defer req.Body.Close()
	body, err := io.ReadAll(req.Body)
	req.Body = io.NopCloser(bytes.NewReader(body))
	return err
}

// drop closes conn while it still belongs to resp. The transport lends it to the next
// request, closed or not, as soon as the body's last byte is read. So that byte is
// never read: in an XML error it is the closing bracket, or a newline after it.
func drop(conn net.Conn, resp *http.Response) {
	if resp.ContentLength <= 0 || resp.ContentLength > maxErrorBody {
		return
	}
	var body bytes.Buffer
	if _, err := io.CopyN(&body, resp.Body, resp.ContentLength-1); err == nil {
		body.WriteByte('>')
	}
	_ = conn.Close()
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(&body)
}

func (c *Call) note(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// Status returns the answer's HTTP status, or 0 if there was none.
func (c *Call) Status() (status int) {
	c.note(func() { status = c.status })
	return status
}

// Host returns where the request was sent, or "".
func (c *Call) Host() (host string) {
	c.note(func() { host = c.host })
	return host
}

// Header returns a header of the answer, or "".
func (c *Call) Header(name string) (value string) {
	c.note(func() { value = c.header.Get(name) })
	return value
}

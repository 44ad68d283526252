// Package awscall sends single AWS requests and says what became of those that
// failed. It is what the S3 and DynamoDB stores share.
package awscall

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
)

const (
	// maxErrorBody is how much of a failure's body is kept.
	maxErrorBody = 64 << 10
	// maxSmallBody is the size of net/http's write buffer.
	maxSmallBody = 4 << 10
)

// A Call is the HTTP client of one SDK call whose retries are off. It watches how
// far the request got. Its methods belong to the goroutine that makes the call.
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

	// method is empty until the SDK has handed over the request.
	method, host string
	// failure is the transport's error. Otherwise status and header are the answer's.
	failure error
	status  int
	header  http.Header

	// The transport sets these, from any goroutine. released is set once conn has gone back to its pool.
	dialing, released atomic.Bool
	conn              atomic.Pointer[net.Conn]
}

// Through returns c as a client that sends through the SDK's own.
func (c *Call) Through(client aws.HTTPClient) *Call {
	c.client = client
	return c
}

// Do implements aws.HTTPClient.
func (c *Call) Do(req *http.Request) (*http.Response, error) {
	c.method, c.host = req.Method, req.URL.Host
	req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GetConn:     func(string) { c.dialing.Store(true) },
		GotConn:     func(info httptrace.GotConnInfo) { c.conn.Store(&info.Conn) },
		PutIdleConn: func(error) { c.released.Store(true) },
	}))
	if err := sendInOneWrite(req); err != nil {
		return nil, err
	}
	applyPause(req)
	resp, err := c.client.Do(req)
	if err != nil {
		c.failure = err
		return nil, err
	}
	c.status, c.header = resp.StatusCode, resp.Header
	absent := req.Method == http.MethodGet && resp.StatusCode == http.StatusNotFound
	failed := resp.StatusCode >= http.StatusBadRequest && !absent
	if conn := c.conn.Load(); c.DropOnError && failed && resp.ProtoMajor == 1 && conn != nil && !c.released.Load() {
		drop(*conn, resp)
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

// Status returns the answer's HTTP status, or 0 if there was none.
func (c *Call) Status() int { return c.status }

// Host returns where the request was sent, or "".
func (c *Call) Host() string { return c.host }

// Header returns a header of the answer, or "".
func (c *Call) Header(name string) string { return c.header.Get(name) }

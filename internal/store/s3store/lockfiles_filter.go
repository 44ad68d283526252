package s3store

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// maxFiltered is more than a page of the longest keys. What follows it is passed on as it is.
const maxFiltered = 8 << 20

var (
	objectStart, objectEnd = []byte("<Contents>"), []byte("</Contents>")
	// The marks leave out the dots, which a store might escape.
	lockMark = []byte(LockSuffix[1:])
	copyMark = []byte(strings.Trim(CopyInfix, "."))
)

// A listingFilter takes the objects that cannot be lockfiles or copies out of a listing before the
// SDK decodes it, which would take a third of our processor time. It serves one request at a time.
type listingFilter struct {
	client s3.HTTPClient
	page   bytes.Buffer
	// dropped counts the objects taken out of the latest page.
	dropped int
}

// install makes f the HTTP client of a request.
func (f *listingFilter) install(o *s3.Options) { f.client, o.HTTPClient = o.HTTPClient, f }

func (f *listingFilter) Do(req *http.Request) (*http.Response, error) {
	resp, err := f.client.Do(req)
	if err != nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	f.page.Reset()
	var rest io.Reader = resp.Body
	if _, err := f.page.ReadFrom(io.LimitReader(rest, maxFiltered)); err != nil {
		rest = brokenBody{err}
	}
	var kept []byte
	kept, f.dropped = keepLockfiles(f.page.Bytes())
	resp.ContentLength = -1
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(kept), rest), resp.Body}
	return resp, nil
}

// A brokenBody hands the SDK the error that cut a page short.
type brokenBody struct{ err error }

func (b brokenBody) Read([]byte) (int, error) { return 0, b.err }

// keepLockfiles relies on XML's escaping of "<" in text. A page with a comment or CDATA, where
// that does not hold, is kept whole.
func keepLockfiles(page []byte) (kept []byte, dropped int) {
	if bytes.Contains(page, []byte("<!")) {
		return page, 0
	}
	for {
		before, rest, _ := bytes.Cut(page, objectStart)
		object, after, whole := bytes.Cut(rest, objectEnd)
		if !whole {
			return append(kept, page...), dropped
		}
		if bytes.Contains(object, lockMark) || bytes.Contains(object, copyMark) {
			before = page[:len(page)-len(after)]
		} else {
			dropped++
		}
		kept, page = append(kept, before...), after
	}
}

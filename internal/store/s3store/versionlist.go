package s3store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/internal/retry"
)

// firstVersions is the size of a listing's first page. Most callers want only the newest few.
const firstVersions = 100

// ErrNoVersions means that a store cannot list versions, because it keeps none.
var ErrNoVersions = errors.New("the store keeps no versions")

// VersionPages yields the versions and delete markers under prefix, a page at a time, and
// stops after an error. Each key's come newest first.
func (b *Bucket) VersionPages(ctx context.Context, prefix string) iter.Seq2[[]Version, error] {
	return b.versionPages(ctx, prefix, nil, true)
}

// NewestVersionPages is VersionPages for a caller that needs only each key's newest entry. Where
// a page ends among a key's versions it skips the rest of them, so it lists at most a page for each key.
func (b *Bucket) NewestVersionPages(ctx context.Context, prefix string) iter.Seq2[[]Version, error] {
	return b.versionPages(ctx, prefix, nil, false)
}

// KeyVersionPages is VersionPages for a caller that wants one key. That key comes first, and
// others that start with it may follow. A delimiter keeps the store from going through the
// versions of the key's lockfile, which may be thousands.
func (b *Bucket) KeyVersionPages(ctx context.Context, key string) iter.Seq2[[]Version, error] {
	return b.versionPages(ctx, key, new("."), true)
}

func (b *Bucket) versionPages(ctx context.Context, prefix string, delimiter *string, wholeKeys bool) iter.Seq2[[]Version, error] {
	return func(yield func([]Version, error) bool) {
		in := &s3.ListObjectVersionsInput{
			Bucket: &b.opts.Bucket, Prefix: &prefix, Delimiter: delimiter, EncodingType: types.EncodingTypeUrl, MaxKeys: new(int32(firstVersions)),
		}
		for {
			page, err := retry.Do(ctx, b.opts.Retry, func() (versionPage, error) { return b.versionPage(ctx, in) })
			// Callers delete what is listed. So a store that ignores the prefix must not add to
			// it, and nor must an entry with no ID, which would stand for the object itself.
			versions := slices.DeleteFunc(page.versions, func(v Version) bool { return !strings.HasPrefix(v.Key, prefix) || v.ID == "" })
			if !yield(versions, err) || err != nil || !page.truncated {
				return
			}
			if !wholeKeys {
				page.nextID = nil
			}
			if page.nextKey == "" || page.nextKey == aws.ToString(in.KeyMarker) && aws.ToString(page.nextID) == aws.ToString(in.VersionIdMarker) {
				yield(nil, fmt.Errorf("the listing of versions in bucket %q broke off with no way to continue it", b.opts.Bucket))
				return
			}
			in.KeyMarker, in.VersionIdMarker, in.MaxKeys = &page.nextKey, page.nextID, nil
		}
	}
}

type versionPage struct {
	versions  []Version
	truncated bool
	nextKey   string
	nextID    *string
}

func (b *Bucket) versionPage(ctx context.Context, in *s3.ListObjectVersionsInput) (versionPage, error) {
	if b.Directory() {
		return versionPage{}, ErrNoVersions
	}
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	var answer copyingClient
	call := b.request("s3:ListBucketVersions", "")
	out, err := b.client.ListObjectVersions(ctx, in, call.Options, answer.install)
	switch {
	case call.Status() == http.StatusNotImplemented:
		return versionPage{}, ErrNoVersions
	case err != nil:
		return versionPage{}, call.Classify(err)
	case out.Name == nil && out.IsTruncated == nil:
		return versionPage{}, call.WrongServer()
	}
	return decodeVersions(out, answer.body.Bytes())
}

// A copyingClient keeps a copy of the answer that the SDK reads.
type copyingClient struct {
	client s3.HTTPClient
	body   bytes.Buffer
}

func (c *copyingClient) install(o *s3.Options) { c.client, o.HTTPClient = o.HTTPClient, c }

func (c *copyingClient) Do(req *http.Request) (*http.Response, error) {
	resp, err := c.client.Do(req)
	if err == nil {
		resp.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(resp.Body, &c.body), resp.Body}
	}
	return resp, err
}

// A listed is a Version with its place in the answer.
type listed struct {
	Version
	place int
}

// decodeVersions needs the answer's body beside what the SDK made of it. The SDK puts
// versions and markers in two lists, and times in whole seconds cannot restore their order.
func decodeVersions(out *s3.ListObjectVersionsOutput, body []byte) (versionPage, error) {
	var answer struct {
		Elements []struct{ XMLName xml.Name } `xml:",any"`
	}
	damage := xml.Unmarshal(body, &answer)
	key := func(spelt *string) string {
		if out.EncodingType != types.EncodingTypeUrl {
			return aws.ToString(spelt)
		}
		decoded, err := url.QueryUnescape(aws.ToString(spelt))
		damage = cmp.Or(damage, err)
		return decoded
	}
	var versions, markers []listed
	for place, element := range answer.Elements {
		switch name := element.XMLName.Local; {
		case name == "Version" && len(versions) < len(out.Versions):
			v := out.Versions[len(versions)]
			versions = append(versions, listed{Version{
				Key: key(v.Key), ID: aws.ToString(v.VersionId), Current: aws.ToBool(v.IsLatest), Modified: aws.ToTime(v.LastModified), Size: aws.ToInt64(v.Size),
			}, place})
		case name == "DeleteMarker" && len(markers) < len(out.DeleteMarkers):
			m := out.DeleteMarkers[len(markers)]
			markers = append(markers, listed{Version{
				Key: key(m.Key), ID: aws.ToString(m.VersionId), Current: aws.ToBool(m.IsLatest), Modified: aws.ToTime(m.LastModified), Marker: true,
			}, place})
		}
	}
	page := versionPage{truncated: aws.ToBool(out.IsTruncated), nextKey: key(out.NextKeyMarker), nextID: out.NextVersionIdMarker}
	if damage != nil {
		return versionPage{}, fmt.Errorf("the listing of versions is damaged: %w", damage)
	}
	page.versions = interleave(versions, markers)
	return page, nil
}

// interleave merges two lists, in each of which a key's entries are newest first. It goes by
// time before place, since some stores send all of one kind ahead of the other.
func interleave(versions, markers []listed) (all []Version) {
	byKey := func(a, b listed) int { return strings.Compare(a.Key, b.Key) }
	slices.SortStableFunc(versions, byKey)
	slices.SortStableFunc(markers, byKey)
	before := func(a, b listed) bool {
		if a.Key == b.Key && a.Current != b.Current {
			return a.Current
		}
		return cmp.Or(byKey(a, b), b.Modified.Compare(a.Modified), a.place-b.place) < 0
	}
	for len(versions)+len(markers) > 0 {
		from := &versions
		if len(versions) == 0 || len(markers) > 0 && before(markers[0], versions[0]) {
			from = &markers
		}
		all, *from = append(all, (*from)[0].Version), (*from)[1:]
	}
	return all
}

package faultproxy

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// A Profile is the rules that give a real server another store's quirk. Each follows that
// store's documentation or its users' reports, and none was compared with the store itself.
type Profile []Rule

// Imitate adds the rules of a profile.
func (p *Proxy) Imitate(profile Profile) {
	for _, rule := range profile {
		p.Add(rule)
	}
}

func refuse(status int, code, message string, match ...Matcher) Rule {
	return Rule{Match: All(match...), Times: Always, Do: Answer(Reply{Status: status, Code: code, Message: message})}
}

func hasQuotedETag(r Request) bool { return strings.HasPrefix(r.Header.Get("If-Match"), `"`) }

func hasChecksum(r Request) bool {
	for name := range r.Header {
		if strings.HasPrefix(name, "X-Amz-Checksum-") {
			return true
		}
	}
	return false
}

func hasQuery(names ...string) Matcher {
	return func(r Request) bool { return slices.ContainsFunc(names, r.Query.Has) }
}

// putsObject leaves out the requests that create or configure a bucket.
func putsObject(r Request) bool {
	return r.Method == http.MethodPut && strings.Contains(strings.Trim(r.Path, "/"), "/")
}

// BareETags refuses a request with this method whose If-Match has quotes, as some versions
// of Ceph RGW do for a PUT. The server behind it must take an ETag without them.
func BareETags(method string) Profile {
	return Profile{refuse(http.StatusPreconditionFailed, "PreconditionFailed", "", S3(method, ""), hasQuotedETag)}
}

// RefusedDeletes answers 412 to every delete with a condition, as versitygw has done.
func RefusedDeletes() Profile {
	return Profile{refuse(http.StatusPreconditionFailed, "PreconditionFailed", "", S3(http.MethodDelete, ""), HasHeader("If-Match"))}
}

// OneIntegrityHeader refuses Content-MD5 together with a checksum, as Cloudflare R2 does.
func OneIntegrityHeader() Profile {
	return Profile{refuse(http.StatusBadRequest, "InvalidRequest", "You can only specify one non-default checksum at a time.",
		putsObject, HasHeader("Content-Md5"), hasChecksum)}
}

// NoChecksums refuses an upload with any x-amz-checksum header.
func NoChecksums() Profile {
	return Profile{refuse(http.StatusBadRequest, "InvalidArgument", "Unsupported header", putsObject, hasChecksum)}
}

// NoContentMD5 answers 501 to an upload with Content-MD5.
func NoContentMD5() Profile {
	return Profile{refuse(http.StatusNotImplemented, "NotImplemented", "", putsObject, HasHeader("Content-Md5"))}
}

// NewBucket answers 307 to the first few requests of each method on a lockfile, as AWS may.
func NewBucket(location string) (profile Profile) {
	redirect := Reply{Status: http.StatusTemporaryRedirect, Code: "TemporaryRedirect", Header: http.Header{"Location": {location}}}
	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodDelete} {
		profile = append(profile, Rule{Match: S3(method, ".tflock"), Times: 2, Do: Answer(redirect)})
	}
	return profile
}

// NewlyVersioned answers 404 to the first reads of lockfiles, as AWS may after versioning is turned on.
func NewlyVersioned(reads int) Profile {
	return Profile{{Match: S3(http.MethodGet, ".tflock"), Times: reads, Do: Answer(Error(http.StatusNotFound, "NoSuchKey"))}}
}

// DirectoryBucket hands out sessions, takes no Content-MD5, has no versions, lists only
// whole folders, and lists them backwards. The bucket's name must end in --ZONE--x-s3.
// The credentials and the region are those of the server behind it.
func DirectoryBucket(credentials aws.Credentials, region string) Profile {
	session := fmt.Sprintf("<CreateSessionResult><Credentials><AccessKeyId>session</AccessKeyId><SecretAccessKey>secret</SecretAccessKey>"+
		"<SessionToken>token</SessionToken><Expiration>%s</Expiration></Credentials></CreateSessionResult>",
		time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	partOfAName := func(r Request) bool {
		prefix := r.Query.Get("prefix")
		return prefix != "" && !strings.HasSuffix(prefix, "/")
	}
	resign := Resign(credentials, region)
	return append(NoContentMD5(),
		Rule{Match: hasQuery("session"), Times: Always, Do: Answer(Reply{Status: http.StatusOK, Body: session})},
		refuse(http.StatusNotImplemented, "NotImplemented", "", hasQuery("versioning", "versions", "replication")),
		refuse(http.StatusBadRequest, "InvalidRequest", "The prefix must end in a delimiter.", partOfAName),
		Rule{Match: hasQuery("list-type"), Times: Always, Rewrite: resign, Edit: backwards},
		Rule{Times: Always, Rewrite: resign},
	)
}

var listedObject = regexp.MustCompile(`(?s)<Contents>.*?</Contents>`)

func backwards(page []byte) []byte {
	objects := listedObject.FindAll(bytes.Clone(page), -1)
	return listedObject.ReplaceAllFunc(page, func([]byte) []byte {
		last := objects[len(objects)-1]
		objects = objects[:len(objects)-1]
		return last
	})
}

// Resign returns a Rewrite that signs an S3 request afresh, without these headers.
func Resign(credentials aws.Credentials, region string, without ...string) func(*http.Request) {
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	return func(r *http.Request) {
		for _, name := range append([]string{"Authorization", "Content-Length", "X-Amz-S3session-Token", "X-Amz-Region-Set"}, without...) {
			r.Header.Del(name)
		}
		// A request that could not be signed is refused by the server.
		_ = signer.SignHTTP(r.Context(), credentials, r, r.Header.Get("X-Amz-Content-Sha256"), "s3", region, time.Now())
	}
}

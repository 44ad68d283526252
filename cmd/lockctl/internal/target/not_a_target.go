package target

import (
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/text"
)

// IsTarget reports whether arg is an s3:// address or a directory that exists.
func IsTarget(arg string) bool {
	info, err := os.Stat(arg)
	return strings.HasPrefix(arg, scheme) || err == nil && info.IsDir()
}

// NotATarget returns the error for an argument that is no target, with the s3://
// address if it names a state in another way. That is never used unasked, since a
// mistyped directory looks just like BUCKET/KEY.
func NotATarget(arg string) error {
	trimmed := text.Trim(arg)
	address, err := url.Parse(trimmed)
	isWeb := err == nil && (address.Scheme == "https" || address.Scheme == "http")
	var right string
	switch {
	case isWeb:
		// A presigned address carries a token, so only its host and path are repeated.
		arg, right = address.Scheme+"://"+address.Host+address.EscapedPath(), fromWebAddress(address)
	case trimmed != arg && IsTarget(trimmed):
		right = text.Command(trimmed)
	case otherScheme.MatchString(trimmed):
		right = fromPath(otherScheme.ReplaceAllString(trimmed, ""))
	case strings.Contains(trimmed, "/") && !strings.Contains(trimmed, "://"):
		right = fromPath(trimmed)
	}
	message := fmt.Sprintf("the target %q is neither a directory nor s3://BUCKET/KEY", arg)
	if right != "" {
		message += "; did you mean " + right
	}
	return Usage(message)
}

var (
	// otherScheme matches near misses of s3://, and the start of an object's ARN.
	otherScheme = regexp.MustCompile(`(?i)^(s3[an]?(:/*|//)|arn:[\w-]+:s3:::)`)
	// bucketHost captures the bucket in a host such as BUCKET.s3.REGION.amazonaws.com.
	bucketHost = regexp.MustCompile(`^(.+)\.s3[.-]`)
	// consolePath captures the bucket in an address of AWS's console.
	consolePath = regexp.MustCompile(`^/s3/(?:object|buckets)/([^/]+)`)
)

// fromPath returns BUCKET/KEY as a target for a shell, or "" if it has no bucket's name.
func fromPath(path string) string {
	if bucket, _, _ := strings.Cut(path, "/"); s3store.CheckBucketName(bucket) != nil {
		return ""
	}
	return text.Command(scheme + strings.TrimSuffix(path, s3store.LockSuffix))
}

func fromWebAddress(address *url.URL) string {
	host, path := strings.ToLower(address.Hostname()), strings.TrimPrefix(address.Path, "/")
	if page := consolePath.FindStringSubmatch(address.Path); page != nil && strings.HasSuffix(host, "console.aws.amazon.com") {
		return fromPath(page[1] + "/" + address.Query().Get("prefix"))
	}
	endpoint := strings.ToLower(address.Host)
	if named := bucketHost.FindStringSubmatch(host); named != nil {
		path, endpoint = named[1]+"/"+path, endpoint[len(named[1])+1:]
	}
	right := fromPath(path)
	if right == "" || s3store.IsAWS(address) {
		return right
	}
	return right + " " + text.Command("--endpoint", address.Scheme+"://"+endpoint)
}

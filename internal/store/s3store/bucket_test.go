package s3store_test

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

func TestOnlyS3sOwnHostsCountAsAWS(t *testing.T) {
	for host, want := range map[string]bool{
		"s3.amazonaws.com":                                         true,
		"s3.eu-west-1.amazonaws.com:443":                           true,
		"S3.EU-WEST-1.AMAZONAWS.COM":                               true,
		"states.s3.us-gov-west-1.amazonaws.com":                    true,
		"s3-eu-west-1.amazonaws.com":                               true,
		"s3-fips.dualstack.us-east-2.amazonaws.com":                true,
		"states.s3-accelerate.amazonaws.com":                       true,
		"s3.cn-north-1.amazonaws.com.cn":                           true,
		"s3.eusc-de-east-1.amazonaws.eu":                           true,
		"ap-123456789012.s3-accesspoint.us-west-2.amazonaws.com":   true,
		"bucket.vpce-1a2b-3c4d.s3.us-east-1.vpce.amazonaws.com":    true,
		"vpce-1a2b.vpce-svc-3c4d.us-east-1.vpce.amazonaws.com":     false,
		"s3-123456.us-east-1.elb.amazonaws.com":                    false,
		"s3.elb.us-east-1.amazonaws.com":                           false,
		"ec2-192-0-2-1.compute-1.amazonaws.com":                    false,
		"abc.execute-api.us-east-1.amazonaws.com":                  false,
		"states.s3-website-us-east-1.amazonaws.com":                false,
		"states.s3-website.us-east-1.amazonaws.com":                false,
		"ap-123456789012.op-1.s3-outposts.us-west-2.amazonaws.com": false,
		"nots3.amazonaws.com":                                      false,
		"s3.amazonaws.com.example.com":                             false,
		"s3.us-east-1.example.com":                                 false,
		"127.0.0.1:9000":                                           false,
	} {
		if got := s3store.IsAWS(&url.URL{Scheme: "https", Host: host}); got != want {
			t.Errorf("IsAWS(%s) = %v", host, got)
		}
	}
}

// No request is sent here: the clients only resolve their endpoints.
func TestAClientIsTrustedByWhereItsRequestsWouldGo(t *testing.T) {
	const loopback = "http://127.0.0.1:9000"
	for name, c := range map[string]struct {
		options s3.Options
		want    bool
	}{
		"default":        {s3.Options{Region: "eu-west-1"}, true},
		"path style":     {s3.Options{Region: "cn-north-1", UsePathStyle: true}, true},
		"AWS endpoint":   {s3.Options{Region: "eu-west-1", BaseEndpoint: aws.String("https://s3.eu-west-1.amazonaws.com")}, true},
		"other":          {s3.Options{Region: "eu-west-1", BaseEndpoint: aws.String(loopback)}, false},
		"older resolver": {s3.Options{Region: "eu-west-1", EndpointResolver: s3.EndpointResolverFromURL(loopback)}, false},
	} {
		bucket, err := s3store.New(s3.New(c.options), s3store.Options{Bucket: "states"})
		if err != nil {
			t.Fatal(err)
		}
		if bucket.Trusted() != c.want {
			t.Errorf("%s: Trusted = %v", name, !c.want)
		}
	}
}

func TestOptionsThatS3WouldRefuseAreRefusedWithoutShowingTheKey(t *testing.T) {
	key := strings.Repeat("A", 43) + "="
	tags := map[string]string{}
	for i := range 11 {
		tags[fmt.Sprint(i)] = ""
	}
	for phrase, opts := range map[string]s3store.Options{
		`"" is not a bucket's name`:       {},
		`"s3://b" is not a bucket's name`: {Bucket: "s3://b"},
		"exclude each other":              {Bucket: "b", KMSKeyID: "k", CustomerKey: key},
		"32 bytes in base64":              {Bucket: "b", CustomerKey: key[4:]},
		"need encrypt":                    {Bucket: "b", CustomerKey: key},
		"not a KMS key":                   {Bucket: "b", KMSKeyID: "k\r\nX-Other: 1"},
		"bucket-owner-full-control":       {Bucket: "b", ACL: "owner"},
	} {
		err := opts.Check()
		if !errors.Is(err, lock.ErrInvalid) || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "AAAA") {
			t.Errorf("got %v, want ErrInvalid with %q", err, phrase)
		}
	}
	if err := (s3store.Options{Bucket: "b", StateTags: tags}).Check(); !errors.Is(err, lock.ErrInvalid) || !strings.Contains(err.Error(), "at most 10 tags") {
		t.Errorf("11 tags: got %v", err)
	}
	delete(tags, "10")
	if err := (s3store.Options{Bucket: "b", LockTags: tags}).Check(); err != nil {
		t.Error(err)
	}
	if err := (s3store.Options{Bucket: "b", Encrypt: true, CustomerKey: key, ACL: "private"}).Check(); err != nil {
		t.Error(err)
	}
}

func TestABucketsNameHasUpTo255Characters(t *testing.T) {
	for length, want := range map[int]bool{0: false, 1: true, 255: true, 256: false} {
		if err := s3store.CheckBucketName(strings.Repeat("b", length)); (err == nil) != want {
			t.Errorf("%d characters: %v", length, err)
		}
	}
}

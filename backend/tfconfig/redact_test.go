package tfconfig_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/ddblock"
	"github.com/statelock/statelock/backend/migrate"
	"github.com/statelock/statelock/backend/s3lock"
	"github.com/statelock/statelock/backend/tfconfig"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/lock"
)

const secret = "hunter2"

// publicFields may be printed. Any other field of text gets a secret, so that a new one must be hidden or listed here.
var publicFields = regexp.MustCompile(`^(Bucket|Key|\w*Table|\w*Region|Profile|\w*Files?|\w*AccountIDs|\w*Mode|KMSKeyID|ACL|` +
	`CustomCABundle|NoProxy|RoleARN|SessionName|SourceIdentity|Policy\w*|TransitiveTagKeys|Workspace|Client|Warnings)$`)

func fill(value reflect.Value, name string) {
	text := "http://name=" + secret + ":" + secret + "@host/?token=" + secret
	if publicFields.MatchString(name) {
		text = "public"
	}
	switch field := value.Addr().Interface().(type) {
	case *string:
		*field = text
	case *[]string:
		*field = []string{text}
	case **aws.Config:
		*field = &aws.Config{Credentials: credentials.NewStaticCredentialsProvider(secret, secret, secret)}
	case **backend.AssumeRole, **backend.WebIdentity:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem(), name)
	default:
		if value.Kind() == reflect.Struct {
			for field, inner := range value.Fields() {
				fill(inner, field.Name)
			}
		}
	}
}

// printed returns a value in every common way of printing it, alone and inside another, one way a line.
func printed(t *testing.T, value any) string {
	t.Helper()
	var out strings.Builder
	for _, v := range []any{value, []struct{ Inner any }{{value}}} {
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s %[1]q %[1]d\n", v)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", v)
		testbed.Must(t, json.NewEncoder(&out).Encode(v))
	}
	return out.String()
}

func TestNoPublicConfigTypePrintsOrLogsASecret(t *testing.T) {
	for _, pointer := range []any{
		&backend.Config{}, &backend.Endpoints{}, &backend.AssumeRole{}, &backend.WebIdentity{},
		&s3lock.Config{}, &ddblock.Config{}, &tfconfig.Options{}, &tfconfig.Found{},
	} {
		value := reflect.ValueOf(pointer).Elem()
		fill(value, "")
		for line := range strings.Lines(printed(t, value.Interface())) {
			if strings.Contains(line, secret) || !strings.Contains(line, "public") && !strings.Contains(line, "@host") {
				t.Errorf("%T is printed as %s", pointer, line)
			}
		}
		if shown := printed(t, pointer); strings.Contains(shown, secret) {
			t.Errorf("%T is printed as %s", pointer, shown)
		}
		if got := fmt.Sprintf("%#v", value.Interface()); !strings.HasPrefix(got, value.Type().String()+"{") {
			t.Errorf("%T has another name in %s", pointer, got)
		}
		unprinted := reflect.New(value.Type()).Elem()
		if fill(unprinted, ""); !reflect.DeepEqual(value.Interface(), unprinted.Interface()) {
			t.Errorf("printing changed the %T", pointer)
		}
	}
}

// Nothing here sends a request.
func TestNothingThatWasOpenedPrintsASecret(t *testing.T) {
	key := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 32)))
	sdk := aws.Config{Region: "us-east-1", BaseEndpoint: new("http://127.0.0.1:1"), Credentials: credentials.NewStaticCredentialsProvider(secret, secret, secret)}
	lockfiles, err := s3lock.New(s3.NewFromConfig(sdk), s3lock.Config{Bucket: "states", Encrypt: true, SSECustomerKey: key})
	testbed.Must(t, err)
	items, err := ddblock.New(dynamodb.NewFromConfig(sdk), ddblock.Config{Bucket: "states", Table: "locks"})
	testbed.Must(t, err)
	both, err := migrate.New(lockfiles, items)
	testbed.Must(t, err)
	opened := []any{lockfiles, items, both}
	for _, table := range []string{"", "locks"} {
		b, err := backend.Open(t.Context(), backend.Config{
			Bucket: "states", Key: "k", UseLockfile: true, DynamoDBTable: table, Encrypt: true, SSECustomerKey: key, AWS: &sdk,
		})
		testbed.Must(t, err)
		opened = append(opened, b, b.Locker())
	}
	for _, value := range opened {
		if shown := printed(t, value); strings.Contains(shown, secret) || strings.Contains(shown, key) {
			t.Errorf("%T is printed as %s", value, shown)
		}
	}
}

type exporter struct{ APIKey string }

func (exporter) Observe(context.Context, lock.Event) {}

func TestAnObserversFieldsAreNotShown(t *testing.T) {
	for _, observer := range []lock.Observer{exporter{secret}, &exporter{secret}} {
		if shown := printed(t, backend.Config{Observer: observer}); strings.Contains(shown, secret) {
			t.Error(shown)
		}
	}
}

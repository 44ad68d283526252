package text_test

import (
	"testing"

	"github.com/statelock/statelock/internal/text"
)

func TestSecretsInSourceAreHiddenAndTheRestIsKept(t *testing.T) {
	for source, want := range map[string]string{
		`secret_key = "a\"b"`:                                       `secret_key = "REDACTED"`,
		`{"token": "x", "key": "a@b"}`:                              `{"token": "REDACTED", "key": "a@b"}`,
		`endpoint = "https://al:pw@s3.example/?sig=1"`:              `endpoint = "https://REDACTED@s3.example/?REDACTED"`,
		`endpoints = { s3 = "al:pw@s3.example" }`:                   `endpoints = { s3 = "REDACTED@s3.example" }`,
		`https_proxy = "pw@proxy:3128"`:                             `https_proxy = "REDACTED@proxy:3128"`,
		`# was http://al:pw@old.example`:                            `# was http://REDACTED@old.example`,
		`sse_customer_key = base64encode("x")`:                      `sse_customer_key = "REDACTED"`,
		`config = merge({ access_key = "x" })`:                      `config = merge({ access_key = "REDACTED" })`,
		"web_identity_token = <<-EOT\n  a.b\n  EOT\nkey = \"k\"":    "web_identity_token = \"REDACTED\"\nkey = \"k\"",
		"contents = <<EOF\npassword = \"x\"\nEOF\n":                 "contents = <<EOF\npassword = \"REDACTED\"\nEOF\n",
		`role_arn = "arn:aws:iam::1:role/a@b", token_file = "/tmp"`: `role_arn = "arn:aws:iam::1:role/a@b", token_file = "/tmp"`,
	} {
		if got := text.HideInSource(source); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSecretsInAnArgumentAreHidden(t *testing.T) {
	for item, want := range map[string]string{
		"prod.tfbackend":                     "prod.tfbackend",
		"key=a@b":                            "key=a@b",
		"secret_key =x":                      "secret_key =REDACTED",
		"endpoint=http://al:pw@host":         "endpoint=http://REDACTED@host",
		`assume_role={external_id="x",a=1}`:  `assume_role={external_id="REDACTED",a=1}`,
		`endpoints={s3="http://al:pw@host"}`: `endpoints={s3="http://REDACTED@host"}`,
	} {
		if got := text.HideArgument(item); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

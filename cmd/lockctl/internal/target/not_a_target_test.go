package target_test

import (
	"strings"
	"testing"

	"github.com/statelock/statelock/cmd/lockctl/internal/target"
)

func TestAnotherNameForAStateIsRefusedWithItsAddress(t *testing.T) {
	const state = "s3://my.bkt/env:/a/k"
	for arg, want := range map[string]string{
		"my.bkt/env:/a/k":              state,
		"my.bkt/env:/a/k.tflock":       state,
		" " + state:                    state,
		"S3://my.bkt/env:/a/k":         state,
		"s3:/my.bkt/env:/a/k":          state,
		"arn:aws:s3:::my.bkt/env:/a/k": state,
		"s3-bkt/a b":                   "'s3://s3-bkt/a b'",

		"https://my.bkt.s3.amazonaws.com/env%3A/a/k":                               state,
		"https://my.bkt.s3.eu-west-1.amazonaws.com/env:/a/k?X-Amz-Signature=token": state,
		"https://s3.eu-west-1.amazonaws.com/my.bkt/env:/a/k":                       state,
		"https://s3.console.aws.amazon.com/s3/object/my.bkt?prefix=env:/a/k":       state,
		"http://user:token@localhost:9000/my.bkt/env:/a/k":                         state + " --endpoint http://localhost:9000",
		"https://my.bkt.s3.example.com/env:/a/k":                                   state + " --endpoint https://s3.example.com",

		"./missing": "", "/missing/k": "", "missing": "", "gs://bkt/k": "", "https://": "",
	} {
		_, err := target.Resolve(t.Context(), arg, target.Flags{}, "")
		if err == nil {
			t.Fatalf("%q was accepted", arg)
		}
		if _, got, _ := strings.Cut(err.Error(), "did you mean "); got != want || strings.Contains(err.Error(), "token") {
			t.Errorf("%q: got %q, want the address %q", arg, err, want)
		}
	}
}

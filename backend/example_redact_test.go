package backend_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"

	"github.com/statelock/statelock/backend"
)

func ExampleConfig_LogValue() {
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	logger.Info("opening", "config", backend.Config{Bucket: "acme-state", SecretKey: "hunter2"})
	// Output: level=INFO msg=opening config.Bucket=acme-state config.SecretKey=REDACTED
}

func ExampleEndpoints_Format() {
	fmt.Printf("%+v\n", backend.Endpoints{S3: "https://alice:hunter2@s3.example.com"})
	// Output: {S3:https://REDACTED@s3.example.com DynamoDB: STS: SSO:}
}

func ExampleConfig_MarshalJSON() {
	encoded, err := json.Marshal(backend.Config{Bucket: "acme-state", Environ: []string{"AWS_SESSION_TOKEN=hunter2"}})
	fmt.Println(string(encoded), err)
	// Output: {"Bucket":"acme-state","Environ":["AWS_SESSION_TOKEN=REDACTED"]} <nil>
}

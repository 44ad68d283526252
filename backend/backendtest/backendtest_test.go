package backendtest

import (
	"testing"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/lock"
)

// What a Backend in memory does is tested in test/state, beside the real servers.

func TestAConfigThatOpenRefusesIsRefused(t *testing.T) {
	for cause, cfg := range map[string]backend.Config{
		"bucket":               {Key: "k"},
		"lockfile":             {Bucket: "bucket", Key: "k.tflock"},
		"table":                {Bucket: "bucket", Key: "k", DynamoDBTable: "no table"},
		"workspace_key_prefix": {Bucket: "bucket", Key: "k", WorkspaceKeyPrefix: new("env/")},
	} {
		_, err := open(cfg)
		testbed.WantError(t, err, lock.ErrInvalid, cause)
	}
}

func TestEachBackendHasStoresOfItsOwnAndKeepsNoCallersBytes(t *testing.T) {
	cfg := backend.Config{Bucket: "bucket", Key: "k"}
	for range 2 {
		b := New(t, cfg)
		s, err := b.Lock(t.Context(), "default", lock.Request{})
		testbed.Must(t, err)
		data := []byte("state")
		testbed.Must(t, s.Write(t.Context(), data))
		for range 2 {
			clear(data)
			data, err = b.Read(t.Context(), "default")
			testbed.Must(t, err)
			testbed.Equal(t, "the state", string(data), "state")
		}
	}
}

package state_test

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
	"github.com/statelock/statelock/lock"
)

// writeWithLostReplies writes twice, with a read-back that cannot lean on the ETag being an MD5.
func writeWithLostReplies(t *testing.T, b *sandbox) {
	store, _ := b.proxies()
	s := b.hold("default")
	for _, data := range []string{"first", "second"} {
		store.Add(faultproxy.Rule{Match: putState, Do: faultproxy.ForwardThenCut()})
		testbed.Must(t, s.Overwrite(t.Context(), []byte(data)))
		b.wantStored(data)
	}
}

func TestStateAndLockfileAreEncryptedByTheServer(t *testing.T) {
	t.Parallel()
	for algorithm, kmsKey := range map[string]string{"AES256": "", "aws:kms": testbed.KMSKeyID} {
		t.Run(algorithm, func(t *testing.T) {
			inEveryMode(t, func(t *testing.T, b *sandbox) {
				b.cfg.Encrypt, b.cfg.KMSKeyID = true, kmsKey
				writeWithLostReplies(t, b)
				keys := []string{stateKey}
				if b.cfg.UseLockfile {
					keys = append(keys, stateKey+".tflock")
				}
				for _, key := range keys {
					head, err := b.Servers.S3.S3Client(t).HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: &b.Bucket, Key: &key})
					testbed.Must(t, err)
					testbed.Equal(t, "the encryption of "+key, string(head.ServerSideEncryption), algorithm)
					testbed.Equal(t, "that it has our KMS key", head.SSEKMSKeyId != nil && strings.HasSuffix(*head.SSEKMSKeyId, testbed.KMSKeyID), kmsKey != "")
				}
			})
		})
	}
}

func TestCustomerKeyEncryptsStateThatTerraformReadsWithTheSameKey(t *testing.T) {
	t.Parallel()
	store := testbed.NewMinIO(t, testbed.MinIOOptions{TLS: true})
	key := base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("k"), 32))
	inModesOn(t, store, clients.Modes, func(t *testing.T, b *sandbox) {
		b.cfg.Encrypt, b.cfg.SSECustomerKey = true, key
		b.Arguments = map[string]string{"encrypt": "true", "sse_customer_key": strconv.Quote(key), "custom_ca_bundle": strconv.Quote(store.CAFile)}
		terraform := b.client(tools.Terraform)
		terraform.Apply(t, "theirs")
		b.write("default", strings.ReplaceAll(b.read("default"), `"theirs"`, `"ours"`))
		wantCleanPlan(t, terraform, "ours")

		for _, wrong := range []string{"", base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("w"), 32))} {
			b.cfg.SSECustomerKey = wrong
			data, err := b.open().Read(t.Context(), "default")
			if err == nil || wrong != "" && strings.Contains(err.Error(), wrong) {
				t.Errorf("a read with the key %q gave %q, %v", wrong, data, err)
			}
		}
	})
}

func TestTagsAndACLReachTheRightObjects(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	store, _ := b.proxies()
	b.cfg.ACL = "bucket-owner-full-control"
	b.cfg.StateTags, b.cfg.LockTags = map[string]string{"kind of": "state + a=b"}, map[string]string{"kind of": "lock"}
	testbed.Must(t, b.hold("default").Overwrite(t.Context(), []byte("tagged")))
	for key, want := range map[string]string{stateKey: "state + a=b", stateKey + ".tflock": "lock"} {
		out, err := b.Servers.S3.S3Client(t).GetObjectTagging(t.Context(), &s3.GetObjectTaggingInput{Bucket: &b.Bucket, Key: &key})
		testbed.Must(t, err)
		testbed.Equal(t, "the number of tags", len(out.TagSet), 1)
		testbed.Equal(t, "the tag of "+key, *out.TagSet[0].Key+": "+*out.TagSet[0].Value, "kind of: "+want)
		// MinIO takes an ACL but does not keep it.
		testbed.Equal(t, "the ACL of "+key, store.Log(faultproxy.S3("PUT", key))[0].Header.Get("X-Amz-Acl"), b.cfg.ACL)
	}
}

func TestVersionedAndObjectLockBucketsKeepState(t *testing.T) {
	t.Parallel()
	for _, option := range []testbed.BucketOption{testbed.Versioned, testbed.ObjectLock} {
		b := newSandboxOn(t, testbed.Shared(t).S3, clients.Dual, option)
		b.cfg.SkipS3Checksum = true
		writeWithLostReplies(t, b)
		b.write("dev", "doomed")
		b.delete("dev")
		testbed.Equal(t, "the workspaces", b.workspaces(), "default")
		b.write("dev", "over a delete marker")
		testbed.Equal(t, "the state", b.read("dev"), "over a delete marker")
	}
}

func TestOnAStoreWithoutConditionalWritesOnlyTheTableLocks(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *testbed.Server{
		"Garage":        func(t *testing.T) *testbed.Server { return testbed.NewGarage(t) },
		"MinIO 2024.02": func(t *testing.T) *testbed.Server { return testbed.NewMinIO(t, testbed.MinIOOptions{Unsafe: true}) },
		"501": func(t *testing.T) *testbed.Server {
			store := testbed.Shared(t).S3
			proxy := faultproxy.New(t, store.Endpoint)
			for _, condition := range []string{"If-Match", "If-None-Match"} {
				proxy.Add(faultproxy.Rule{
					Match: faultproxy.HasHeader(condition), Times: faultproxy.Always,
					Do: faultproxy.Answer(faultproxy.Error(http.StatusNotImplemented, "NotImplemented")),
				})
			}
			return store.Via(proxy.URL)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := start(t)
			inModesOn(t, store, []clients.Mode{clients.Lockfile, clients.Dual}, func(t *testing.T, b *sandbox) {
				_, err := b.open().Lock(t.Context(), "default", lock.Request{})
				testbed.WantError(t, err, lock.ErrUnsafeStore)
				testbed.Equal(t, "the lockfile", b.Object(stateKey+".tflock"), "")
			})
			inModesOn(t, store, []clients.Mode{clients.Table}, tableOnlyStillComparesBeforeItWrites)
		})
	}
}

func tableOnlyStillComparesBeforeItWrites(t *testing.T, b *sandbox) {
	s := b.hold("default")
	testbed.Must(t, b.PutObject(stateKey, "created unlocked"))
	testbed.WantError(t, s.Overwrite(t.Context(), []byte("blind")), backend.ErrConflict)
	_, err := s.Read(t.Context())
	testbed.Must(t, err)
	for _, data := range []string{"first", "second"} {
		testbed.Must(t, s.Overwrite(t.Context(), []byte(data)))
		b.wantStored(data)
	}
	testbed.Must(t, b.PutObject(stateKey, "replaced unlocked"))
	testbed.WantError(t, s.Overwrite(t.Context(), []byte("blind")), backend.ErrConflict)
	testbed.Equal(t, "the state", b.Object(stateKey), "replaced unlocked")

	b.write("dev", "doomed")
	testbed.Equal(t, "the workspaces", b.workspaces(), "default dev")
	b.delete("dev")
	testbed.Equal(t, "the workspaces", b.workspaces(), "default")
}

// This is the difference that Config documents.
func TestKeyWithoutEncryptIsRefusedSinceRealClientsIgnoreIt(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	key := base64.StdEncoding.EncodeToString(make([]byte, 32))
	b.Arguments = map[string]string{"sse_customer_key": strconv.Quote(key)}
	for _, program := range testbed.Sample(t, tools.Terraform, tools.OpenTofu) {
		b.client(program).Apply(t, string(program))
		testbed.Equal(t, "that their state reads without the key", strings.Contains(b.read("default"), string(program)), true)
	}
	b.cfg.SSECustomerKey = key
	_, err := backend.Open(t.Context(), b.cfg)
	testbed.WantError(t, err, lock.ErrInvalid, "encrypt = true")
}

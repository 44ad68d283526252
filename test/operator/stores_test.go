package operator_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

func TestStoresGetTheVerdictsInTheDocs(t *testing.T) {
	t.Parallel()
	starts := map[string]func(*testing.T) *testbed.Server{
		"MinIO 2025.01":  func(t *testing.T) *testbed.Server { return testbed.NewMinIO(t, testbed.MinIOOptions{}) },
		"MinIO 2024.02":  func(t *testing.T) *testbed.Server { return testbed.NewMinIO(t, testbed.MinIOOptions{Unsafe: true}) },
		"SeaweedFS 4.18": func(t *testing.T) *testbed.Server { return testbed.NewSeaweedFS(t) },
		"Garage 2.2":     func(t *testing.T) *testbed.Server { return testbed.NewGarage(t) },
	}
	rows := tableRows(section(t, "reference/stores.md", "Tested stores"))
	for store, start := range starts {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			testbed.OnlyLong(t)
			want := map[string]string{}
			for _, row := range rows[1:] {
				want[row[0]] = row[slices.Index(rows[0], store)]
			}
			b := emptySandbox(t, &testbed.Servers{DynamoDB: testbed.Shared(t).DynamoDB, S3: start(t)}, clients.Table)
			b.RunCommand(0, "setup", "")
			tableOnly := b.doctor(0, key)

			b.Mode = clients.Lockfile
			var lockfiles report
			switch want["Verdict in mode s3"] {
			case "failed":
				lockfiles = b.doctor(3, key)
				testbed.WantText(b, lockfiles.check("s3.create").Advice, "DynamoDB table")
				testbed.WantText(b, b.RunCommand(1, "setup", key).Stderr, "cannot lock", "lockctl doctor")
				b.wantPromises(tableOnly, "holds holds holds holds limited holds")
				testbed.WantText(b, tableOnly.Promises[4].Detail, "can miss a writer that holds no lock")
			case "ok":
				lockfiles = b.doctor(0, key, "--backend-config", "trust_store=true")
				b.wantChecks(lockfiles, "ok", "s3.trust")
			default:
				lockfiles = b.doctor(0, key)
			}
			// A busy SeaweedFS can take so long over a write that it lands after the clean-up.
			for _, left := range b.contents() {
				testbed.WantText(b, strings.Join(slices.Concat(tableOnly.Leftovers, lockfiles.Leftovers), "\n"), strings.Fields(left)[1]+" may still appear")
			}

			got := map[string]string{"Verdict in mode s3": lockfiles.Verdict, "Verdict in mode dynamodb": tableOnly.Verdict}
			for _, c := range lockfiles.Checks {
				got[c.ID] = c.Status
			}
			for name, status := range want {
				if got[name] != status {
					t.Errorf("%s is %q, and the page says %q", name, got[name], status)
				}
			}
		})
	}
}

type lifecycle struct{ Rules []types.LifecycleRule }

func TestTheLifecycleRuleExpiresOldLockfilesAlone(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	for name, program := range map[string]tools.Program{"by tag": tools.OpenTofu, "by prefix": tools.Terraform} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newSandbox(t, clients.Lockfile)
			rules := testbed.DecodeJSON[lifecycle](b, jsonBlock(section(t, "reference/stores.md", "Old lockfile versions"))).Rules
			c := b.client(program, map[string]string{"lock_tags": `{ tflock = "true" }`})
			if program == tools.Terraform {
				testbed.WantText(b, clients.WantExit(b, 1, c.Run(b, "init")).Output, "lock_tags")
				c, rules[0].Filter = b.client(program, nil), &types.LifecycleRuleFilter{Prefix: new(key + ".tflock")}
			}
			client := b.Servers.S3.S3Client(b)
			_, err := client.PutBucketLifecycleConfiguration(t.Context(), &s3.PutBucketLifecycleConfigurationInput{
				Bucket: &b.Bucket, LifecycleConfiguration: &types.BucketLifecycleConfiguration{Rules: rules},
			})
			testbed.Must(b, err)

			c.Init(b)
			c.Apply(b, "one")
			c.Apply(b, "two")
			clients.WantExit(b, 0, clients.Run(b, c.Lockctl(b, "lock")))
			b.RunCommand(0, "unlock", key, "--yes")
			b.RunCommand(0, "lock", key, "--backend-config", `lock_tags={tflock="true"}`)

			versions, err := client.ListObjectVersions(t.Context(), &s3.ListObjectVersionsInput{Bucket: &b.Bucket})
			testbed.Must(b, err)
			expiring := 0
			for _, v := range versions.Versions {
				head, err := client.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: &b.Bucket, Key: v.Key, VersionId: v.VersionId})
				testbed.Must(b, err)
				if old := strings.HasSuffix(*v.Key, ".tflock") && !*v.IsLatest; old != (head.Expiration != nil) {
					t.Errorf("%s (latest: %v) has the expiry %q", *v.Key, *v.IsLatest, aws.ToString(head.Expiration))
				} else if old {
					expiring++
				}
			}
			if expiring < 3 {
				t.Errorf("%d versions expire, of three locks or more", expiring)
			}
		})
	}
}

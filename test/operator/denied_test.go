package operator_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

func TestDoctorFailsOnAPermissionThatLocksNeed(t *testing.T) {
	t.Parallel()
	for action, id := range map[string]string{
		"s3:GetObject": "s3.get", "s3:PutObject": "s3.put", "s3:DeleteObject": "s3.delete",
		"dynamodb:GetItem": "dynamodb.get", "dynamodb:PutItem": "dynamodb.put", "dynamodb:DeleteItem": "dynamodb.delete",
	} {
		t.Run(action, func(t *testing.T) {
			if action != "s3:DeleteObject" && action != "dynamodb:GetItem" {
				testbed.OnlyLong(t)
			}
			t.Parallel()
			b := newSandbox(t, clients.Table)
			if strings.HasPrefix(action, "s3:") {
				b.Mode = clients.Lockfile
			}
			b.restrict(b.policies("Doctor", "State", "Lockfile", "Table").without(action, "s3:DeleteObjectVersion"))
			r := b.doctor(3, key)
			b.wantChecks(r, "failed", id)
			testbed.WantText(b, r.check(id).Detail, action)
			testbed.WantText(b, r.check(id).Advice, action)
			store, _, _ := strings.Cut(id, ".")
			b.wantChecks(r, "not_checked", store+".create", store+".race", "lock")
			for _, left := range b.contents() {
				if !strings.HasPrefix(left, "version ") && !strings.HasPrefix(left, "marker ") || len(r.Leftovers) == 0 {
					t.Errorf("left behind: %s", left)
				}
			}
		})
	}
}

func TestDoctorShowsWhatItMayNotAskAsNotChecked(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	b.restrict(b.policies("Doctor").without("s3:GetBucketVersioning", "s3:GetReplicationConfiguration",
		"dynamodb:DescribeTable", "dynamodb:DescribeTimeToLive", "dynamodb:Scan"))
	r := b.doctor(0, key)
	b.wantChecks(r, "not_checked", "s3.versioning", "s3.replication", "dynamodb.status", "dynamodb.global", "dynamodb.ttl")
	testbed.WantText(b, r.check("dynamodb.global").Detail, "dynamodb:DescribeTable")
	b.wantChecks(r, "warning", "dynamodb.scan")
	b.wantChecks(r, "ok", "dynamodb.schema", "lock")
	b.wantEmpty()
}

func TestDoctorWritesNoStateThatItCouldNotDelete(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Table)
	b.ProxyS3().Add(always(faultproxy.S3(http.MethodDelete, ""), denied))
	r := b.doctor(0, key)
	b.wantChecks(r, "not_checked", "state.delete", "state.put", "s3.create", "s3.swap")
	b.wantPromises(r, "holds holds holds holds not_checked holds")
	b.wantEmpty()
}

func TestDoctorGivesNoVerdictOnAPolicyThatNamesExactKeys(t *testing.T) {
	inEveryMode(t, func(b *sandbox) {
		b.restrict(b.policies("State", "Lockfile", "Table"))
		r := b.doctor(1, key)
		if r.Verdict != "not_checked" {
			b.Errorf("got %+v", r)
		}
		b.wantPromises(r, "not_checked not_checked not_checked not_checked not_checked not_checked")
		out := b.RunCommand(1, "doctor", key).Output
		testbed.WantText(b, out, "To get a verdict:", b.Bucket+"/"+key+".lockctl-scratch-*", "No verdict")

		// The same policy admits no other state, and there locks do not work.
		b.doctor(3, "other.tfstate")
		b.doctor(3, "app/")
		b.wantEmpty()
	})
}

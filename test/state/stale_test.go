package state_test

import (
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/backendtest"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
	"github.com/statelock/statelock/lock"
)

func TestWriteRefusesAStateThatDoesNotFollowTheStoredOne(t *testing.T) {
	stored := strings.Replace(stateWith("kept"), `"serial":1`, `"serial":5`, 1)
	edit := func(pairs ...string) []byte { return []byte(strings.NewReplacer(pairs...).Replace(stored)) }
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		b.write("default", stored)
		ctx, s := t.Context(), b.hold("default")
		for cause, data := range map[string][]byte{
			"serial 5, and the new state has 4": edit(`:5`, `:4`),
			`the new state has "other"`:         edit(`:5`, `:6`, "statelock-test", "other"),
			"other resources or outputs":        edit("kept", "edited"),
			"under the same serial":             edit(`[]`, `[{"name":"a"}]`),
			"the new state has 3":               []byte(`{"encrypted_data":"YQ==","lineage":"statelock-test","serial":3}`),
		} {
			testbed.WantError(t, s.Write(ctx, data), backend.ErrStale, cause)
		}
		b.wantStored(stored)

		for _, data := range [][]byte{
			[]byte(stored), edit(`,"resources":[]`, "", `":`, `": `, "1.5.7", "1.9.0"), edit(`:5`, `:6`, "kept", "edited"), []byte("opaque"), edit(`:5`, `:2`),
		} {
			testbed.Must(t, s.Write(ctx, data))
		}
		testbed.WantError(t, s.Write(ctx, edit(`:5`, `:1`)), backend.ErrStale)
		testbed.Must(t, s.Overwrite(ctx, edit(`:5`, `:1`)))
		b.wantStored(string(edit(`:5`, `:1`)))
	})
}

func TestWriteCannotRollBackAWriteWhoseReplyWasLost(t *testing.T) {
	inMemory(t, clients.Modes, func(t *testing.T, b *sandbox) {
		withSerial := func(serial string) []byte { return []byte(strings.Replace(stateWith("v"), `:1,`, ":"+serial+",", 1)) }
		b.write("default", stateWith("v"))
		s := b.hold("default")
		backendtest.FailNext(b.open(), backendtest.Write, backendtest.LostReply)
		testbed.WantError(t, s.Write(t.Context(), withSerial("3")), lock.ErrUnknownOutcome)
		testbed.WantError(t, s.Write(t.Context(), withSerial("2")), backend.ErrStale)
		testbed.Must(t, s.Write(t.Context(), withSerial("3")))
	})
}

func TestUpdateRefusesTheStatesThatTerraformCannotRead(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	terraform, empty := b.client(tools.Terraform), string(backend.EmptyState())
	const resource = `[{"mode":"managed","type":"terraform_data","name":"a","provider":"provider[\"terraform.io/builtin/terraform\"]","instances":[]}]`
	s := b.hold("default")
	for cause, change := range map[string][2]string{
		`"version": 4`:      {`"version":4,`, ""},
		"its version":       {`:4`, `:"4"`},
		"terraform_version": {`:4`, `:4,"terraform_version":"mine"`},
		"its resources":     {`[]`, `{}`},
		`output "a"`:        {`{}`, `{"a":{"value":1}}`},
		"the mode":          {`[]`, strings.Replace(resource, "managed", "", 1)},
	} {
		broken := strings.Replace(empty, change[0], change[1], 1)
		testbed.WantError(t, s.Update(t.Context(), replaceBy(broken)), lock.ErrInvalid, cause)
		terraform.WriteFile(t, "broken.tfstate", broken)
		testbed.Equal(t, "the exit code of show for "+broken, terraform.Run(t, "show", "broken.tfstate").ExitCode, 1)
	}
	testbed.Must(t, s.Update(t.Context(), replaceBy(empty)))
	terraform.MustRun(t, "state", "list")
	testbed.Must(t, s.Update(t.Context(), replaceBy(strings.Replace(empty, "[]", resource, 1))))
	terraform.MustRun(t, "state", "list")
}

func TestTakingOverFromAWrappedApplyMakesEarlierPlansStale(t *testing.T) {
	inMemory(t, clients.Modes, func(t *testing.T, b *sandbox) {
		for operation, serial := range map[string]string{"lockctl wrap terraform apply": "2", "lockctl wrap terraform plan": "1", "deploy": "1"} {
			b.write("default", stateWith("v"))
			dead, err := b.open().Lock(t.Context(), "default", lock.Request{Operation: operation, Lease: time.Minute})
			testbed.Must(t, err)
			testbed.Must(t, dead.Detach())
			s, err := b.open().Lock(t.Context(), "default", lock.Request{Wait: time.Hour})
			testbed.Must(t, err)
			testbed.Must(t, s.Unlock(t.Context()))
			b.wantStored(strings.Replace(stateWith("v"), `:1,`, ":"+serial+",", 1))
		}
	})
}

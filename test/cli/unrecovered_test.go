package cli_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

func TestAWaitingRecoveryCopyIsShownListedAndCounted(t *testing.T) {
	inEveryMode(t, func(b *sandbox) {
		const prod = "env:/prod/" + key
		r, kept := newRepository(b), time.Date(2026, 12, 25, 9, 0, 0, 0, time.UTC)
		r.stack("app", b.backendAt(key, b.Mode))
		for _, state := range []string{key, prod, "undeclared"} {
			b.plantState(s3store.CopyKey(state, kept, nil))
		}
		b.plant(key, lockAged("1", 0))
		stores := strings.Join(b.stores(), ",")

		if got := b.show(prod).Unrecovered; len(got) != 1 || got[0].Key != s3store.CopyKey(prod, kept, nil) || !got[0].Time.Equal(kept) {
			b.Errorf("show has %+v", got)
		}
		testbed.WantText(b, r.run(0, "show", "app").Stdout, "1 failed run", "lockctl recover app\n")
		testbed.WantText(b, r.run(0, "list", "app").Output, "held (unrecovered)", "free (unrecovered)", "lockctl recover app --workspace prod\n")
		testbed.WantText(b, b.RunCommand(3, "list", "undeclared", "--older-than", "1h", "--exit-code").Stderr, "lockctl recover "+b.URL("undeclared"))
		r.wantRows(0, "unlock -r . --who * --dry-run", "app "+key+" "+stores)

		proxy := b.ProxyS3()
		isListing := func(r faultproxy.Request) bool { return r.Query.Has("list-type") }
		listed := r.wantRows(3, "list -r . --exit-code", "app "+key+" "+stores, "app "+prod)
		testbed.WantText(b, listed.Stderr, "lockctl recover app --workspace prod\n")
		for _, e := range decode[[]entry](b.T, listed) {
			testbed.Equal(b, "the copies of "+e.Key, len(e.Unrecovered), 1)
		}
		testbed.Equal(b, "listings, one for the key and one for the workspaces", len(proxy.Log(isListing)), 2)

		proxy.Add(faultproxy.Rule{Match: isListing, Times: faultproxy.Always, Do: faultproxy.Answer(faultproxy.Error(http.StatusForbidden, "AccessDenied"))})
		testbed.Equal(b, "what a role that may not list is told", r.run(0, "show", "app").Stderr, "")
		if stores == "dynamodb" {
			testbed.Equal(b, "the same from list", r.run(0, "list", "app").Stderr, "")
		}
	})
}

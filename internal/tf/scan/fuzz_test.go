package scan

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed/tftest"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/eval"
	"github.com/statelock/statelock/internal/tf/tfdir"
)

func FuzzAnyInputGivesAStateOrAPrintableProblem(f *testing.F) {
	everything, err := os.ReadFile("../tfdir/testdata/everything/main.tf")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(everything), "", "use_lockfile=1")
	f.Add(tftest.Block(), tftest.Record(`"bucket":"b","key":"k","endpoints":{"s3":null},"allowed_account_ids":["1"]`), `endpoints={s3="x"}`)
	f.Add(tftest.Variable+tftest.Keyed(`"${lookup({a="b"}, var.v, "c")}/${local.k}"`)+`locals { k = [for x in ["a"] : upper(x)][0] }`, "", "key=")
	f.Add(`{"terraform":{"backend":{"s3":{"bucket":"b","key":"${1+1}"}}}}`, `{"backend":{"type":"s3","hash":1,"config":{"key":2}}}`, "lock_tags={a=null}")
	f.Add(tftest.Remote("r", `backend="s3"; for_each={a=1}; config={bucket="b", key=each.key}`), "{}", "assume_role=null")
	f.Add(tftest.Keyed("var[null]", "assume_role={tags=null}", "max_retries=-1"), "", "region=r")
	f.Fuzz(func(t *testing.T, config, initialised, pair string) {
		name := "main.tf"
		if strings.HasPrefix(config, "{") {
			name += ".json"
		}
		if !strings.Contains(pair, "=") {
			pair = "" // It would name a file.
		}
		dir := files{name: config, tftest.RecordFile: initialised}.Write(t, t.TempDir())
		b, err := tfdir.Load(t.Context(), tfdir.Options{Dir: dir, BackendConfig: []string{pair}})
		if err == nil && (b.Config.Bucket == "" || b.Config.Key == "") {
			t.Errorf("no error and no state: %+v", b.Config)
		}
		if _, ok := errors.AsType[eval.Problem](err); err != nil && (!ok || text.Escape(err.Error()) != err.Error()) {
			t.Errorf("got %q", err)
		}
		if _, _, err := scanOne(t.Context(), dir, Options{}); err != nil {
			t.Error(err)
		}
	})
}

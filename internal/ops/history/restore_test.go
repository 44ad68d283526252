package history_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/testbed"
)

// planRestore stores the bodies in turn, and plans to restore the first.
func planRestore(t *testing.T, bodies ...string) history.Restoration {
	t.Helper()
	m := newModel()
	for _, body := range bodies {
		m.put(key, body)
	}
	wanted, err := history.Fetch(t.Context(), m, key, "v1")
	testbed.Must(t, err)
	plan, err := history.PlanRestore(t.Context(), m, wanted, []byte(m.current(key)))
	testbed.Must(t, err)
	return plan
}

func TestARestoredStateGetsASerialThatNoSavedPlanHas(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		later []string
		want  int
	}{
		"the current version":   {nil, 6},
		"a later version":       {[]string{stateOf("a", 9, "")}, 10},
		"a lower serial":        {[]string{stateOf("a", 2, "")}, 6},
		"deleted":               {[]string{stateOf("a", 9, ""), ""}, 10},
		"damaged":               {[]string{stateOf("a", 9, ""), "{"}, 10},
		"begun anew":            {[]string{stateOf("a", 9, ""), "", stateOf("b", 1, "")}, 10},
		"begun anew, and ahead": {[]string{stateOf("b", 20, "")}, 21},
		"rolled back by hand":   {[]string{stateOf("a", 6, ""), stateOf("a", 7, ""), stateOf("a", 5, "")}, 8},
		"rolled back, deleted":  {[]string{stateOf("a", 9, ""), stateOf("a", 5, ""), ""}, 10},
		"a serial cut in two":   {[]string{`{"lineage":"a",` + strings.Repeat(" ", 999) + `"serial":19}`, stateOf("a", 5, "")}, 20},
		"a serial at the end":   {[]string{`{"outputs":"` + strings.Repeat("x", 9000) + `","lineage":"a","serial":9}`, stateOf("a", 5, "")}, 10},
	} {
		content, err := planRestore(t, append([]string{stateOf("a", 5, " ")}, c.later...)...).Content()
		testbed.Must(t, err)
		testbed.Equal(t, name, string(content), stateOf("a", c.want, " "))
	}
}

func TestChangesAreAddressesAsTerraformSpellsThem(t *testing.T) {
	t.Parallel()
	resource := func(head string, instances ...string) string {
		return `{` + head + `,"type":"t","name":"n","instances":[` + strings.Join(instances, ",") + `]}`
	}
	plan := planRestore(t,
		stateOf("a", 1, strings.Join([]string{
			resource(`"mode":"managed"`, `{"index_key":0,"attributes":{"a":1}}`, `{"index_key":1,"attributes":{"a":1}}`, `{"index_key":1,"deposed":"0a1b"}`),
			resource(`"mode":"data","module":"module.m[\"x\"]"`, `{"index_key":"a\u003cb"}`),
		}, ",")),
		stateOf("a", 2, strings.Join([]string{
			resource(`"mode":"managed"`, `{"index_key": 0, "attributes": {"a": 1}}`, `{"index_key":1,"attributes":{"a":2}}`),
			resource(`"mode":"managed","module":"module.m"`, `{}`),
		}, ",")))
	testbed.Equal(t, "the changes", fmt.Sprintf("%+v", *plan.Changes),
		`{Added:[module.m["x"].data.t.n["a<b"] t.n[1] (deposed 0a1b)] Removed:[module.m.t.n] Changed:[t.n[1]]}`)

	if plan := planRestore(t, `{"version":3,"serial":1,"lineage":"a","modules":[]}`, stateOf("a", 2, "")); plan.Changes != nil {
		t.Errorf("a state of Terraform 0.11 was compared: %+v", plan.Changes)
	}
}

func TestALaterVersionThatCannotBeReadDoesNotStopARestore(t *testing.T) {
	t.Parallel()
	m, archived := newModel(), errors.New("it is archived")
	for serial := range 3 {
		m.put(key, stateOf("a", serial, ""))
	}
	wanted, err := history.Fetch(t.Context(), m, key, "v1")
	testbed.Must(t, err)
	plan, err := history.PlanRestore(t.Context(), unreadable{m, archived}, wanted, []byte(m.current(key)))
	testbed.Must(t, err)
	if plan.Serial != 3 || !errors.Is(plan.SerialErr, archived) {
		t.Errorf("the serial is %d, with the error %v", plan.Serial, plan.SerialErr)
	}
}

// An unreadable bucket lists its versions, and gives none out.
type unreadable struct {
	*model
	err error
}

func (u unreadable) ReadVersion(context.Context, s3store.Version, int64) ([]byte, error) {
	return nil, u.err
}

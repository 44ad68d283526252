package history_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/testbed"
)

// stateWith returns a state with an instance for each NAME=VALUE.
func stateWith(serial int, resources ...string) string {
	for i, r := range resources {
		name, value, _ := strings.Cut(r, "=")
		resources[i] = fmt.Sprintf(`{"type":"t","name":%q,"instances":[{"attributes":{"v":%q}}]}`, name, value)
	}
	return stateOf("a", serial, strings.Join(resources, ","))
}

// holdAfter stores the earlier bodies, and then the written ones under one hold. It returns that hold's row.
func holdAfter(t *testing.T, m *model, operation string, earlier, written []string) []history.Row {
	t.Helper()
	for _, body := range earlier {
		m.put(key, body)
	}
	m.wait(1)
	m.put(lockfile, lockOf("id", operation))
	for _, body := range written {
		m.put(key, body)
	}
	log, err := history.Read(t.Context(), m, key, history.Query{Limit: 1})
	testbed.Must(t, err)
	return log.Rows
}

func effectOf(r history.Row) string {
	var words []string
	if r.Changes != nil {
		words = r.Changes.Lines("")
	}
	for _, fact := range []struct {
		holds bool
		word  string
	}{
		{r.Unknown != nil, fmt.Sprint(r.Unknown)}, {r.Emptied, "emptied"}, {r.Destroy(), "destroy"},
		{r.Writes[len(r.Writes)-1].SerialOnly, "serial only"},
	} {
		if fact.holds {
			words = append(words, fact.word)
		}
	}
	return strings.Join(words, ", ")
}

func TestARowsEffectIsReadFromTheStatesAroundIt(t *testing.T) {
	t.Parallel()
	const (
		apply     = "OperationTypeApply"
		encrypted = `{"serial":5,"lineage":"a","encrypted_data":"AAAA"}`
	)
	type bodies = []string
	full, empty := stateWith(9, "a=1", "b=1"), stateWith(10)
	for name, c := range map[string]struct {
		operation        string
		earlier, written bodies
		changes, unasked string
	}{
		"a first apply":       {apply, nil, bodies{stateWith(1, "a=1"), stateWith(2, "a=1", "b=1")}, "+ t.a, + t.b", ""},
		"an apply":            {apply, bodies{full}, bodies{stateWith(10, "a=2", "c=1")}, "+ t.c, - t.b, ~ t.a", ""},
		"made and unmade":     {apply, bodies{full}, bodies{stateWith(10, "c=1"), stateWith(11, "a=1", "b=1")}, "", ""},
		"a destroy":           {apply, bodies{full}, bodies{empty}, "- t.a, - t.b, emptied, destroy", "emptied, destroy"},
		"a saved destroy":     {"lockctl wrap tofu apply (after an unfinished apply)", bodies{full}, bodies{empty}, "- t.a, - t.b, emptied, destroy", "emptied, destroy"},
		"a targeted destroy":  {"lockctl wrap tofu destroy (after an unfinished apply)", bodies{full}, bodies{stateWith(10, "a=1")}, "- t.b, destroy", "destroy"},
		"state rm":            {"state-rm", bodies{full}, bodies{empty}, "- t.a, - t.b, emptied", "emptied"},
		"empty already":       {apply, bodies{stateOf("a", 9, "  ")}, bodies{empty}, "", ""},
		"a raised serial":     {apply, bodies{full}, bodies{stateWith(10, "a=1", "b=1")}, "serial only", "serial only"},
		"raised, then more":   {apply, bodies{full}, bodies{stateWith(10, "a=1", "b=1"), stateWith(11, "a=2", "b=1")}, "~ t.a, serial only", "serial only"},
		"raised from nothing": {apply, nil, bodies{strings.Replace(string(state.Empty()), ":0", ":1", 1)}, "serial only", "serial only"},
		"a deletion":          {apply, bodies{full}, bodies{""}, "- t.a, - t.b", ""},
		"after a deletion":    {apply, bodies{full, ""}, bodies{full}, "+ t.a, + t.b", ""},
		"an expired past":     {apply, nil, bodies{full}, "the bucket has no version before it", ""},
		"encrypted":           {apply, bodies{full}, bodies{encrypted}, "the state is encrypted or in an unknown format", ""},
		"a client's upgrade":  {apply, bodies{full}, bodies{strings.ReplaceAll(full, `{"attributes"`, `{"identity_schema_version":0,"attributes"`)}, "", ""},
	} {
		for changes, want := range map[bool]string{true: c.changes, false: c.unasked} {
			m := newModel()
			rows := holdAfter(t, m, c.operation, c.earlier, c.written)
			testbed.Must(t, history.FindEffects(t.Context(), m, rows, changes))
			testbed.Equal(t, fmt.Sprintf("%s, changes %t", name, changes), effectOf(rows[0]), want)
		}
	}
}

func TestAStateThatCannotBeReadFailsOnlyARequestForChanges(t *testing.T) {
	t.Parallel()
	m, denied := newModel(), errors.New("denied")
	rows := holdAfter(t, m, "OperationTypeApply", []string{stateWith(1, "a=1")}, []string{stateWith(2)})
	testbed.Must(t, history.FindEffects(t.Context(), unreadable{m, denied}, rows, false))
	testbed.WantError(t, history.FindEffects(t.Context(), unreadable{m, denied}, rows, true), denied)

	m.keys[key][1].archived = true
	testbed.Must(t, history.FindEffects(t.Context(), m, rows, true))
	testbed.Equal(t, "the effect", effectOf(rows[0]), "the version is archived")
}

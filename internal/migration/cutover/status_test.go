package cutover_test

import (
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/state"
)

func TestADigestIsJudgedAsClientsJudgeIt(t *testing.T) {
	one, other, empty := state.Digest([]byte("one")), state.Digest([]byte("other")), state.Digest(nil)
	for name, c := range map[string]struct {
		recorded, md5 string
		want          cutover.Digest
	}{
		"no digest":          {"", one, cutover.DigestNone},
		"neither":            {"", "", cutover.DigestNone},
		"the same":           {one, one, cutover.DigestMatches},
		"in upper case":      {strings.ToUpper(one), one, cutover.DigestMatches},
		"another state":      {one, other, cutover.DigestStale},
		"no state":           {one, "", cutover.DigestOrphan},
		"an empty object":    {one, empty, cutover.DigestOrphan},
		"an empty one's own": {empty, empty, cutover.DigestMatches},
	} {
		if got := cutover.Compare(c.recorded, c.md5); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

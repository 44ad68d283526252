package testbed

import "testing"

// OnlyLong skips a slow test unless the build tag "long" is set, as it is by "make test-long".
func OnlyLong(t testing.TB) {
	t.Helper()
	if !Long {
		t.Skip("only make test-long runs this")
	}
}

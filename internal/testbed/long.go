package testbed

import (
	"hash/crc32"
	"testing"
)

// OnlyLong skips a slow test unless the build tag "long" is set, as it is by "make test-long".
func OnlyLong(t testing.TB) {
	t.Helper()
	if !Long {
		t.Skip("only make test-long runs this")
	}
}

// Sample returns the cases, such as modes or clients, in which to repeat a test. With the build tag
// "long" that is all of them. Otherwise the test's name picks one, so that a suite covers them all
// and each run is the same.
func Sample[Case any](t testing.TB, cases ...Case) []Case {
	if Long || len(cases) == 0 {
		return cases
	}
	return []Case{cases[crc32.ChecksumIEEE([]byte(t.Name()))%uint32(len(cases))]}
}

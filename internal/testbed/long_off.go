//go:build !long

package testbed

// Long says whether the build tag "long" is set.
const Long = false

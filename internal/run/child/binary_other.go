//go:build !linux

package child

import "debug/buildinfo"

// buildInfo returns what the Go linker recorded in a program, or nil.
func buildInfo(path string) []byte {
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return nil
	}
	return []byte(info.String())
}

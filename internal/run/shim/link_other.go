//go:build !windows

package shim

import "os"

const programSuffix = ""

func link(program, path string) error { return os.Symlink(program, path) }

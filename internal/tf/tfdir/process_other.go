//go:build !unix

package tfdir

import "os/exec"

// endWithChildren does nothing where there are no process groups.
func endWithChildren(*exec.Cmd) {}

package child

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"runtime"
	"slices"
)

var clientPackages = []string{"github.com/hashicorp/terraform", "github.com/opentofu/opentofu/cmd/tofu"}

// IsClient reports whether the file at path is the binary of Terraform or OpenTofu
// itself, and not a script or a version manager. When in doubt it says no.
func IsClient(path string) bool {
	info := buildInfo(path)
	return slices.ContainsFunc(clientPackages, func(name string) bool { return bytes.Contains(info, []byte("path\t"+name+"\n")) })
}

// buildInfo returns what the Go linker recorded in a program, or nil. On Linux it reads the
// section itself, because debug/buildinfo cannot read the clients that conda-forge builds.
func buildInfo(path string) []byte {
	if runtime.GOOS != "linux" {
		info, err := buildinfo.ReadFile(path)
		if err != nil {
			return nil
		}
		return []byte(info.String())
	}
	file, err := elf.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	section := file.Section(".go.buildinfo")
	if section == nil {
		return nil
	}
	data, _ := section.Data()
	return data
}

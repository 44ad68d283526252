package child

import (
	"bytes"
	"slices"
)

var clientPackages = []string{"github.com/hashicorp/terraform", "github.com/opentofu/opentofu/cmd/tofu"}

// IsClient reports whether the file at path is the binary of Terraform or OpenTofu
// itself, and not a script or a version manager. When in doubt it says no.
func IsClient(path string) bool {
	info := buildInfo(path)
	return slices.ContainsFunc(clientPackages, func(name string) bool { return bytes.Contains(info, []byte("path\t"+name+"\n")) })
}

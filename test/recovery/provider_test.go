//go:build long

package recovery_test

import (
	"fmt"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// onAWS sets no endpoint. Its output counts the VPCs that exist, whether or not a state has them.
const onAWS = `
provider "aws" { region = "` + testbed.Region + `" }

resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
  tags       = { Name = %[1]q }
}
resource "aws_s3_object" "page" {
  bucket  = %[1]q
  key     = "page"
  content = %[2]q
}
data "aws_vpcs" "all" {
  tags = { Name = %[1]q }
}
output "vpcs" { value = length(data.aws_vpcs.all.ids) }
`

// scripts/check.sh runs the tests with "WithTheAWSProvider" in their names alone, after the others.
func TestWithTheAWSProviderADuplicateVPCIsDestroyedAndASharedObjectIsNot(t *testing.T) {
	t.Parallel()
	b := &sandbox{clients.NewAWSSandbox(t, clients.Dual)}
	plugins := "-plugin-dir=" + tools.Path(t, tools.AWSProvider)
	failing := fmt.Sprintf(onAWS, b.Bucket, "first") + pause("last", 600, "aws_vpc.main, aws_s3_object.page")
	b.shutOut(b.checkout(tools.Terraform, failing, plugins), "wrap")

	c := b.checkout(tools.Terraform, fmt.Sprintf(onAWS, b.Bucket, "second"), plugins)
	c.MustRun(b, "apply", "-auto-approve")
	r := b.lockctl(c, 0, "recover", "--depose", "--yes")
	t.Log(r.Output)
	testbed.WantText(b, r.Stdout, "depose     aws_vpc.main", "skip       aws_s3_object.page")

	// The data source is read before the apply destroys anything.
	b.lockctl(c, 0, "wrap", "--", c.Path(), "apply", "-auto-approve")
	testbed.Equal(b, "VPCs before the apply", c.MustRun(b, "output", "-raw", "vpcs").Stdout, "2")
	testbed.Equal(b, "the object", b.Object("page"), "second")
	testbed.WantText(b, c.MustRun(b, "apply", "-auto-approve").Stdout, "0 added, 0 changed, 0 destroyed", "vpcs = 1")
}

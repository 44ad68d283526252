package tfdir

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
)

// module is a directory's configuration as one client sees it.
type module struct {
	dir                  *directory
	client               string
	primaries, overrides []*configFile
}

// files returns the files in the order in which they apply.
func (m *module) files() []*configFile { return slices.Concat(m.primaries, m.overrides) }

// backendBlock returns the block in force, or nil. One in an override file
// replaces the earlier one whole.
func (m *module) backendBlock() (*hcl.Block, error) {
	var found *hcl.Block
	for i, file := range m.files() {
		if file.err != nil && !file.skippable {
			return nil, file.err
		}
		for j, block := range file.backends {
			if found != nil && (i < len(m.primaries) || j > 0) {
				return nil, placeOf(block.DefRange).problem("a second backend is declared here, after the one at %s; remove one", placeOf(found.DefRange))
			}
			found = block
		}
	}
	return found, nil
}

func (m *module) backendPlace() place {
	if block, _ := m.backendBlock(); block != nil {
		return placeOf(block.DefRange)
	}
	return place{file: m.dir.path}
}

// declared returns the arguments of the s3 backend, and where it is declared.
// The unit is nil outside Terragrunt.
func (m *module) declared(scope *scope, unit *unit) (settings, place, error) {
	block, err := m.backendBlock()
	if err != nil {
		return nil, place{}, err
	}
	if unit != nil && unit.remoteState != nil {
		return unit.declared(block, scope)
	}
	if block == nil {
		return nil, place{}, m.noBackend()
	}
	declared, err := blockSettings(block, scope)
	return declared, placeOf(block.DefRange), err
}

func (m *module) noBackend() error {
	for _, file := range m.files() {
		if file.err != nil {
			return file.err
		}
	}
	at := place{file: m.dir.path}
	if len(m.files()) == 0 && m.dir.terragruntFile() == "" {
		return at.because(ErrNotAStack, "no Terraform, OpenTofu or Terragrunt files are here; give a directory that has them, or s3://BUCKET/KEY")
	}
	return at.because(ErrNotAStack, `no backend "s3" is declared here; give the root module's directory, or s3://BUCKET/KEY`)
}

func (m *module) warnings() []string {
	var warnings []string
	for _, file := range m.files() {
		if file.err != nil {
			warnings = append(warnings, file.err.Error()+"; the file declares no backend and was skipped")
		}
	}
	return warnings
}

func otherBackend(kind string, at place) error {
	return at.because(errOtherBackend, "the state is kept by %s, and lockctl works on the s3 backend alone; give a directory that uses it, or s3://BUCKET/KEY", kind)
}

func blockSettings(block *hcl.Block, scope *scope) (settings, error) {
	at := placeOf(block.DefRange)
	switch {
	case block.Type != "backend":
		return nil, otherBackend("a "+block.Type+" block", at)
	case block.Labels[0] != "s3":
		return nil, otherBackend(`backend "`+block.Labels[0]+`"`, at)
	}
	attributes, err := attributesOf(block.Body, at.file)
	if err != nil {
		return nil, err
	}
	if scope.module.client == Terraform {
		scope = constantScope(scope.budget)
	}
	return attributeSettings(attributes, fromBlock, scope)
}

package eval

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
)

// A Module is a directory's configuration as one client sees it.
type Module struct {
	Dir *Directory
	// Client is Terraform, OpenTofu, or "" for either.
	Client               string
	primaries, overrides []*File
}

// Files returns the files in the order in which they apply.
func (m *Module) Files() []*File { return slices.Concat(m.primaries, m.overrides) }

// BackendBlock returns the block in force, or nil. One in an override file
// replaces the earlier one whole.
func (m *Module) BackendBlock() (*hcl.Block, error) {
	var found *hcl.Block
	for i, file := range m.Files() {
		if file.Err != nil && !file.Skippable {
			return nil, file.Err
		}
		for j, block := range file.backends {
			if found != nil && (i < len(m.primaries) || j > 0) {
				return nil, PlaceOf(block.DefRange).Errorf("a second backend is declared here, after the one at %s; remove one", PlaceOf(found.DefRange))
			}
			found = block
		}
	}
	return found, nil
}

// A Source is a data source, with override files applied.
type Source struct {
	At         Place
	Attributes hcl.Attributes
	// Err is set if the block is malformed.
	Err error
}

// DataSources returns the data sources of one type, with the attributes of the schema. It includes those in check blocks.
func (m *Module) DataSources(kind string, schema *hcl.BodySchema) (sources []*Source) {
	byName := map[string]*Source{}
	for i, file := range m.Files() {
		blocks := file.Blocks.OfType("data")
		for _, check := range file.Blocks.OfType("check") {
			content, _, _ := check.Body.PartialContent(fileSchema) // The rest is not ours to check.
			blocks = append(blocks, content.Blocks.OfType("data")...)
		}
		for _, block := range blocks {
			if block.Labels[0] != kind {
				continue
			}
			source := byName[block.Labels[1]]
			if source == nil || i < len(m.primaries) {
				source = &Source{At: PlaceOf(block.DefRange), Attributes: hcl.Attributes{}}
				byName[block.Labels[1]], sources = source, append(sources, source)
			}
			content, _, diags := block.Body.PartialContent(schema)
			source.Err = cmp.Or(source.Err, Place{File: file.Path}.Diagnosed(diags))
			maps.Copy(source.Attributes, content.Attributes)
		}
	}
	return sources
}

var requiredVersionSchema = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "required_version"}}}

// RequiredVersions returns the required_version attributes in force. Those of an override file replace the earlier ones.
func (m *Module) RequiredVersions() (inForce []*hcl.Attribute) {
	for i, file := range m.Files() {
		var own []*hcl.Attribute
		for _, block := range file.Blocks.OfType("terraform") {
			content, _, _ := block.Body.PartialContent(requiredVersionSchema) // The rest is not ours to check.
			own = slices.AppendSeq(own, maps.Values(content.Attributes))
		}
		if i >= len(m.primaries) && len(own) > 0 {
			inForce = nil
		}
		inForce = append(inForce, own...)
	}
	return inForce
}

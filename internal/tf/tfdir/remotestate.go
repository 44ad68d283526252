package tfdir

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

var remoteStateSchema = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{
	{Name: "backend"}, {Name: "config"}, {Name: "workspace"}, {Name: "count"}, {Name: "for_each"},
}}

// remoteStates records the module's terraform_remote_state data sources.
func (f *findings) remoteStates(mod *module, scope *scope) {
	type source struct {
		at         place
		attributes hcl.Attributes
	}
	var sources []*source
	byName := map[string]*source{}
	for i, file := range mod.files() {
		for _, block := range dataBlocks(file.blocks) {
			if block.Labels[0] != "terraform_remote_state" {
				continue
			}
			content, _, diags := block.Body.PartialContent(remoteStateSchema)
			if diags.HasErrors() {
				f.fail(mod.dir.path, KindRemoteState, place{file: file.path}.diagnosed(diags))
				continue
			}
			name := block.Labels[1]
			if byName[name] == nil || i < len(mod.primaries) {
				byName[name] = &source{placeOf(block.DefRange), hcl.Attributes{}}
				sources = append(sources, byName[name])
			}
			maps.Copy(byName[name].attributes, content.Attributes)
		}
	}
	for _, source := range sources {
		for _, instance := range scope.instances(source.attributes) {
			if err := f.remoteState(mod.dir, source.at, source.attributes, instance); err != nil {
				f.fail(mod.dir.path, KindRemoteState, err)
			}
		}
	}
}

// dataBlocks includes those inside check blocks.
func dataBlocks(blocks hcl.Blocks) hcl.Blocks {
	found := blocks.OfType("data")
	for _, check := range blocks.OfType("check") {
		content, _, _ := check.Body.PartialContent(fileSchema) // The rest is not ours to check.
		found = append(found, content.Blocks.OfType("data")...)
	}
	return found
}

// instances returns a scope for each element of for_each. Where for_each cannot
// be resolved, it matters only to the arguments that refer to each.
func (s *scope) instances(attributes hcl.Attributes) []*scope {
	if count := attributes["count"]; count != nil {
		if value, err := s.evaluate(count.Expr); err == nil && value.RawEquals(cty.Zero) {
			return nil
		}
	}
	forEach := attributes["for_each"]
	if forEach == nil {
		return []*scope{s}
	}
	elements, err := s.evaluate(forEach.Expr)
	if err != nil || elements.IsNull() || !elements.CanIterateElements() {
		return []*scope{s}
	}
	var instances []*scope
	for key, value := range elements.Elements() {
		if !s.budget.spend((len(s.results) + 100*len(attributes)) * elementSize) {
			return []*scope{s} // It will report the limit.
		}
		instance := *s
		instance.results = maps.Clone(s.results)
		instance.results["each.key"], instance.results["each.value"] = result{value: key}, result{value: value}
		instances = append(instances, &instance)
	}
	return instances
}

func (f *findings) remoteState(dir *directory, at place, attributes hcl.Attributes, scope *scope) error {
	if attributes["backend"] == nil {
		return at.problem("the remote state has no backend; add it")
	}
	kind, err := scope.text(attributes["backend"])
	if err != nil || kind != "s3" {
		return err
	}
	workspace, err := scope.text(attributes["workspace"])
	if err != nil {
		return err
	}
	if workspace == "" {
		workspace = defaultWorkspace
	}
	config, err := remoteConfig(attributes["config"], scope)
	if err != nil {
		return err
	}
	if !config.namesState() {
		return at.problem("the remote state's config has no bucket or no key; add it")
	}
	found, err := declare(KindRemoteState, dir.path, at, config, nil)
	if err != nil {
		return err
	}
	found.Workspace, found.Access = workspace, f.share(scannedBackend{kind: KindRemoteState, dir: dir, unit: scope.variables.unit}.access(config))
	f.add(found)
	return nil
}

func unresolved(attribute *hcl.Attribute, reason error) error {
	return placeOf(attribute.NameRange).problem("%s cannot be resolved: %v; check this remote state yourself", attribute.Name, reason)
}

// text returns "" for an attribute that is missing or null.
func (s *scope) text(attribute *hcl.Attribute) (string, error) {
	if attribute == nil {
		return "", nil
	}
	value, err := s.evaluate(attribute.Expr)
	if err == nil {
		value, err = convert.Convert(value, cty.String)
	}
	if err != nil {
		return "", unresolved(attribute, err)
	}
	if value.IsNull() {
		return "", nil
	}
	return value.AsString(), nil
}

// remoteConfig evaluates an object literal field by field, so that a role known
// only during a plan does not hide the bucket and the key.
func remoteConfig(config *hcl.Attribute, scope *scope) (settings, error) {
	if config == nil {
		return nil, nil
	}
	attributes := hcl.Attributes{}
	if pairs, diags := hcl.ExprMap(config.Expr); !diags.HasErrors() {
		for _, pair := range pairs {
			name, err := scope.text(&hcl.Attribute{Name: config.Name, NameRange: pair.Key.Range(), Expr: pair.Key})
			if err != nil {
				return nil, err
			}
			attributes[name] = &hcl.Attribute{Name: name, Expr: pair.Value, Range: pair.Key.Range(), NameRange: pair.Key.Range()}
		}
		return attributeSettings(attributes, fromBlock, scope)
	}
	value, err := scope.evaluate(config.Expr)
	if err != nil {
		return nil, unresolved(config, err)
	}
	at := placeOf(config.NameRange)
	if value.IsNull() || !value.Type().IsObjectType() && !value.Type().IsMapType() {
		return nil, at.problem("config must be an object")
	}
	fields, result := value.AsValueMap(), settings{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if err := checkName(name, fromBlock, at); err != nil {
			return nil, err
		}
		result[name] = newSetting(name, fields[name], fromBlock, at)
	}
	return result, nil
}

package scan

import (
	"cmp"
	"errors"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
)

var readerSchema = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{
	{Name: "backend"}, {Name: "config"}, {Name: "workspace"}, {Name: "count"}, {Name: "for_each"},
}}

// errHarmless is in the problem of a reader that cannot be resolved, but plainly names no table.
// No step of a migration can break it.
var errHarmless = errors.New("the reader names no table")

// readers records the module's terraform_remote_state data sources.
func (v *visit) readers(mod *eval.Module, isChild bool) {
	run := eval.Run{IsAnyRun: true, IsChild: isChild}
	if named := v.run.env["TF_WORKSPACE"]; named != nil {
		run.Workspace = *named
	}
	for _, source := range mod.DataSources("terraform_remote_state", readerSchema) {
		if source.Err != nil {
			v.fail(mod.Dir.Path, KindRemoteState, source.Err)
			continue
		}
		for _, instance := range instances(v.stack.Scope(mod, run), source.Attributes) {
			if err := v.reader(source, instance); err != nil {
				v.fail(mod.Dir.Path, KindRemoteState, err)
			}
		}
	}
}

// instances returns a scope for each element of for_each. Where for_each cannot
// be resolved, it matters only to the arguments that refer to each.
func instances(s *eval.Scope, attributes hcl.Attributes) (scopes []*eval.Scope) {
	if count := attributes["count"]; count != nil {
		if result := s.Evaluate(count.Expr); result.Err == nil && result.Value.RawEquals(cty.Zero) {
			return nil
		}
	}
	if attributes["for_each"] == nil {
		return []*eval.Scope{s}
	}
	elements := s.Evaluate(attributes["for_each"].Expr)
	if elements.Err != nil || elements.Value.IsNull() || !elements.Value.CanIterateElements() {
		return []*eval.Scope{s}
	}
	for key, value := range elements.Value.Elements() {
		scopes = append(scopes, s.Instance(key, value))
	}
	return scopes
}

func (v *visit) reader(source *eval.Source, s *eval.Scope) error {
	if source.Attributes["backend"] == nil {
		return source.At.Errorf("the remote state has no backend; add it")
	}
	kind, kindErr := stringOf(source.Attributes["backend"], s)
	if kindErr == nil && kind != "s3" {
		return nil
	}
	config, err := v.readerConfig(source.Attributes["config"], s)
	if err != nil {
		return cmp.Or(kindErr, err)
	}
	workspace, workspaceErr := stringOf(source.Attributes["workspace"], s)
	found, err := declare(KindRemoteState, v.stack, source.At, config)
	if err = cmp.Or(kindErr, workspaceErr, err); err == nil {
		found.Workspace = cmp.Or(workspace, state.DefaultWorkspace)
		v.add(found, config)
	} else if problem := eval.AsProblem(source.At.File, err); !config.Find(backendargs.TableNames...).IsSet() {
		return problem.Because(errHarmless, "%s", problem.Message)
	}
	return err
}

func unresolved(attribute *hcl.Attribute, reason error) error {
	return eval.PlaceOf(attribute.NameRange).Errorf("%s cannot be resolved: %v; check this remote state yourself", attribute.Name, reason)
}

// stringOf returns "" for an attribute that is missing or null.
func stringOf(attribute *hcl.Attribute, s *eval.Scope) (string, error) {
	if attribute == nil {
		return "", nil
	}
	result := s.Evaluate(attribute.Expr)
	if result.Err == nil {
		result.Value, result.Err = convert.Convert(result.Value, cty.String)
	}
	if result.Err != nil {
		return "", unresolved(attribute, result.Err)
	} else if result.Value.IsNull() {
		return "", nil
	}
	return result.Value.AsString(), nil
}

// readerConfig evaluates an object literal field by field, so that a role known
// only during a plan does not hide the bucket and the key.
func (v *visit) readerConfig(config *hcl.Attribute, s *eval.Scope) (backendargs.Settings, error) {
	if config == nil {
		return nil, nil
	}
	if pairs, diags := hcl.ExprMap(config.Expr); !diags.HasErrors() {
		attributes := hcl.Attributes{}
		for _, pair := range pairs {
			name, err := stringOf(&hcl.Attribute{Name: config.Name, NameRange: pair.Key.Range(), Expr: pair.Key}, s)
			if err != nil {
				return nil, err
			}
			attributes[name] = &hcl.Attribute{Name: name, Expr: pair.Value, Range: pair.Key.Range(), NameRange: pair.Key.Range()}
		}
		return v.stack.Evaluate(attributes, backendargs.FromBlock, s)
	}
	result, at := s.Evaluate(config.Expr), eval.PlaceOf(config.NameRange)
	if result.Err != nil {
		return nil, unresolved(config, result.Err)
	} else if t := result.Value.Type(); result.Value.IsNull() || !t.IsObjectType() && !t.IsMapType() {
		return nil, at.Errorf("config must be an object")
	}
	settings := backendargs.Settings{}
	for name, value := range result.Value.Elements() {
		if err := v.stack.Set(settings, name.AsString(), eval.Result{Value: value}, backendargs.FromBlock, at); err != nil {
			return nil, err
		}
	}
	return settings, nil
}

package tfdir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/eval"
)

// initialised is the backend that init recorded: the block as it was then, with
// the -backend-config options applied. It is what the client goes on using.
type initialised struct {
	at       eval.Place
	kind     string
	settings Settings
	// raw has every argument that the client knows, null if it was not set.
	raw map[string]cty.Value
	// hash is of the block alone. It is 0 if none was recorded.
	hash int64
}

// maxRecordedSize bounds the arguments that init has recorded, together.
const maxRecordedSize = 2 * eval.MaxArgumentSize

// readInitialised returns nil if init has recorded no backend.
func readInitialised(dataDir string) (*initialised, error) {
	at := eval.Place{File: filepath.Join(dataDir, "terraform.tfstate")}
	src, err := eval.ReadRegular(at.File)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(src) == 0 {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var record struct {
		Backend struct {
			Type   string
			Config json.RawMessage
			Hash   int64
		}
	}
	damaged := at.Errorf("the record of the initialised backend is damaged; delete this file and run init again")
	if json.Unmarshal(src, &record) != nil {
		return nil, damaged
	}
	if record.Backend.Type == "" {
		return nil, nil
	}
	var raw map[string]cty.Value
	if src := record.Backend.Config; src != nil && string(src) != "null" {
		if len(src) > maxRecordedSize {
			return nil, damaged
		}
		config, err := eval.DecodeJSON(src)
		if err != nil || !config.Type().IsObjectType() || eval.Size(config) > eval.MaxValueSize {
			return nil, damaged
		}
		raw = config.AsValueMap()
	}
	return &initialised{at: at, kind: record.Backend.Type, hash: record.Backend.Hash, settings: recordedSettings(raw, at), raw: raw}, nil
}

// knows reports whether the client that ran init has this argument. A record lists them all.
func (i *initialised) knows(name string) bool {
	_, known := i.raw[name]
	return known
}

// recordedSettings takes the arguments that a client has written down, in init's record or in a plan.
func recordedSettings(raw map[string]cty.Value, at eval.Place) Settings {
	recorded := Settings{}
	for name, value := range raw {
		if _, known := argumentTypes[name]; known && name != trustStore && !value.IsNull() {
			recorded[name] = newSetting(name, eval.Result{Value: value}, FromInit, at)
		}
	}
	return recorded
}

// A lockArgument is an argument that decides which lock is taken.
type lockArgument struct {
	names []string
	// unset is the value that means the same as none.
	unset string
	// namesState marks the settings that make up the state's address.
	namesState bool
}

var lockArguments = []lockArgument{
	{names: []string{"bucket"}, namesState: true},
	{names: []string{"key"}, namesState: true},
	{names: []string{"workspace_key_prefix"}, unset: "env:", namesState: true},
	{names: TableNames},
	{names: []string{"use_lockfile"}, unset: "false"},
	{names: s3EndpointNames},
	{names: dynamoDBEndpointNames},
	{names: []string{"region"}},
}

func (d lockArgument) name() string { return d.names[0] }

func (d lockArgument) text(s Setting) string {
	switch {
	case s.Err != nil || s.Value.IsNull():
		return d.unset
	case s.Value.Type() == cty.Bool:
		return fmt.Sprint(s.Value.True())
	}
	return s.Value.AsString()
}

func (d lockArgument) show(s Setting) string {
	switch {
	case s.Err != nil || s.Value.IsNull():
		return "not set"
	case strings.HasPrefix(d.name(), "endpoints."):
		return fmt.Sprintf("%q", text.HideURL(d.text(s)))
	}
	return fmt.Sprintf("%q", d.text(s))
}

const reinitialise = "run init -reconfigure (or -migrate-state, to move the state)"

// reconcile fills in what merged leaves out from the initialised backend, and
// fails where the two disagree on the lock. The block is at the given place.
func (i *initialised) reconcile(block, merged Settings, at eval.Place, clientRuns bool) (Settings, []error, error) {
	if i == nil {
		return merged, nil, nil
	}
	if i.kind != "s3" {
		return nil, nil, at.Because(ErrStale, "the backend is s3 here, but %q in %s; %s, or name the state as s3://BUCKET/KEY", i.kind, i.at, reinitialise)
	}
	merged = maps.Clone(merged)
	maps.DeleteFunc(merged, func(_ string, s Setting) bool { return s.From == FromBlock && !s.IsSet() })
	result, isUnchanged := Overlay(i.settings, merged), i.isOf(block)
	warnings, otherState, err := i.compare(result, at, isUnchanged, clientRuns)
	if err != nil {
		return nil, nil, err
	}
	var fromRecord []string
	for _, d := range lockArguments {
		if found := result.Find(d.names...); found.From == FromInit && d.text(found) != d.unset {
			fromRecord = append(fromRecord, d.name())
		}
	}
	switch names := strings.Join(fromRecord, ", "); {
	case otherState && names != "":
		return nil, nil, at.Because(ErrStale, "--backend-config names another state than %s, so that file cannot supply %s; "+
			"pass each with --backend-config, or name the state as s3://BUCKET/KEY", i.at, names)
	case otherState:
		return merged, warnings, nil
	case isUnchanged:
		// What init was given stands over the block, as it does for the client.
		for name, recorded := range i.settings {
			if now := result[name]; now.From == FromBlock && (now.Err != nil || recorded.Err == nil && !now.Value.RawEquals(recorded.Value)) {
				result[name] = recorded
			}
		}
	case names != "":
		// They were either removed from the block or given to init, and the record does not say which.
		return nil, nil, at.Because(ErrStale, "the block has changed since init and does not set %s, which %s has; "+
			"%s, or pass what init was given with --backend-config", names, i.at, reinitialise)
	default:
		taken := slices.DeleteFunc(slices.Sorted(maps.Keys(result)), func(name string) bool { return result[name].From != FromInit })
		if len(taken) > 0 {
			warnings = append(warnings, at.Errorf("the block has changed since init, and %s still supplies %s; run init again", i.at, strings.Join(taken, ", ")))
		}
	}
	return result, warnings, nil
}

// compare checks each lockArgument against the record. Only --backend-config may differ from it, and
// otherState reports whether it names another state.
func (i *initialised) compare(result Settings, at eval.Place, blockUnchanged, clientRuns bool) (warnings []error, otherState bool, err error) {
	for _, d := range lockArguments {
		now, then := result.Find(d.names...), i.settings.Find(d.names...)
		if now.Err != nil {
			return nil, false, now.Err
		}
		if then.Err != nil {
			return nil, false, then.Err
		}
		if d.text(now) == d.text(then) {
			continue
		}
		source, ok := result.Origin(d.names...)
		if !ok {
			source = Setting{From: FromBlock, At: at}
		}
		difference := fmt.Sprintf("%s is %s here, but %s in the initialised backend (%s)", d.name(), d.show(now), d.show(then), i.at)
		switch {
		case source.From == FromFlag && clientRuns && d.namesState:
			return nil, false, source.At.Because(ErrStale, "%s, which the command would use; drop the flag, or with the same option %s", difference, reinitialise)
		case source.From == FromFlag:
			warnings = append(warnings, source.At.Errorf("%s", difference))
			otherState = otherState || d.namesState
		case blockUnchanged:
			return nil, false, source.At.Because(ErrStale, "%s, which init took from -backend-config; pass the same with --backend-config, or %s", difference, reinitialise)
		default:
			return nil, false, source.At.Because(ErrStale, "%s; %s, or pass the value you mean with --backend-config", difference, reinitialise)
		}
	}
	return warnings, otherState, nil
}

// AsInitialised fills in merged, which is the block with its options, from what init has recorded.
// If that fails, hasOnlyMoved says whether the block has done no more since than gain use_lockfile
// or lose its table. A migration does that to every directory, and the state stays the same.
func (s *Stack) AsInitialised(block, merged Settings, at eval.Place) (_ Settings, hasOnlyMoved bool, _ error) {
	data := dataDirectory(s.Dir.Env, s.Dir.Path)
	if filepath.IsAbs(s.Dir.Env.Get("TF_DATA_DIR")) {
		data = filepath.Join(s.Dir.Path, eval.DefaultDataDir) // It would be one record for every directory.
	}
	record, err := readInitialised(data)
	if err != nil {
		return nil, false, err
	}
	merged, _, err = record.reconcile(block, merged, at, false)
	return merged, errors.Is(err, ErrStale) && record.kind == "s3" && !slices.ContainsFunc(lockArguments, func(d lockArgument) bool {
		now, then := d.text(block.Find(d.names...)), d.text(record.settings.Find(d.names...))
		if d.name() == "use_lockfile" {
			return now != "true"
		}
		return now != then && (d.name() != TableNames[0] || now != "")
	}), err
}

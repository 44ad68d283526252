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
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/statelock/statelock/internal/text"
)

// initialised is the backend that init recorded: the block as it was then, with
// the -backend-config options applied. It is what the client goes on using.
type initialised struct {
	at       place
	kind     string
	settings settings
	// raw has every argument that the client knows, null if it was not set.
	raw map[string]cty.Value
	// hash is of the block alone. It is 0 if none was recorded.
	hash int64
}

// maxRecordedSize bounds the arguments that init has recorded, together.
const maxRecordedSize = 2 * maxArgumentSize

// readInitialised returns nil if init has recorded no backend.
func readInitialised(dataDir string) (*initialised, error) {
	at := place{file: filepath.Join(dataDir, "terraform.tfstate")}
	src, err := readRegular(at.file)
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
	damaged := at.problem("the record of the initialised backend is damaged; delete this file and run init again")
	if json.Unmarshal(src, &record) != nil {
		return nil, damaged
	}
	if record.Backend.Type == "" {
		return nil, nil
	}
	var config map[string]ctyjson.SimpleJSONValue
	if raw := record.Backend.Config; raw != nil && (len(raw) > maxRecordedSize || jsonDepth(raw) > maxJSONNesting || json.Unmarshal(raw, &config) != nil) {
		return nil, damaged
	}
	raw := map[string]cty.Value{}
	for name, value := range config {
		if _, err := measure(value.Value); err != nil {
			return nil, damaged
		}
		raw[name] = value.Value
	}
	return &initialised{at: at, kind: record.Backend.Type, hash: record.Backend.Hash, settings: recordedSettings(raw, at), raw: raw}, nil
}

// recordedSettings takes the arguments that a client has written down, in init's record or in a plan.
func recordedSettings(raw map[string]cty.Value, at place) settings {
	recorded := settings{}
	for name, value := range raw {
		if _, known := argumentTypes[name]; known && name != trustStore && !value.IsNull() {
			recorded[name] = newSetting(name, value, fromInit, at)
		}
	}
	return recorded
}

// A lockArgument is an argument that decides which lock is taken.
type lockArgument struct {
	spellings []string
	// unset is the value that means the same as none.
	unset string
	// namesState marks the settings that make up the state's address.
	namesState bool
}

var lockArguments = []lockArgument{
	{spellings: []string{"bucket"}, namesState: true},
	{spellings: []string{"key"}, namesState: true},
	{spellings: []string{"workspace_key_prefix"}, unset: "env:", namesState: true},
	{spellings: tableSpellings},
	{spellings: []string{"use_lockfile"}, unset: "false"},
	{spellings: s3EndpointSpellings},
	{spellings: dynamoDBEndpointSpellings},
	{spellings: []string{"region"}},
}

func (d lockArgument) name() string { return d.spellings[0] }

func (d lockArgument) text(s setting) string {
	switch {
	case s.err != nil || s.value.IsNull():
		return d.unset
	case s.value.Type() == cty.Bool:
		return fmt.Sprint(s.value.True())
	}
	return s.value.AsString()
}

func (d lockArgument) show(s setting) string {
	switch {
	case s.err != nil || s.value.IsNull():
		return "not set"
	case strings.HasPrefix(d.name(), "endpoints."):
		return fmt.Sprintf("%q", text.HideURL(d.text(s)))
	}
	return fmt.Sprintf("%q", d.text(s))
}

// setIn returns the setting that gives d its value, or else the one that sets it to null.
func (d lockArgument) setIn(s settings) (setting, bool) {
	if found := s.find(d.spellings...); found.isSet() {
		return found, true
	}
	name, _, _ := strings.Cut(d.name(), ".")
	found, ok := s[name]
	return found, ok
}

const reinitialise = "run init -reconfigure (or -migrate-state, to move the state)"

// reconcile fills in what merged leaves out from the initialised backend, and
// fails where the two disagree on the lock. The block is at the given place.
func (i *initialised) reconcile(block, merged settings, at place, clientRuns bool) (settings, []string, error) {
	if i == nil {
		return merged, nil, nil
	}
	if i.kind != "s3" {
		return nil, nil, at.because(errStale, "the backend is s3 here, but %q in %s; %s, or name the state as s3://BUCKET/KEY", i.kind, i.at, reinitialise)
	}
	merged = maps.Clone(merged)
	maps.DeleteFunc(merged, func(_ string, s setting) bool { return s.from == fromBlock && s.err == nil && s.value.IsNull() })
	removed, explained := i.removedFrom(block)
	inherited := maps.Clone(i.settings)
	for _, name := range removed {
		delete(inherited, name)
	}
	result := overlay(inherited, merged)

	warnings, otherState, err := i.compare(result, at, explained && len(removed) == 0, clientRuns)
	if err != nil {
		return nil, nil, err
	}
	var fromRecord []string
	for _, d := range lockArguments {
		if found := result.find(d.spellings...); found.from == fromInit && d.text(found) != d.unset {
			fromRecord = append(fromRecord, d.name())
		}
	}
	names := strings.Join(fromRecord, ", ")
	switch {
	case otherState && names != "":
		return nil, nil, at.because(errStale, "--backend-config names another state than %s, so that file cannot supply %s; "+
			"pass each with --backend-config, or name the state as s3://BUCKET/KEY", i.at, names)
	case otherState:
		return merged, warnings, nil
	case explained:
		// What init was given stands over the block, as it does for the client.
		for name, recorded := range inherited {
			if now := result[name]; now.from == fromBlock && (now.err != nil || recorded.err == nil && !now.value.RawEquals(recorded.value)) {
				result[name] = recorded
			}
		}
	case names != "" && block.namesState():
		return nil, nil, at.because(errStale, "the block has changed since init and does not set %s, which %s has; "+
			"%s, or pass what init was given with --backend-config", names, i.at, reinitialise)
	case i.hash != 0:
		taken := slices.DeleteFunc(slices.Sorted(maps.Keys(result)), func(name string) bool { return result[name].from != fromInit })
		if len(taken) > 0 {
			warnings = append(warnings, at.warning("the block has changed since init, and %s still supplies %s; run init again", i.at, strings.Join(taken, ", ")))
		}
	}
	return result, warnings, nil
}

func (s settings) namesState() bool {
	return s.find("bucket").isSet() && s.find("key").isSet()
}

// compare checks each lockArgument against the record. Only --backend-config may differ from it, and
// otherState reports whether it names another state.
func (i *initialised) compare(result settings, at place, blockUnchanged, clientRuns bool) (warnings []string, otherState bool, err error) {
	for _, d := range lockArguments {
		now, then := result.find(d.spellings...), i.settings.find(d.spellings...)
		if now.err != nil {
			return nil, false, now.err
		}
		if then.err != nil {
			return nil, false, then.err
		}
		if d.text(now) == d.text(then) {
			continue
		}
		source, ok := d.setIn(result)
		if !ok {
			source = setting{from: fromBlock, at: at}
		}
		difference := fmt.Sprintf("%s is %s here, but %s in the initialised backend (%s)", d.name(), d.show(now), d.show(then), i.at)
		switch {
		case source.from == fromFlag && clientRuns && d.namesState:
			return nil, false, source.at.because(errStale, "%s, which the command would use; drop the flag, or with the same option %s", difference, reinitialise)
		case source.from == fromFlag:
			warnings = append(warnings, source.at.warning("%s", difference))
			otherState = otherState || d.namesState
		case blockUnchanged:
			return nil, false, source.at.because(errStale, "%s, which init took from -backend-config; pass the same with --backend-config, or %s", difference, reinitialise)
		default:
			return nil, false, source.at.because(errStale, "%s; %s, or pass the value you mean with --backend-config", difference, reinitialise)
		}
	}
	return warnings, otherState, nil
}

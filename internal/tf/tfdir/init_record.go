package tfdir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
)

// initialised is the backend that init recorded: the block as it was then, with
// the -backend-config options applied. It is what the client goes on using.
type initialised struct {
	at       eval.Place
	kind     string
	settings backendargs.Settings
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
	return &initialised{at: at, kind: record.Backend.Type, hash: record.Backend.Hash, settings: backendargs.Recorded(raw, at), raw: raw}, nil
}

// knows reports whether the client that ran init has this argument. A record lists them all.
func (i *initialised) knows(name string) bool {
	_, known := i.raw[name]
	return known
}

// show returns an argument's value for a message.
func show(s backendargs.Settings, a backendargs.Argument) string {
	switch {
	case !s.Find(a.Names...).IsSet():
		return "not set"
	case strings.HasPrefix(a.Names[0], "endpoints."):
		return strconv.Quote(text.HideURL(s.Text(a)))
	}
	return strconv.Quote(s.Text(a))
}

const reinitialise = "run init -reconfigure (or -migrate-state, to move the state)"

// reconcile fills in what merged leaves out from the initialised backend, and
// fails where the two disagree on the lock. The block is at the given place.
func (i *initialised) reconcile(block, merged backendargs.Settings, at eval.Place, clientRuns bool) (backendargs.Settings, []error, error) {
	if i == nil {
		return merged, nil, nil
	}
	if i.kind != "s3" {
		return nil, nil, at.Because(ErrStale, "the backend is s3 here, but %q in %s; %s, or name the state as s3://BUCKET/KEY", i.kind, i.at, reinitialise)
	}
	merged = maps.Clone(merged)
	maps.DeleteFunc(merged, func(_ string, s backendargs.Setting) bool { return s.From == backendargs.FromBlock && !s.IsSet() })
	result, isUnchanged := backendargs.Overlay(i.settings, merged), i.isOf(block)
	warnings, otherState, err := i.compare(result, at, isUnchanged, clientRuns)
	if err != nil {
		return nil, nil, err
	}
	var fromRecord []string
	for _, a := range backendargs.Deciding {
		if result.IsOnlyRecorded(a) {
			fromRecord = append(fromRecord, a.Names[0])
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
			if now := result[name]; now.From == backendargs.FromBlock && (now.Err != nil || recorded.Err == nil && !now.Value.RawEquals(recorded.Value)) {
				result[name] = recorded
			}
		}
	case names != "":
		// They were either removed from the block or given to init, and the record does not say which.
		return nil, nil, at.Because(ErrStale, "the block has changed since init and does not set %s, which %s has; "+
			"%s, or pass what init was given with --backend-config", names, i.at, reinitialise)
	default:
		taken := slices.DeleteFunc(slices.Sorted(maps.Keys(result)), func(name string) bool { return result[name].From != backendargs.FromInit })
		if len(taken) > 0 {
			warnings = append(warnings, at.Errorf("the block has changed since init, and %s still supplies %s; run init again", i.at, strings.Join(taken, ", ")))
		}
	}
	return result, warnings, nil
}

// compare checks the arguments that decide the lock against the record. Only --backend-config may differ from it, and
// otherState reports whether it names another state.
func (i *initialised) compare(result backendargs.Settings, at eval.Place, blockUnchanged, clientRuns bool) (warnings []error, otherState bool, err error) {
	for _, a := range backendargs.Deciding {
		if err := cmp.Or(result.Find(a.Names...).Err, i.settings.Find(a.Names...).Err); err != nil {
			return nil, false, err
		}
		if result.Text(a) == i.settings.Text(a) {
			continue
		}
		source, ok := result.Origin(a.Names...)
		if !ok {
			source = backendargs.Setting{From: backendargs.FromBlock, At: at}
		}
		difference := fmt.Sprintf("%s is %s here, but %s in the initialised backend (%s)", a.Names[0], show(result, a), show(i.settings, a), i.at)
		switch {
		case source.From == backendargs.FromFlag && clientRuns && a.Decides == backendargs.WhichState:
			return nil, false, source.At.Because(ErrStale, "%s, which the command would use; drop the flag, or with the same option %s", difference, reinitialise)
		case source.From == backendargs.FromFlag:
			warnings = append(warnings, source.At.Errorf("%s", difference))
			otherState = otherState || a.Decides == backendargs.WhichState
		case blockUnchanged:
			return nil, false, source.At.Because(ErrStale, "%s, which init took from -backend-config; pass the same with --backend-config, or %s", difference, reinitialise)
		default:
			return nil, false, source.At.Because(ErrStale, "%s; %s, or pass the value you mean with --backend-config", difference, reinitialise)
		}
	}
	return warnings, otherState, nil
}

// AsInitialised fills in merged, which is the block with its options, from what init has recorded.
// If that fails, hasOnlyMoved says whether a migration explains the difference.
func (s *Stack) AsInitialised(block, merged backendargs.Settings, at eval.Place) (_ backendargs.Settings, hasOnlyMoved bool, _ error) {
	data := dataDirectory(s.Dir.Env, s.Dir.Path)
	if filepath.IsAbs(s.Dir.Env.Get("TF_DATA_DIR")) {
		data = filepath.Join(s.Dir.Path, eval.DefaultDataDir) // It would be one record for every directory.
	}
	record, err := readInitialised(data)
	if err != nil {
		return nil, false, err
	}
	merged, _, err = record.reconcile(block, merged, at, false)
	return merged, errors.Is(err, ErrStale) && record.hasOnlyMoved(block), err
}

// hasOnlyMoved reports whether the block has done no more since init than gain use_lockfile or lose
// its table. A migration does that to every directory, and the state stays the same.
func (i *initialised) hasOnlyMoved(block backendargs.Settings) bool {
	return i.kind == "s3" && !slices.ContainsFunc(backendargs.Deciding, func(a backendargs.Argument) bool {
		now, name := block.Text(a), a.Names[0]
		if name == "use_lockfile" {
			return now != "true"
		}
		return now != i.settings.Text(a) && (name != "dynamodb_table" || now != "")
	})
}

// withOldEndpoints adds the only endpoint variables that Terraform 1.5 and earlier read.
func withOldEndpoints(e eval.Env, endpoints backend.Endpoints) backend.Endpoints {
	endpoints.S3 = cmp.Or(endpoints.S3, e.Get("AWS_S3_ENDPOINT"))
	endpoints.DynamoDB = cmp.Or(endpoints.DynamoDB, e.Get("AWS_DYNAMODB_ENDPOINT"))
	return endpoints
}

// isFromOldTerraform reports whether Terraform 1.5 or earlier ran init.
func (i *initialised) isFromOldTerraform() bool {
	return i != nil && i.knows("endpoint") && !i.knows("endpoints")
}

// followOldTerraform gives c the endpoints of such a client. It fails where a newer variable
// would send us to another store, while the client goes to AWS.
func (i *initialised) followOldTerraform(c *backend.Config, env eval.Env) error {
	c.Endpoints = withOldEndpoints(env, c.Endpoints)
	check := func(endpoint, service string) error {
		for _, variable := range []string{"AWS_ENDPOINT_URL_" + service, "AWS_ENDPOINT_URL"} {
			if endpoint == "" && env.Get(variable) != "" {
				return i.at.Errorf("this was initialised by Terraform 1.5 or earlier, which ignores %s and goes to AWS; "+
					"unset that variable, or set AWS_%s_ENDPOINT too", variable, service)
			}
		}
		return nil
	}
	if err := check(c.Endpoints.S3, "S3"); err != nil || c.DynamoDBTable == "" {
		return err
	}
	return check(c.Endpoints.DynamoDB, "DYNAMODB")
}

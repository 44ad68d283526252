package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/uuid"
)

// formatVersion is the version of the states that every client since Terraform 0.12 writes.
const formatVersion = 4

// Empty returns a state with no resources and a new lineage.
func Empty() []byte {
	return fmt.Appendf(nil, `{"version":%d,"serial":0,"lineage":%q,"outputs":{},"resources":[]}`, formatVersion, uuid.NewString())
}

// outline has the parts of a state that a client decodes without a provider.
type outline struct {
	Version          int
	TerraformVersion string `json:"terraform_version"`
	Outputs          map[string]struct{ Value, Type view }
	Resources        []struct {
		Mode, Type, Name, Provider string
		Instances                  []struct {
			SchemaVersion uint64 `json:"schema_version"`
			Private       []byte
			Dependencies  []string
		}
	}
}

var clientVersion = regexp.MustCompile(`^(v?\d.*)?$`)

// checkReadable finds the faults of form that make a client refuse a whole state. Its errors
// quote no value from data.
func checkReadable(data []byte) error {
	var state outline
	err := json.Unmarshal(data, &state)
	switch wrong, isType := errors.AsType[*json.UnmarshalTypeError](err); {
	case isType:
		return fmt.Errorf("its %s has the wrong type", strings.ToLower(wrong.Field))
	case err != nil:
		return errors.New("an instance's private data is not base64")
	case state.Version != formatVersion:
		return fmt.Errorf(`it lacks "version": %d`, formatVersion)
	case !clientVersion.MatchString(state.TerraformVersion):
		return errors.New("its terraform_version is not a version")
	}
	for name, output := range state.Outputs {
		if output.Value == nil || output.Type == nil {
			return fmt.Errorf("its output %q lacks a value or a type", name)
		}
	}
	for _, r := range state.Resources {
		if r.Mode != "managed" && r.Mode != "data" {
			return fmt.Errorf(`its resource %q needs the mode "managed" or "data"`, r.Type+"."+r.Name)
		}
	}
	return nil
}

package tfargs

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/msgpack"
	"google.golang.org/protobuf/encoding/protowire"
)

// Plan is the backend and workspace that a saved plan was made for. Applying
// it uses this backend, whatever the directory's is.
type Plan struct {
	Backend   string
	Workspace string
	// Saved is when the client wrote the file, in whole seconds. Copying the file does not change it.
	Saved time.Time
	// Arguments has every argument of an s3 backend that the client knows, null if it was not set.
	Arguments map[string]cty.Value
}

const (
	maxPlanSize = 1 << 30

	// Field numbers in the plan's protocol buffer, and in its backend message.
	planBackend      = 13
	backendType      = 1
	backendConfig    = 2
	backendWorkspace = 3
	configMsgpack    = 1
)

var errPlanFormat = errors.New("it is encrypted, damaged or of an unknown format")

// Path returns where a file is that the client calls by this name.
func (inv Invocation) Path(name string) string {
	if filepath.IsAbs(name) || inv.Chdir == "" {
		return name
	}
	return inv.Chdir + string(filepath.Separator) + name // Join would resolve ".." without regard to links.
}

// ReadPlan reads PlanFile. It fails on a plan that OpenTofu has encrypted.
func (inv Invocation) ReadPlan() (Plan, error) {
	path := inv.Path(inv.PlanFile)
	plan, err := readPlan(path)
	if err != nil {
		return Plan{}, fmt.Errorf("read the saved plan %q: %w", path, err)
	}
	return plan, nil
}

func readPlan(path string) (Plan, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Plan{}, errors.Unwrap(err)
	}
	if !info.Mode().IsRegular() {
		return Plan{}, errors.New("it is not a regular file")
	}
	archive, err := zip.OpenReader(path)
	if errors.Is(err, zip.ErrFormat) {
		return Plan{}, errPlanFormat
	} else if err != nil {
		return Plan{}, err
	}
	defer archive.Close()
	entry, err := archive.Open("tfplan")
	if err != nil {
		return Plan{}, errPlanFormat
	}
	defer entry.Close()
	if info, err = entry.Stat(); err != nil || info.Size() > maxPlanSize {
		return Plan{}, errors.New("it is over 1 GiB")
	}
	message, err := io.ReadAll(entry)
	if err != nil {
		return Plan{}, err
	}
	return decodePlan(message, info.ModTime())
}

func decodePlan(message []byte, saved time.Time) (Plan, error) {
	backend := field(message, planBackend)
	plan := Plan{Backend: string(field(backend, backendType)), Workspace: string(field(backend, backendWorkspace)), Saved: saved}
	if plan.Backend == "" || plan.Workspace == "" {
		return Plan{}, errPlanFormat
	}
	if plan.Backend != "s3" {
		return plan, nil
	}
	// The decoder's errors are dropped, since the configuration may hold secrets.
	encoded := field(field(backend, backendConfig), configMsgpack)
	shape, err := msgpack.ImpliedType(encoded)
	if err != nil || !shape.IsObjectType() {
		return Plan{}, errPlanFormat
	}
	config, err := msgpack.Unmarshal(encoded, shape)
	if err != nil || !config.IsWhollyKnown() {
		return Plan{}, errPlanFormat
	}
	plan.Arguments = config.AsValueMap()
	return plan, nil
}

// field returns a length-delimited field of a protocol buffer, or nil if it is
// absent or the message is malformed.
func field(message []byte, number protowire.Number) []byte {
	for {
		found, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if found == number && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tagSize:])
			return value
		}
		message = message[size:]
	}
}

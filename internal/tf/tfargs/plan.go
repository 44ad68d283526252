package tfargs

import (
	"archive/zip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/msgpack"
)

// Plan is the backend and workspace that a saved plan was made for. Applying
// it uses this backend, whatever the directory's is.
type Plan struct {
	Backend   string
	Workspace string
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
	message, err := readPlanMessage(path)
	var plan Plan
	if err == nil {
		plan, err = decodePlan(message)
	}
	if err != nil {
		return Plan{}, fmt.Errorf("read the saved plan %q: %w", path, err)
	}
	return plan, nil
}

func readPlanMessage(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	archive, err := zip.OpenReader(path)
	if errors.Is(err, zip.ErrFormat) {
		return nil, errPlanFormat
	} else if err != nil {
		return nil, err
	}
	defer archive.Close()
	entry, err := archive.Open("tfplan")
	if err != nil {
		return nil, errPlanFormat
	}
	defer entry.Close()
	if info, err := entry.Stat(); err != nil || info.Size() > maxPlanSize {
		return nil, errors.New("it is over 1 GiB")
	}
	return io.ReadAll(entry)
}

func decodePlan(message []byte) (Plan, error) {
	backend := field(message, planBackend)
	plan := Plan{Backend: string(field(backend, backendType)), Workspace: string(field(backend, backendWorkspace))}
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
func field(message []byte, number uint64) []byte {
	const varint, fixed64, delimited, fixed32 = 0, 1, 2, 5
	for {
		tag, n := binary.Uvarint(message)
		if n <= 0 {
			return nil
		}
		message = message[n:]
		var size uint64
		switch tag & 7 {
		case varint:
			_, n = binary.Uvarint(message)
		case delimited:
			size, n = binary.Uvarint(message)
		case fixed64:
			n = 8
		case fixed32:
			n = 4
		default:
			return nil
		}
		if n <= 0 || n > len(message) || size > uint64(len(message)-n) {
			return nil
		}
		if tag == number<<3|delimited {
			return message[n:][:size]
		}
		message = message[n:][size:]
	}
}

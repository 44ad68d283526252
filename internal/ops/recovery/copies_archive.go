package recovery

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statelock/statelock/internal/state"
)

// A copy is one ZIP archive, so that it is stored whole or not at all, and opens without lockctl.
// docs/reference/formats.md describes it.
const (
	format       = 1
	manifestName = "run.json"
	erroredName  = "errored.tfstate"
	// baseName is absent if the base is not known, and empty if there was no state.
	baseName = "base.tfstate"
)

// A Run is what a failed run left behind.
type Run struct {
	// Who ran it, and the URL of its CI job. Either may be empty.
	Who, Info string
	// Errored is the content of its errored.tfstate.
	Errored []byte
	Base    Base
}

type manifest struct {
	Format    int
	Who, Info string
}

func (r Run) pack(at time.Time) ([]byte, error) {
	about, err := json.Marshal(manifest{format, r.Who, r.Info})
	if err != nil {
		return nil, err
	}
	type member struct {
		name    string
		content []byte
	}
	members := []member{{manifestName, about}, {erroredName, r.Errored}}
	if r.Base.known {
		members = append(members, member{baseName, r.Base.data})
	}
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, m := range members {
		header := &zip.FileHeader{Name: m.name, Method: zip.Deflate, Modified: at.UTC()}
		header.SetMode(0o600)
		w, err := archive.CreateHeader(header)
		if err == nil {
			_, err = w.Write(m.content)
		}
		if err != nil {
			return nil, fmt.Errorf("packing %s: %w", m.name, err)
		}
	}
	err = archive.Close()
	return out.Bytes(), err
}

func unpack(content []byte) (Run, error) {
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return Run{}, fmt.Errorf("it is damaged: %w", err)
	}
	members := map[string][]byte{}
	for _, file := range archive.File {
		if _, seen := members[file.Name]; !seen && slices.Contains([]string{manifestName, erroredName, baseName}, file.Name) {
			if members[file.Name], err = extract(file); err != nil {
				return Run{}, fmt.Errorf("its %s is damaged: %w", file.Name, err)
			}
		}
	}
	var about manifest
	switch err := json.Unmarshal(members[manifestName], &about); {
	case err == nil && about.Format > format:
		return Run{}, fmt.Errorf("it has format %d, which needs a newer lockctl", about.Format)
	case err != nil || len(members[erroredName]) == 0:
		return Run{}, fmt.Errorf("it lacks %s or %s", manifestName, erroredName)
	}
	run := Run{Who: about.Who, Info: about.Info, Errored: members[erroredName]}
	if base, known := members[baseName]; known {
		run.Base = knownBase(base)
	}
	return run, nil
}

func extract(file *zip.File) ([]byte, error) {
	// The reader fails if there is more than the declared size.
	if file.UncompressedSize64 > state.MaxSize {
		return nil, errors.New("it is over the limit of 1 GiB")
	}
	r, err := file.Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	content := bytes.NewBuffer(make([]byte, 0, file.UncompressedSize64+bytes.MinRead))
	_, err = content.ReadFrom(r)
	return content.Bytes(), err
}

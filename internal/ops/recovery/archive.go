package recovery

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"time"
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

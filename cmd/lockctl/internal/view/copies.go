package view

import (
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/ops/recovery"
)

// A Copy is the JSON form of a failed run's state that waits in the bucket to be recovered.
type Copy struct {
	Key  string    `json:"key"`
	Time time.Time `json:"time"`
}

// Copies returns the copies in their JSON form.
func Copies(waiting []recovery.Copy) (copies []Copy) {
	for _, c := range waiting {
		copies = append(copies, Copy{c.Key, c.Time})
	}
	return copies
}

// DescribeCopies words at least one copy, oldest first, as what a state lacks.
func DescribeCopies(copies []Copy) string {
	return "the work of " + console.Count(len(copies), "failed run") + ", kept since " + Time(copies[0].Time)
}

//go:build long

package soak_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/lock"
)

// workerVariable holds a job, and turns the test binary into a worker.
const workerVariable = "STATELOCK_TEST_SOAK_WORKER"

const (
	key   = "soak/terraform.tfstate"
	lease = 3 * time.Second
)

// A job is what a worker needs besides its environment.
type job struct {
	Name, Bucket, Table string
	UseLockfile         bool
	// Think is the longest pause between two turns.
	Think time.Duration
}

func (j job) open(ctx context.Context) (*backend.Backend, error) {
	return backend.Open(ctx, backend.Config{Bucket: j.Bucket, Key: key, DynamoDBTable: j.Table, UseLockfile: j.UseLockfile})
}

// counter is a state that Terraform can plan on. Its serial is the counter, and its
// one output names the writer of each step, so no two writers' bytes are the same.
type counter struct {
	Version int    `json:"version"`
	Serial  int    `json:"serial"`
	Lineage string `json:"lineage"`
	Outputs struct {
		Writers struct {
			Value string `json:"value"`
			Type  string `json:"type"`
		} `json:"writers"`
	} `json:"outputs"`
}

func parseCounter(data []byte) (c counter, err error) {
	if data == nil {
		c.Version, c.Lineage, c.Outputs.Writers.Type = 4, "soak", "string"
		return c, nil
	}
	return c, json.Unmarshal(data, &c)
}

// work adds to the counter until it is killed, and reports on standard output.
func work(encodedJob string) error {
	var j job
	if err := json.Unmarshal([]byte(encodedJob), &j); err != nil {
		return err
	}
	ctx := context.Background()
	b, err := j.open(ctx)
	if err != nil {
		return err
	}
	for {
		time.Sleep(rand.N(j.Think))
		s, err := b.Lock(ctx, "default", lock.Request{Who: j.Name, Lease: lease, Wait: time.Minute})
		if err == nil {
			fmt.Println("holding")
			if _, ok := s.Replaced(); ok {
				fmt.Println("took-over")
			}
			err = errors.Join(add(ctx, s, j.Name), s.Unlock(ctx))
		}
		if err != nil {
			fmt.Println(kindOf(err))
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

func add(ctx context.Context, s *backend.State, name string) error {
	data, err := s.Read(ctx)
	if err != nil {
		return err
	}
	c, err := parseCounter(data)
	if err != nil {
		return err
	}
	c.Serial++
	c.Outputs.Writers.Value += " " + name
	if data, err = json.Marshal(c); err != nil {
		return err
	}
	if err := s.Write(ctx, data); err != nil {
		return err
	}
	fmt.Println("acknowledged", c.Serial)
	return nil
}

func kindOf(err error) string {
	switch {
	case errors.Is(err, backend.ErrConflict):
		return "conflict"
	case errors.Is(err, backend.ErrDigestMismatch):
		return "digest-mismatch"
	case errors.Is(err, lock.ErrLost):
		return "lost"
	case errors.Is(err, lock.ErrUnknownOutcome):
		return "unknown-outcome"
	}
	return "other-failure"
}

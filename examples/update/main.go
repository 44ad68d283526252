// Update sets one output in a state, under a lock that heals if this process dies.
//
//	go run ./examples/update -bucket BUCKET -key KEY [-table TABLE] NAME VALUE
//
// Credentials, region and endpoints come from the usual AWS variables and files.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/lock"
)

func main() {
	cfg := backend.Config{UseLockfile: true}
	flag.StringVar(&cfg.Bucket, "bucket", "", "the state's bucket")
	flag.StringVar(&cfg.Key, "key", "", "the state's key")
	flag.StringVar(&cfg.DynamoDBTable, "table", "", "a DynamoDB table to lock in as well")
	wait := flag.Duration("wait", time.Minute, "how long to wait for the lock")
	flag.Parse()
	if flag.NArg() != 2 {
		log.Fatal("usage: update -bucket BUCKET -key KEY [-table TABLE] NAME VALUE")
	}
	if err := run(cfg, *wait, flag.Arg(0), flag.Arg(1)); err != nil {
		log.Fatal(err)
	}
}

func run(cfg backend.Config, wait time.Duration, name, value string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	b, err := backend.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer b.Close()

	s, err := b.Lock(ctx, backend.DefaultWorkspace, lock.Request{Operation: "set output", Wait: wait, Lease: time.Minute})
	if err != nil {
		return err
	}
	// Unlock works after an interrupt too, and reports a lock that was lost.
	defer func() { err = errors.Join(err, s.Unlock(ctx)) }()
	if dead, ok := s.Replaced(); ok {
		log.Printf("took over from %q, whose work may be half done", dead.Who)
	}

	return s.Update(ctx, func(data []byte) ([]byte, error) { return setOutput(data, name, value) })
}

// setOutput leaves the fields that it does not know as they are.
func setOutput(data []byte, name, value string) ([]byte, error) {
	if data == nil {
		data = backend.EmptyState()
	}
	var (
		fields map[string]json.RawMessage
		known  struct{ Outputs map[string]json.RawMessage }
	)
	if json.Unmarshal(data, &fields) != nil || json.Unmarshal(data, &known) != nil || known.Outputs == nil {
		return nil, errors.New("the state has no outputs")
	}
	var err error
	if known.Outputs[name], err = json.Marshal(map[string]string{"type": "string", "value": value}); err != nil {
		return nil, err
	}
	if fields["outputs"], err = json.Marshal(known.Outputs); err != nil {
		return nil, err
	}
	return json.MarshalIndent(fields, "", "  ")
}

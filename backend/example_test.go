package backend_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/lock"
)

// Change a state under a lock that heals if this process dies.
func Example() {
	ctx := context.Background()
	b, err := backend.Open(ctx, backend.Config{Bucket: "acme-state", Key: "app.tfstate"})
	if err != nil {
		log.Print(err)
		return
	}
	defer b.Close()

	s, err := b.Lock(ctx, backend.DefaultWorkspace, lock.Request{Operation: "rename", Wait: time.Minute, Lease: time.Minute})
	if err != nil {
		log.Print(err)
		return
	}
	err = s.Update(ctx, func(state []byte) ([]byte, error) {
		return bytes.ReplaceAll(state, []byte(`"module.old"`), []byte(`"module.new"`)), nil
	})
	if err := errors.Join(err, s.Unlock(ctx)); err != nil {
		log.Print(err)
	}
}

// Open sends nothing to the store, so this runs without one.
func ExampleOpen_minIO() {
	b, err := backend.Open(context.Background(), backend.Config{
		Bucket: "acme-state", Key: "app.tfstate",
		Endpoints: backend.Endpoints{S3: "http://127.0.0.1:9000"},
		AccessKey: "minioadmin", SecretKey: "minioadmin",
	})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	fmt.Println(b.StateKey("staging"))
	// Output: env:/staging/app.tfstate <nil>
}

// Open a bucket once, for any state in it.
func ExampleOpenBucket() {
	bucket, err := backend.OpenBucket(context.Background(), backend.Config{
		Bucket: "acme-state", Endpoints: backend.Endpoints{S3: "http://127.0.0.1:9000"}, AccessKey: "minioadmin", SecretKey: "minioadmin",
	})
	if err != nil {
		log.Fatal(err)
	}
	defer bucket.Close()
	_, err = bucket.StateKey("staging")
	fmt.Println(err)
	if b, err := bucket.WithKey("db.tfstate"); err == nil {
		fmt.Println(b.StateKey("staging"))
	}
	// Output:
	// invalid argument: this Backend is a whole bucket's; choose a state with WithKey
	// env:/staging/db.tfstate <nil>
}

// Start from the program's own SDK configuration, assume a role, and take both kinds of lock.
func ExampleOpen_awsConfig() {
	ctx := context.Background()
	awsCfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		log.Fatal(err)
	}
	b, err := backend.Open(ctx, backend.Config{
		Bucket: "acme-state", Key: "app.tfstate", UseLockfile: true, DynamoDBTable: "terraform-locks",
		AWS:        &awsCfg,
		AssumeRole: &backend.AssumeRole{RoleARN: "arn:aws:iam::111122223333:role/state"},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
}

// Say who is in the way.
func ExampleBackend_Lock() {
	ctx := context.Background()
	b, err := backend.Open(ctx, backend.Config{Bucket: "acme-state", Key: "app.tfstate"})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()

	s, err := b.Lock(ctx, "staging", lock.Request{})
	if held, ok := errors.AsType[*lock.HeldError](err); ok {
		for _, r := range held.Entry.Holders() {
			fmt.Printf("%q has held the lock in %s since %v\n", r.Info.Who, r.Store, r.Info.Created)
		}
		return
	}
	if err == nil {
		err = s.Unlock(ctx)
	}
	if err != nil {
		log.Print(err)
	}
}

// Clear the locks of holders that died.
func ExampleBackend_Locker() {
	ctx := context.Background()
	b, err := backend.Open(ctx, backend.Config{Bucket: "acme-state", Key: "app.tfstate"})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()

	for entry, err := range b.Locker().List(ctx, "teams/") {
		if err == nil && entry.Status() == lock.StatusExpired {
			err = b.Locker().ForceUnlock(ctx, entry)
		}
		if err != nil {
			log.Print(err)
		}
	}
}

// Delete a workspace, unless it still has resources.
func ExampleState_Delete() {
	ctx := context.Background()
	b, err := backend.Open(ctx, backend.Config{Bucket: "acme-state", Key: "app.tfstate"})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()

	s, err := b.Lock(ctx, "preview-42", lock.Request{Operation: "delete"})
	if err != nil {
		log.Print(err)
		return
	}
	var state struct{ Resources []json.RawMessage }
	data, err := s.Read(ctx)
	// An encrypted state shows no list of resources, not even an empty one.
	if err == nil && json.Unmarshal(data, &state) == nil && state.Resources != nil && len(state.Resources) == 0 {
		err = s.Delete(ctx)
	}
	if err := errors.Join(err, s.Unlock(ctx)); err != nil {
		log.Print(err)
	}
}

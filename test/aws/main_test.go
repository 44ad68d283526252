// Package aws_test takes the path that nearly all users take: no endpoint is set, so the store is
// trusted, the bucket is in the host name, deletes have conditions, and times have whole seconds.
//
// With -bucket and -table, as from "make test-aws", it runs in the user's own account. Without
// them it runs itself with those flags against moto behind AWS's names.
package aws_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

var (
	bucket = flag.String("bucket", "", "a versioned bucket in your own AWS account")
	table  = flag.String("table", "", "a lock table in the same region")

	// account is nil without the flags.
	account *testbed.Servers
)

func TestMain(m *testing.M) {
	flag.Parse()
	if err := openAccount(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	os.Exit(testbed.Main(m))
}

func openAccount() (err error) {
	named := false
	flag.Visit(func(f *flag.Flag) { named = named || f.Name == "bucket" || f.Name == "table" })
	if !named {
		return nil
	}
	if *bucket == "" || *table == "" {
		return fmt.Errorf("name both a bucket and a table; got -bucket %q -table %q", *bucket, *table)
	}
	account, err = testbed.OwnAccount(context.Background())
	return err
}

func TestTheAWSPath(t *testing.T) {
	if account == nil {
		runOnMoto(t)
		return
	}
	scratch := newScratch(t)
	// Moto answers one request at a time, so the suite's short leases cannot be renewed beside the other tests.
	t.Run("conformance", func(t *testing.T) { conforms(t, scratch) })
	for name, test := range map[string]func(*testing.T, prefix){
		"doctor":    passesDoctor,
		"interop":   worksBesideClients,
		"wrap":      fencesADeposedRun,
		"history":   showsHistoryAndRestores,
		"migration": migrates,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, scratch)
		})
	}
}

// self returns this test program, with these arguments.
func self(t *testing.T, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{"-test.run=^TestTheAWSPath$", "-test.parallel=8"}, args...)...)
	cmd.Env = env
	return cmd
}

// runOnMoto does what make test-aws does, in a bucket and a table that are in use.
func runOnMoto(t *testing.T) {
	names := testbed.BehindAWSNames(t, testbed.SharedMoto(t))
	servers := names.Servers
	b := clients.SandboxOn(t, clients.Backend{Servers: servers, Bucket: servers.Bucket(t, testbed.Versioned), Table: servers.Table(t), Mode: clients.Dual})
	testbed.Must(t, b.PutObject("app.tfstate", "someone's state"))
	testbed.Must(t, b.PutItem(b.Bucket+"/app.tfstate-md5", "Digest", "someone's digest"))
	b.RunCommand(0, "lock", "app.tfstate")
	before := contents(t.Context(), &b, "")

	output, err := self(t, servers.Env(), "-test.v", "-bucket", b.Bucket, "-table", b.Table).CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Fatal(err)
	}
	if after := contents(t.Context(), &b, ""); !slices.Equal(before, after) {
		t.Errorf("there was %q, and now there is %q", before, after)
	}
	testbed.WantText(t, strings.Join(names.Hosts(), " "), b.Bucket+".s3.us-east-1.amazonaws.com", "dynamodb.us-east-1.amazonaws.com", "sts.")
}

func TestARunInAnAccountNeedsBothNamesAndNoEndpoint(t *testing.T) {
	for message, args := range map[string][]string{
		`-table ""`:               {"-bucket", "tfstate"},
		`-bucket "" -table ""`:    {"-bucket", "", "-table", ""},
		"AWS_ENDPOINT_URL is set": {"-bucket", "tfstate", "-table", "locks"},
	} {
		testbed.WantText(t, clients.WantExit(t, 2, clients.Run(t, self(t, testbed.Env(), args...))).Stderr, message)
	}
}

func TestMotoListsLocksAndReleasesOfOneSecondInOrder(t *testing.T) {
	b := clients.NewAWSSandbox(t, clients.Lockfile, testbed.Versioned)
	for range 3 {
		id := strings.TrimSpace(b.RunCommand(0, "lock", "app.tfstate").Stdout)
		b.RunCommand(0, "unlock", "app.tfstate", "--id", id)
	}
	var holds []struct{ Outcome string }
	testbed.Must(t, json.Unmarshal([]byte(b.RunCommand(0, "history", "app.tfstate", "--json").Stdout), &holds))
	testbed.Equal(t, "the outcomes", fmt.Sprint(holds), "[{released} {released} {released}]")
}

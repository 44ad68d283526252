package ddbstore

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/lock"
)

// A wireItem is an item in DynamoDB's JSON.
type wireItem map[string]struct {
	S, N *string
	BOOL *bool
}

func (w wireItem) item() item {
	it := item{}
	for name, value := range w {
		switch {
		case value.S != nil:
			it[name] = str(*value.S)
		case value.N != nil:
			it[name] = &types.AttributeValueMemberN{Value: *value.N}
		case value.BOOL != nil:
			it[name] = &types.AttributeValueMemberBOOL{Value: *value.BOOL}
		}
	}
	return it
}

func sample(t *testing.T, name string) (w wireItem) {
	t.Helper()
	body, err := os.ReadFile("testdata/" + name + ".json")
	testbed.Must(t, err)
	testbed.Must(t, json.Unmarshal(body, &w))
	return w
}

const (
	sampleDigest = "eb36a0f3d9dc3a0ab246f94151d352fd"
	sampleTicket = "7c1e4f0a-52d8-4b39-a6e7-90b3d2c8f415"
)

// format1 is what the locks in testdata/format1 mean. They are in users' tables:
// never change one, and give a new format a new folder.
func format1() map[string]record.Record {
	plain := record.Record{
		Info: lock.Info{
			ID: "5f0c7a52-3a0e-4d0b-9c55-0d6f6f1b7e11", Operation: "deploy", Info: "https://ci.test/run?a=1&b=<2> é",
			Who: "ci@runner", Version: "statelock", Path: "states/team/app.tfstate",
			Created: time.Date(2026, 1, 2, 3, 4, 5, 123456789, time.UTC),
		},
		Nonce: "0b9d1c3e-7f44-4a6b-8a21-6c2f5e9d4b70", Serial: 1, Written: time.Date(2026, 1, 2, 3, 4, 5, 5e8, time.UTC),
	}
	leased := plain
	leased.Lease = time.Minute
	renewed := leased
	renewed.Serial, renewed.Written = 3, leased.Written.Add(40*time.Second)
	seal := plain
	seal.Seal, seal.Serial, seal.Info.Operation = true, 2, protocol.SealOperation
	seal.Info.Info = "This state has moved to S3 lockfiles. Remove dynamodb_table from the backend " +
		"configuration and set use_lockfile = true. Do not force-unlock this lock."
	return map[string]record.Record{"format1/plain": plain, "format1/leased": leased, "format1/renewed": renewed, "format1/seal": seal}
}

func TestStoredLocksAndSealsDecode(t *testing.T) {
	apply := func(id, version, path string, second, nanosecond int) record.Record {
		return record.Record{Info: lock.Info{
			ID: id, Operation: "OperationTypeApply", Who: "alice@build-1", Version: version, Path: path,
			Created: time.Date(2026, 12, 25, 9, 1, second, nanosecond, time.UTC),
		}}
	}
	samples := format1()
	samples["clients/terraform-1.5-lock-item"] = apply("b684e51f-7150-326b-b3f2-ca207951788b", "1.5.7",
		"tfstate/tf157-ddb/terraform.tfstate", 44, 880481802)
	samples["clients/terraform-1.15-lock-item"] = apply("3566ff89-705a-aced-2c93-7cc4ed610b78", "1.15.5",
		"tfstate/tf-both/terraform.tfstate", 36, 865591520)
	samples["clients/opentofu-1.11-workspace-lock-item"] = apply("9c1ce1c4-05e4-b98e-2514-0c3aa8c6f71f", "1.11.5",
		"tfstate/env:/staging/tofu-env/terraform.tfstate", 46, 360479726)
	for name, want := range samples {
		if got := itemOf(sample(t, name).item()); got.Lock == nil || got.Lock.Record != want || got.Path != want.Info.Path {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
		}
	}
}

func TestStoredDigestsDecode(t *testing.T) {
	for name, path := range map[string]string{
		"format1/digest": "states/team/app.tfstate", "clients/terraform-1.15-digest-item": "tfstate/tf-both/terraform.tfstate",
	} {
		if got, want := itemOf(sample(t, name).item()), (Item{Path: path, Digest: sampleDigest}); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestTheLockOfAStateNamedLikeADigestIsALock(t *testing.T) {
	got := itemOf(item{KeyAttribute: str("states/app-md5"), infoAttribute: str(`{"ID":"id"}`)})
	if got.Path != "states/app-md5" || got.Lock.Info.ID != "id" {
		t.Errorf("got %+v", got)
	}
}

// answeredBy returns a table whose requests all go to answer.
func answeredBy(t *testing.T, answer func(*http.Request) string) *Table {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/x-amz-json-1.0")
		_, _ = io.WriteString(w, answer(r))
	}))
	t.Cleanup(server.Close)
	table, err := New(dynamodb.New(dynamodb.Options{
		Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", ""),
	}), "locks", retry.Policy{})
	testbed.Must(t, err)
	return table
}

func TestAStoredTicketIsNeitherADigestNorALock(t *testing.T) {
	ticket, err := os.ReadFile("testdata/format1/ticket.json")
	testbed.Must(t, err)
	table := answeredBy(t, func(*http.Request) string {
		return `{"Item":` + string(ticket) + `,"Items":[` + string(ticket) + `],"ScannedCount":1}`
	})
	if digest, err := table.Digests("states").Get(t.Context(), "team/app.tfstate"); digest != "" || err != nil {
		t.Errorf("Get returned %q, %v", digest, err)
	}
	scanned := 0
	for it, err := range table.Scan(t.Context(), "states/", func(n int) { scanned += n }) {
		t.Errorf("Scan yielded %+v, %v", it, err)
	}
	if scanned != 1 {
		t.Errorf("scanned %d items, want the one", scanned)
	}
}

func TestItemsAreStillWrittenAsStored(t *testing.T) {
	written := make(chan wireItem, 1)
	table := answeredBy(t, func(r *http.Request) string {
		var request struct{ Item wireItem }
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			t.Error(err)
		}
		written <- request.Item
		return "{}"
	})
	check := func(name string, err error) {
		testbed.Must(t, err)
		if got := <-written; !reflect.DeepEqual(got, sample(t, name)) {
			shown, _ := json.Marshal(got)
			t.Errorf("%s: wrote %s", name, shown)
		}
	}
	for name, r := range format1() {
		_, err := table.Locks("states").Put(t.Context(), "team/app.tfstate", r, "")
		check(name, err)
	}
	check("format1/ticket", table.Digests("states").Reserve(t.Context(), "team/app.tfstate", sampleTicket))
	check("format1/digest", table.Digests("states").Fill(t.Context(), "team/app.tfstate", sampleTicket, sampleDigest))
}

func TestATableIsANameOrAnARN(t *testing.T) {
	for name, want := range map[string]bool{
		strings.Repeat("t", 255): true, strings.Repeat("t", 256): false, "arn:aws:dynamodb:eu-west-1:1:table/" + strings.Repeat("t", 255): true,
		"tf_locks-1.0": true, "arn:aws:dynamodb:eu-west-1:123456789012:table/locks": true,
		"": false, "ab": false, "two words": false, "locks\n": false, "arn:aws:s3:::locks": false,
	} {
		if err := CheckName(name); (err == nil) != want {
			t.Errorf("CheckName(%q) = %v", name, err)
		}
	}
}

// Whatever an item has, it blocks, and what a condition needs is decoded as it is stored.
func FuzzDecodeItem(f *testing.F) {
	paths, err := filepath.Glob("testdata/*/*.json")
	testbed.Must(f, err)
	for _, path := range paths {
		body, err := os.ReadFile(path)
		testbed.Must(f, err)
		f.Add(body)
	}
	f.Add([]byte(`{"Info":{"N":"1"}}`))
	f.Add([]byte(`{"Info":{"S":"{\"ID\":\"x\"}"},"StatelockSerial":{"N":"-1"},"StatelockNonce":{"S":" a b"},"StatelockLeaseMillis":{"N":"1e9"}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		var w wireItem
		if json.Unmarshal(body, &w) != nil {
			return
		}
		it := w.item()
		it[KeyAttribute] = str("states/app")
		found := decode(it)
		if !found.Exists() || found.Unreadable == (found.Info.ID != "") ||
			found.Lease != 0 && (found.Lease < lock.MinLease || found.Lease > record.MaxLease || found.Seal) {
			t.Fatalf("impossible record %+v", found)
		}
		serial, _ := numberOf(it, serialAttribute)
		nonce, _ := stringOf(it, nonceAttribute)
		info, hasInfo := stringOf(it, infoAttribute)
		foreign := noInfo
		if hasInfo {
			foreign = byInfo + " " + info
		}
		if found.Nonce == "" && found.Revision != foreign || found.Nonce != "" && (found.Nonce != nonce || found.Serial != serial) {
			t.Fatalf("%+v does not describe its item", found)
		}
	})
}

package view

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/rivo/uniseg"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

const (
	id   = "3566ff89-705a-aced-2c93-7cc4ed610b78"
	link = "https://github.com/example-org/infrastructure/actions/runs/12345678901"
)

var now = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

func held(store lock.Store, change ...func(*lock.Record)) lock.Record {
	r := lock.Record{Store: store, Status: lock.StatusHeld, Info: lock.Info{
		ID: id, Who: "runner@build-1", Operation: "OperationTypeApply", Created: now.Add(-112 * time.Minute),
	}}
	for _, apply := range change {
		apply(&r)
	}
	return r
}

func entry(key string, records ...lock.Record) lock.Entry {
	return lock.Entry{Bucket: "tfstate", Key: key, Records: records}
}

var (
	leased     = func(r *lock.Record) { r.Lease, r.Written = time.Minute, now.Add(-5*time.Second) }
	linked     = func(r *lock.Record) { r.Info.Info = link }
	another    = func(r *lock.Record) { r.Info.ID, r.Info.Who = "other", "alice@laptop" }
	unreadable = lock.Record{Store: lock.StoreS3, Status: lock.StatusUnreadable, Raw: "{"}
	seal       = lock.Record{Store: lock.StoreDynamoDB, Status: lock.StatusSealed, Info: lock.Info{ID: "seal"}}
)

func listOf(entries []lock.Entry) List {
	list := List{Now: now}
	for _, e := range entries {
		list.Items = append(list.Items, Item{Entry: e})
	}
	return list
}

func listText(columns int, entries ...lock.Entry) string {
	return listOf(entries).Text(console.On(console.Streams{}), columns)
}

func TestAListHasOneLineForALockUnlessTheTerminalIsTooNarrow(t *testing.T) {
	entries := []lock.Entry{
		entry("app/terraform.tfstate", held(lock.StoreS3)),
		entry("env:/production/payments/network/terraform.tfstate", held(lock.StoreS3, leased, linked), held(lock.StoreDynamoDB)),
	}
	want := `KEY                                                 STATUS       AGE    WHO
app/terraform.tfstate                               held         1h52m  runner@build-1
  ` + id + `  OperationTypeApply  s3
env:/production/payments/network/terraform.tfstate  held (live)  1h52m  runner@build-1
  ` + id + `  OperationTypeApply  s3,dynamodb
  ` + link + "\n"
	if got := listText(100, entries...); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	for _, columns := range []int{0, 300} {
		if got := listText(columns, entries...); strings.Count(got, "\n") != 3 || !strings.HasSuffix(got, link+"  "+id+"\n") {
			t.Errorf("in %d columns:\n%s", columns, got)
		}
	}
	if got := listText(0, entries[0]); strings.Contains(got, "INFO") {
		t.Errorf("an empty column:\n%s", got)
	}
}

func TestAListFitsAnyTerminalAndCutsOnlyWhatNoLineHolds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		columns := narrowest + random.IntN(200)
		var fields []string
		field := func() string {
			letter := []string{"x", "x", "鍵", "\n"}[random.IntN(4)]
			longest := []int{10, 40, 300}[random.IntN(3)]
			fields = append(fields, fmt.Sprintf("<%d%s>", len(fields), strings.Repeat(letter, random.IntN(longest))))
			return fields[len(fields)-1]
		}
		entries := []lock.Entry{entry(field(), unreadable)}
		for range random.IntN(3) {
			entries = append(entries, entry(field(), held(lock.StoreS3, leased, func(r *lock.Record) {
				r.Info.ID, r.Info.Who, r.Info.Operation, r.Info.Info = field(), field(), field(), field()
			})))
		}
		got := listText(columns, entries...)
		for line := range strings.Lines(got) {
			if uniseg.StringWidth(line) > columns {
				t.Fatalf("wider than %d columns:\n%s", columns, got)
			}
		}
		for _, field := range fields {
			if console.Width(field) <= columns-len(gap) && !strings.Contains(got, text.Escape(field)) {
				t.Fatalf("%q fits in %d columns, and is not whole in:\n%s", field, columns, got)
			}
		}
	}
}

func TestDetailsExplainEachKindOfLock(t *testing.T) {
	presumed := func(r *lock.Record) { r.Status, r.Presumed = lock.StatusExpired, true }
	for want, records := range map[string][]lock.Record{
		"Status: free": nil,
		"Created: 2026-12-25 10:08:00 UTC (1h52m ago)":        {held(lock.StoreS3)},
		"Stores: s3 only: half of a dual lock":                {held(lock.StoreS3)},
		"Stores: s3,dynamodb ID: " + id:                       {held(lock.StoreS3), held(lock.StoreDynamoDB)},
		"Lease: none":                                         {held(lock.StoreS3)},
		"1m0s, last renewed 2026-12-25 11:59:55 UTC (5s ago)": {held(lock.StoreS3, leased)},
		"expired: by this machine's clock":                    {held(lock.StoreDynamoDB, leased, presumed)},
		"one of the clocks is wrong":                          {held(lock.StoreS3, func(r *lock.Record) { r.Info.Created = now.Add(time.Hour) })},
		"Store: dynamodb (held) ID: other Who: alice@laptop":  {held(lock.StoreS3), held(lock.StoreDynamoDB, another)},
		"Store: s3 (unreadable) Content: {":                   {unreadable, held(lock.StoreDynamoDB)},
		"use the table Stores: dynamodb ID: seal":             {seal},
	} {
		got := console.On(console.Streams{}).Table(Details(entry("k", records...), true, now))
		if !strings.Contains(strings.Join(strings.Fields(got), " "), want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestJSONKeepsItsNamesAndLeavesOutWhatIsUnknown(t *testing.T) {
	const start = `[{"bucket":"tfstate","key":"k",`
	const holder = `"id":"` + id + `","who":"runner@build-1","operation":"OperationTypeApply","info":"","version":"",`
	farFuture := func(r *lock.Record) { r.Info.Created = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC) }
	for want, entries := range map[string][]lock.Entry{
		`[]`: nil,
		start + `"status":"free","stores":[],"sealed":false}]`: {entry("k")},
		start + `"status":"held","stores":["s3"],"sealed":false,` + holder +
			`"created":"2026-12-25T10:08:00Z","age_seconds":6720,"lease_seconds":60,"renewed":"2026-12-25T11:59:55Z"}]`: {entry("k", held(lock.StoreS3, leased))},
		start + `"status":"held","stores":["s3"],"sealed":false,` + holder + `"age_seconds":0,"lease_seconds":0}]`: {entry("k", held(lock.StoreS3, farFuture))},
	} {
		if got, err := json.Marshal(listOf(entries).JSON()); err != nil || string(got) != want {
			t.Errorf("got %s, %v\nwant %s", got, err, want)
		}
	}
}

func TestJSONNamesAReadableHolderAndListsRecordsThatDiffer(t *testing.T) {
	for _, c := range []struct {
		records []lock.Record
		id      string
		holders int
	}{
		{[]lock.Record{held(lock.StoreS3), held(lock.StoreDynamoDB)}, id, 0},
		{[]lock.Record{held(lock.StoreS3), held(lock.StoreDynamoDB, another)}, id, 2},
		{[]lock.Record{unreadable, held(lock.StoreDynamoDB)}, id, 2},
		{[]lock.Record{held(lock.StoreS3), seal}, id, 2},
		{[]lock.Record{seal}, "seal", 0},
	} {
		if got := JSON(entry("k", c.records...), now); got.ID != c.id || len(got.Holders) != c.holders {
			t.Errorf("%v: got the ID %q and %d holders", c.records, got.ID, len(got.Holders))
		}
	}
}

func TestADurationHasItsTwoLargestUnits(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0s", 59 * time.Second: "59s", time.Minute: "1m00s", 185 * time.Minute: "3h05m", 50 * time.Hour: "2d02h",
	} {
		if got := Duration(d); got != want {
			t.Errorf("%v: got %s, want %s", d, got, want)
		}
	}
}

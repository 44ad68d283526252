package target

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/store/s3store"
)

// suggest searches a bucket with these sorted keys, and counts the pages that it reads.
func suggest(t *testing.T, key string, bucket []string) (keys []string, pages int) {
	t.Helper()
	near, err := nearKeys(key, "env:/", func(prefix string) (page []s3store.Summary, _ error) {
		pages++
		for i, _ := slices.BinarySearch(bucket, prefix); i < len(bucket) && strings.HasPrefix(bucket[i], prefix) && len(page) < fullPage; i++ {
			page = append(page, s3store.Summary{Key: bucket[i]})
		}
		return page, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, k := range near {
		keys = append(keys, k.Key)
	}
	return keys, pages
}

func TestTheUsualTyposLeadToTheKeyThatWasMeant(t *testing.T) {
	const network, prod = "network/terraform.tfstate", "env:/prod/db.tfstate"
	bucket := []string{"a", "app1.tfstate", "app2.tfstate", "app2.tfstate.tflock", prod, "network/", network}
	for typed, want := range map[string][]string{
		"nwtwork/terraform.tfstate":  {network},
		"NETWORK/terraform.tfstate":  {network},
		"network":                    {network},
		"network/terraform":          {network},
		network + "-md5":             {network},
		"bucket/" + network:          {network},
		"db.tfstate":                 {prod},
		"env%3A%2Fprod%2Fdb.tfstate": {prod},
		"app3.tfstate":               {"app2.tfstate", "app1.tfstate"},
		"storage/terraform.tfstate":  nil,
		"b":                          nil,
	} {
		if got, pages := suggest(t, typed, bucket); !slices.Equal(got, want) || pages != 1 {
			t.Errorf("%s: got %q in %d pages, want %q in 1", typed, got, pages, want)
		}
	}
}

func TestTheSearchOfAHugeBucketIsBounded(t *testing.T) {
	bucket := []string{"env:/prod/db.tfstate", "teams/payments/network/terraform.tfstate"}
	for i := range 20_000 {
		bucket = append(bucket, fmt.Sprintf("archive/%d", i), fmt.Sprintf("teams/other-%d/terraform.tfstate", i))
	}
	slices.Sort(bucket)
	for typed, want := range map[string][]string{
		"teams/payments/nwtwork/terraform.tfstate": {"teams/payments/network/terraform.tfstate"},
		"db.tfstate":              {"env:/prod/db.tfstate"},
		strings.Repeat("z", 1000): nil,
	} {
		if got, pages := suggest(t, typed, bucket); !slices.Equal(got, want) || pages > maxPages {
			t.Errorf("%.50s: got %q in %d pages, want %q", typed, got, pages, want)
		}
	}
}

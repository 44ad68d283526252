package s3store

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"
)

type listing struct {
	XMLName               xml.Name `xml:"ListBucketResult"`
	Prefix                string
	Contents              []struct{ Key string }
	NextContinuationToken string
}

func FuzzTheFilterKeepsEveryLockfileAndTheRestOfThePage(f *testing.F) {
	f.Add("a.tfstate\na.tfstate.tflock\nb.tfstate", "")
	f.Add("<Contents>\n</Contents>.tflock\ntflock/x\n.tflock", "</Contents>")
	f.Fuzz(func(t *testing.T, keys, text string) {
		page := listing{Prefix: text, NextContinuationToken: text}
		for key := range strings.SplitSeq(keys, "\n") {
			page.Contents = append(page.Contents, struct{ Key string }{key})
		}
		encoded, _ := xml.Marshal(page)
		kept, dropped := keepLockfiles(encoded)
		var want, got listing
		if xml.Unmarshal(encoded, &want) != nil || xml.Unmarshal(kept, &got) != nil {
			t.Fatalf("not XML: %s", kept)
		}
		want.Contents = slices.DeleteFunc(want.Contents, func(o struct{ Key string }) bool {
			return !strings.Contains(o.Key, "tflock") && !strings.Contains(o.Key, "errored")
		})
		if !slices.Equal(got.Contents, want.Contents) || dropped != len(page.Contents)-len(got.Contents) ||
			got.Prefix != want.Prefix || got.NextContinuationToken != want.NextContinuationToken {
			t.Errorf("dropped %d, and kept %s", dropped, kept)
		}
	})
}

func TestTheFilterLeavesWhatItDoesNotUnderstand(t *testing.T) {
	for _, page := range []string{
		"<R><Contents><Key><![CDATA[</Contents>.tflock]]></Key></Contents></R>",
		"<R><s3:Contents><Key>a</Key></s3:Contents></R>",
		"<R><Contents><Key>cut off",
	} {
		if kept, dropped := keepLockfiles([]byte(page)); string(kept) != page || dropped != 0 {
			t.Errorf("%s became %s", page, kept)
		}
	}
}

package main

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/tools"
)

func TestTheDemoNamesItsStoreAndEndsWithAFreeLock(t *testing.T) {
	for store, flag := range map[string]string{"gofakes3": "-embedded=true", "real MinIO at": "-embedded=false"} {
		t.Run(store, func(t *testing.T) {
			if store != "gofakes3" {
				testbed.OnlyLong(t)
				tools.Path(t, tools.MinIO)
			}
			output, err := exec.Command("go", "run", ".", flag).CombinedOutput()
			story := regexp.MustCompile(`(?s)` + store + `.*refused.*ci@build-1.*reads \{"version".*held.*ci@build-3.*removed.*free`)
			if err != nil || !story.Match(output) {
				t.Errorf("%v:\n%s", err, output)
			}
		})
	}
}

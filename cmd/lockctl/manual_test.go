package main

import (
	"os"
	"regexp"
	"testing"

	"github.com/spf13/pflag"

	"github.com/statelock/statelock/internal/testbed"
)

func TestTheReferenceHasEveryCommandAndFlag(t *testing.T) {
	var reference []byte
	for _, page := range []string{"cli.md", "wrap.md"} {
		text, err := os.ReadFile("../../docs/reference/" + page)
		testbed.Must(t, err)
		reference = append(reference, text...)
	}
	want := func(pattern, what string) {
		if !regexp.MustCompile(pattern + "[` =]").Match(reference) {
			t.Errorf("neither cli.md nor wrap.md has %s", what)
		}
	}
	for _, cmd := range everyCommand() {
		want("`"+cmd.Name(), cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			want("--"+flag.Name, cmd.CommandPath()+" --"+flag.Name)
			if flag.Shorthand != "" {
				want("`-"+flag.Shorthand, cmd.CommandPath()+" -"+flag.Shorthand)
			}
		})
	}
}

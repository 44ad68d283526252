package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/console/consoletest"
)

// everyCommand returns the real tree's commands, the root first.
func everyCommand() []*cobra.Command {
	all := []*cobra.Command{newRoot(&cli.Env{Console: consoletest.New(console.Streams{}).Console}, nil)}
	for i := 0; i < len(all); i++ {
		all = append(all, all[i].Commands()...)
	}
	return all
}

func TestNoFlagDropsOneOfTwoValues(t *testing.T) {
	for _, cmd := range everyCommand() {
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if _, repeatable := flag.Value.(pflag.SliceValue); repeatable || flag.NoOptDefVal != "" {
				return
			}
			for _, first := range []string{"5s", "5", "take"} {
				if flag.Value.Set(first) == nil {
					if err := flag.Value.Set(first); err != nil {
						t.Errorf("--%s refuses the same value twice: %v", flag.Name, err)
					}
					line := strings.TrimPrefix(cmd.CommandPath(), "lockctl") + " --" + flag.Name + "=" + first + " --" + flag.Name + "=7 --help"
					if code, screen := execute(t, line); code == 0 || !strings.Contains(screen.Stderr.String(), "--"+flag.Name+" is given twice") {
						t.Errorf("%s: exit %d after %q", line, code, &screen.Stderr)
					}
					return
				}
			}
			t.Errorf("%s --%s takes none of the sample values", cmd.CommandPath(), flag.Name)
		})
	}
}

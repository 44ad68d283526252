package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var errRepeated = errors.New("given twice with different values, and takes only one")

// RefuseRepeats makes it an error to give two values to a flag that keeps one, in cmd and
// its subcommands. The parser would drop the first, and with it a state or a lock that the
// user has named. A repeatable flag is a pflag.SliceValue.
func RefuseRepeats(cmd *cobra.Command) {
	guard := func(flag *pflag.Flag) {
		switch flag.Value.(type) {
		case pflag.SliceValue, *singleValue:
		default:
			if flag.NoOptDefVal == "" { // A switch such as --yes names nothing.
				flag.Value = &singleValue{Value: flag.Value}
			}
		}
	}
	cmd.Flags().VisitAll(guard)
	cmd.PersistentFlags().VisitAll(guard)
	for _, sub := range cmd.Commands() {
		RefuseRepeats(sub)
	}
}

// A singleValue is a flag's value that can be set to only one thing.
type singleValue struct {
	pflag.Value
	given *string
}

func (v *singleValue) Set(value string) error {
	if v.given != nil && *v.given != value {
		return errRepeated
	}
	if err := v.Value.Set(value); err != nil {
		return err
	}
	v.given = &value
	return nil
}

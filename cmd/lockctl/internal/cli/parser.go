package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// WithDoubleDashes lets a flag be written as Terraform's are, with one dash. It leaves
// alone the value of a flag, and everything after "--".
func WithDoubleDashes(cmd *cobra.Command, args []string) []string {
	args = slices.Clone(args)
	for i := 0; i < len(args) && args[i] != "--" && !cmd.DisableFlagParsing; i++ {
		word := args[i]
		if !strings.HasPrefix(word, "-") {
			if sub := slices.IndexFunc(cmd.Commands(), func(c *cobra.Command) bool { return c.Name() == word }); sub >= 0 {
				cmd = cmd.Commands()[sub]
			}
			continue
		}
		cmd.InitDefaultHelpFlag()
		cmd.InitDefaultVersionFlag()
		name, _, hasValue := strings.Cut(word[1:], "=")
		name, long := strings.CutPrefix(name, "-")
		flag := cmd.Flag(name)
		if !long && flag == nil {
			continue
		}
		if !long {
			args[i] = "-" + word
		}
		// Skip the flag's value. Like cobra, assume that a flag has one if it is unknown
		// here, as a subcommand's flag is when it stands before the subcommand.
		if !hasValue && (flag == nil || flag.NoOptDefVal == "") {
			i++
		}
	}
	return args
}

// explainFlagError rewords the parser's error. It names an unknown flag as it was typed, where the
// parser would take -force for the letters f, o, r, c and e, and says if lockctl has another way.
func explainFlagError(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && errors.Is(err, errRepeated) {
		return errors.New("--" + invalid.GetFlag().Name + " is " + errRepeated.Error())
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	typed := "--" + unknown.GetSpecifiedName()
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		typed, _, _ = strings.Cut("-"+letters, "=")
	}
	message := "unknown flag: " + typed
	switch name := strings.TrimLeft(typed, "-"); {
	case cmd.Annotations[runsACommand] != "" && len(cmd.Flags().Args()) > 0:
		message += "; if it is the command's own, put -- before the command"
	case name == "chdir":
		message += "; give the directory as the target"
	case (name == "force" || name == "auto-approve") && cmd.Flag("yes") != nil:
		message += "; use --yes"
	case (name == "yes" || name == "y") && cmd.Flag("force") != nil:
		message += "; use -force"
	}
	return errors.New(message)
}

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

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

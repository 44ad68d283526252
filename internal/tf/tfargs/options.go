package tfargs

import (
	"slices"
	"strings"
)

type option struct {
	name, value string
	words       int // 2 if the value is a word of its own
}

// valued are the options whose value may be the next word. An unknown option
// is taken for a switch, so its value would pass for an operand.
var valued = []string{
	"backend-config", "backup", "backup-out", "config", "deprecation", "exclude", "exclude-file", "from-module",
	"generate-config-out", "invoke", "json-into", "lock-timeout", "lockfile", "out", "parallelism", "plugin-dir",
	"replace", "state", "state-out", "target", "target-file", "test-directory", "var", "var-file",
}

// splitOptions follows Go's flag package, as the clients do: options end at
// the first operand or at "--".
func splitOptions(args []string) (options []option, operands []string) {
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		if args[0] == "--" {
			return options, args[1:]
		}
		name, value, hasValue := strings.Cut(strings.TrimPrefix(args[0][1:], "-"), "=")
		o := option{name: name, value: value, words: 1}
		switch {
		case hasValue:
		case slices.Contains(valued, name) && len(args) > 1:
			o.value, o.words = args[1], 2
		default:
			o.value = "true"
		}
		options, args = append(options, o), args[o.words:]
	}
	return options, args
}

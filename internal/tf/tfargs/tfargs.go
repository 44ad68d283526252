// Package tfargs understands a terraform or tofu command line well enough to
// tell which state it locks, and to turn that locking off.
package tfargs

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mattn/go-shellwords"
)

// Invocation is a parsed command line. Its paths are relative to Chdir.
type Invocation struct {
	Client        string   // "terraform" or "tofu"
	Chdir         string   // the value of -chdir
	Subcommand    string   // such as "apply" or "state mv"; empty if there is none, or with -help
	BackendConfig []string // init's -backend-config values, later over earlier
	PlanFile      string   // the saved plan that apply is given; see ReadPlan
	Variables     []string // the -var=… and -var-file=… options, in order

	LockOff     bool          // the user has given -lock=false
	LockTimeout time.Duration // the value of -lock-timeout

	Destroy          bool // it is destroy, or apply -destroy
	JSON             bool // the user has given -json
	DetailedExitCode bool // the user has given -detailed-exitcode

	// Unreadable says what keeps the command line from being understood. It is empty otherwise.
	Unreadable string

	// OtherState says why the command may lock a state besides the directory's
	// current one, and so must keep its locking. It is empty otherwise.
	OtherState string

	args  []string
	start int // where the subcommand's own arguments begin
	// added are the words that TF_CLI_ARGS and the subcommand's own variable put before those.
	added    []string
	variable string
}

var clientName = regexp.MustCompile(`^(terraform|tofu|opentofu)([-_.@]?v?\d+([._]\d+)*(-(alpha|beta|rc|dev)\d*)?)?(\.exe)?$`)

// ClientOf returns "terraform" or "tofu" if the program at path is one of them by its
// name, which may have a version, and otherwise "".
func ClientOf(path string) string {
	name := clientName.FindStringSubmatch(strings.ToLower(path[strings.LastIndexAny(path, `/\`)+1:]))
	if name == nil {
		return ""
	}
	return strings.TrimPrefix(name[1], "open")
}

// Parse reads a command line, with what TF_CLI_ARGS and TF_CLI_ARGS_name add
// to it. It returns false if args[0] is neither client.
func Parse(args []string) (Invocation, bool) {
	if len(args) == 0 || ClientOf(args[0]) == "" {
		return Invocation{}, false
	}
	inv := Invocation{Client: ClientOf(args[0]), args: slices.Clone(args)}

	i := 1
	for ; i < len(args) && strings.HasPrefix(args[i], "-chdir="); i++ {
		inv.Chdir = strings.TrimPrefix(args[i], "-chdir=")
	}
	isWord := func(i int) bool { return i < len(args) && !strings.HasPrefix(args[i], "-") }
	if !isWord(i) {
		if i < len(args) && !slices.Contains([]string{"help", "h", "version", "v"}, strings.TrimLeft(args[i], "-")) {
			name, _, _ := strings.Cut(args[i], "=")
			inv.Unreadable = "it has " + name + " before its subcommand"
		}
		return inv, true
	}
	inv.Subcommand, inv.start = args[i], i+1
	if slices.Contains([]string{"state", "workspace", "env", "providers", "metadata"}, args[i]) && isWord(i+1) {
		inv.Subcommand, inv.start = args[i]+" "+args[i+1], i+2
	}

	inv.variable = variableOf(inv.Subcommand)
	for _, name := range []string{inv.variable, "TF_CLI_ARGS"} {
		words, err := new(shellwords.Parser).Parse(os.Getenv(name))
		if err != nil {
			inv.Subcommand, inv.Unreadable = "", name+" has a quote or a bracket that is not closed"
			return inv, true
		}
		inv.added = append(inv.added, words...)
	}
	own := slices.Concat(inv.added, args[inv.start:])
	if name, ok := aliases[inv.Subcommand]; ok {
		inv.Subcommand = name
	}
	options, operands := splitOptions(own)
	if slices.ContainsFunc(options, asksForHelp) {
		inv.Subcommand = ""
	}
	inv.interpret(options, operands)
	return inv, true
}

func variableOf(subcommand string) string {
	return "TF_CLI_ARGS_" + strings.NewReplacer(" ", "_", "-", "_").Replace(subcommand)
}

func asksForHelp(o option) bool { return o.name == "help" || o.name == "h" }

var aliases = map[string]string{
	"env new": "workspace new", "env delete": "workspace delete", "env select": "workspace select", "env list": "workspace list",
	"state move": "state mv", "state remove": "state rm",
}

func (inv *Invocation) interpret(options []option, operands []string) {
	last := map[string]string{}
	for _, o := range options {
		last[o.name] = o.value
		if o.name == "backend-config" && inv.Subcommand == "init" {
			inv.BackendConfig = append(inv.BackendConfig, o.value)
		}
		if o.name == "var" || o.name == "var-file" {
			inv.Variables = append(inv.Variables, "-"+o.name+"="+o.value)
		}
	}
	// The client itself refuses a value that does not parse.
	inv.LockTimeout, _ = time.ParseDuration(last["lock-timeout"])
	if on, err := strconv.ParseBool(last["lock"]); err == nil {
		inv.LockOff = !on
	}
	isOn := func(name string) bool {
		on, _ := strconv.ParseBool(last[name])
		return on
	}
	inv.JSON, inv.DetailedExitCode = isOn("json"), isOn("detailed-exitcode")
	inv.Destroy = inv.Subcommand == "destroy" || inv.Subcommand == "apply" && isOn("destroy")
	switch inv.Subcommand {
	case "apply":
		if len(operands) > 0 {
			inv.PlanFile = operands[0]
		}
	case "init":
		if isOn("migrate-state") || isOn("force-copy") {
			inv.OtherState = "it copies states from one backend to another"
		}
	case "workspace new", "workspace delete":
		inv.OtherState = "it locks the workspace that it names"
	case "workspace select":
		if isOn("or-create") {
			inv.OtherState = "it locks the workspace that it creates"
		}
	case "force-unlock":
		inv.OtherState = "it removes a lock"
	case "state mv", "state rm", "state replace-provider":
		// Other subcommands ignore -state on an S3 backend. With -state-out
		// alone, state mv still takes from the backend's state.
		if last["state"] != "" {
			inv.OtherState = "it works on the local file that -state names"
		}
	}
}

// TakesLockFlag reports whether the subcommand accepts -lock.
func (inv Invocation) TakesLockFlag() bool {
	switch inv.Subcommand {
	case "apply", "destroy", "import", "init", "plan", "refresh", "taint", "untaint",
		"state mv", "state push", "state replace-provider", "state rm", "workspace delete", "workspace new":
		return true
	}
	return false
}

// ReadsState reports whether the subcommand has no -lock, and reads the current state.
func (inv Invocation) ReadsState() bool {
	return slices.Contains([]string{"console", "graph", "output", "providers", "show", "state list", "state pull", "state show"}, inv.Subcommand)
}

// WritesState reports whether the subcommand accepts -lock, and may store a state.
func (inv Invocation) WritesState() bool { return inv.TakesLockFlag() && inv.Subcommand != "plan" }

// Applies reports whether the subcommand changes infrastructure.
func (inv Invocation) Applies() bool { return inv.Subcommand == "apply" || inv.Subcommand == "destroy" }

// WithoutLocking returns the command with -lock=false, and any variables that must change with
// it. A subcommand that takes no such option stays as it was. The user's own -lock options are
// dropped: -lock=true asks for a lock, and the caller holds it. Check OtherState and PlanFile first.
func (inv Invocation) WithoutLocking() (args, env []string) {
	if !inv.TakesLockFlag() {
		return slices.Clone(inv.args), nil
	}
	if _, operands := splitOptions(inv.added); len(operands) == 0 {
		return slices.Concat(inv.args[:inv.start], lockOff(inv.args[inv.start:])), nil
	}
	// Options end at the first operand, so ours must go into the variable too.
	words := lockOff(inv.added)
	for i, word := range words {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return slices.Clone(inv.args), []string{"TF_CLI_ARGS=", inv.variable + "=" + strings.Join(words, " ")}
}

func lockOff(words []string) []string {
	kept := []string{"-lock=false"}
	options, _ := splitOptions(words)
	for _, o := range options {
		if o.name != "lock" {
			kept = append(kept, words[:o.words]...)
		}
		words = words[o.words:]
	}
	return append(kept, words...)
}

// Query returns another command for the same program and backend, such as "state pull",
// and the variables that keep the user's TF_CLI_ARGS out of it.
func (inv Invocation) Query(subcommand string, words ...string) (args, env []string) {
	args = []string{inv.args[0]}
	if inv.Chdir != "" {
		args = append(args, "-chdir="+inv.Chdir)
	}
	args = append(args, strings.Fields(subcommand)...)
	if inv.Client == "tofu" {
		args = append(args, inv.Variables...) // Its backend and its encryption may use them.
	}
	return append(args, words...), []string{"TF_CLI_ARGS=", variableOf(subcommand) + "="}
}

// An option is a -NAME or -NAME=VALUE among the words of a subcommand.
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

package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/parallel"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/scan"
)

// targetsAtOnce is how many of a tree's connections are in use at a time.
const targetsAtOnce = 8

// AddRecursiveFlag gives cmd the flag -r.
func AddRecursiveFlag(cmd *cobra.Command, flags *target.TreeFlags) {
	cmd.Flags().StringArrayVarP(&flags.Dirs, "recursive", "r", nil, "work on every state that is declared under `DIR`, in place of a target; repeatable")
	cobra.CheckErr(cmd.MarkFlagDirname("recursive"))
}

// AddScanFlags gives cmd the flags that complete partial backends or leave out directories, for -r or --config.
func AddScanFlags(cmd *cobra.Command, flags *target.TreeFlags) {
	cmd.Flags().StringArrayVar(&flags.BackendFiles, "backend-files", nil,
		"each file that matches `GLOB`, in a block's directory or the nearest above, gives a state; repeatable")
	cmd.Flags().StringVar(&flags.Stacks, "stacks", "", "`FILE` of JSON lines, each with a directory and the options, environment or variables of its init")
	cmd.Flags().StringArrayVar(&flags.Exclude, "exclude", nil, "leave out each directory whose name or path matches `GLOB`; repeatable")
}

// checkTreeFlags refuses the flags above where they would have no effect.
func checkTreeFlags(cmd *cobra.Command) error {
	f := cmd.Flags()
	if f.Changed("recursive") && f.NArg() > 0 {
		return fmt.Errorf("-r takes the place of a target, so %q is one too many; put any glob in quotes", f.Arg(0))
	}
	for _, name := range []string{"backend-files", "stacks", "exclude"} {
		if f.Changed(name) && !f.Changed("recursive") && !f.Changed("config") {
			if f.Lookup("config") != nil {
				return errors.New("--" + name + " needs a directory to scan, such as -r DIR or --config DIR")
			}
			return errors.New("--" + name + " needs -r DIR")
		}
	}
	return nil
}

// Scan returns what is declared under dirs, and prints the scan's warnings. It shows its progress on a terminal.
// A reader takes no lock, so what concerns only readers is left out unless withReaders is set.
func (env *Env) Scan(ctx context.Context, dirs []string, flags target.TreeFlags, withReaders bool) (scan.Result, error) {
	done := func() {}
	opts := scan.Options{BackendFiles: flags.BackendFiles, Stacks: flags.Stacks, Exclude: flags.Exclude, Rendering: func(units int) func() {
		progress := env.Console.Progress("Terragrunt units rendered", units)
		done = progress.Done
		return func() { progress.Add(1) }
	}}
	if flags.Given() {
		opts.BackendConfig = env.Flags.BackendConfig // With --config, it belongs to the target.
	}
	found, err := scan.Scan(ctx, dirs, opts)
	done()
	if ctx.Err() != nil {
		return found, context.Cause(ctx)
	} else if err != nil {
		return found, target.Usage(err.Error())
	}
	isUnwanted := func(p scan.Problem) bool { return !withReaders && p.Kind == scan.KindRemoteState }
	found.Problems = slices.DeleteFunc(found.Problems, isUnwanted)
	env.SayProblems(slices.DeleteFunc(found.Warnings, isUnwanted), "found")
	return found, nil
}

// ResolveTree scans the directories of -r for backends and readers. A tree that declares nothing
// is an error, so that a wrong path does not look like a repository with nothing to report.
func (env *Env) ResolveTree(ctx context.Context, flags target.TreeFlags) (*target.Tree, error) {
	return env.resolveTree(ctx, flags, true)
}

// ResolveBackends is ResolveTree for a command that is only about locks, and so not about readers.
func (env *Env) ResolveBackends(ctx context.Context, flags target.TreeFlags) (*target.Tree, error) {
	return env.resolveTree(ctx, flags, false)
}

func (env *Env) resolveTree(ctx context.Context, flags target.TreeFlags, withReaders bool) (*target.Tree, error) {
	for _, dir := range flags.Dirs {
		if text.Trim(dir) == "" {
			return nil, target.Usage("--recursive is empty")
		} else if strings.HasPrefix(dir, "s3://") {
			return nil, target.Usage("-r takes a directory; for the states under a prefix, leave out -r")
		}
	}
	found, err := env.Scan(ctx, flags.Dirs, flags, withReaders)
	if err != nil {
		return nil, err
	}
	tree, err := target.NewTree(flags, env.Flags, found.Declarations, found.Problems)
	if err == nil && len(tree.Targets)+len(tree.Unresolved) == 0 && (!withReaders || len(tree.Declarations) == 0) {
		return nil, errors.New("no S3 backend is declared under " + flags.Roots())
	}
	return tree, err
}

// EachTarget calls do for the tree's targets, several at once, and returns the outcome of each.
// A failure stops no other.
func (env *Env) EachTarget(ctx context.Context, tree *target.Tree, do func(i int, t *target.Target) error) []error {
	return parallel.Each(targetsAtOnce, tree.Targets, func(i int, t *target.Target) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return do(i, t)
	})
}

// TreeError prints what a command has left out: the targets that failed, and the unresolved
// declarations. It returns the command's error, which is nil only if nothing was left out.
func (env *Env) TreeError(ctx context.Context, tree *target.Tree, outcomes []error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	failed := 0
	for i, err := range outcomes {
		if err != nil {
			failed += len(tree.Targets[i].Declarations)
			env.Console.Say(Whose(tree.Targets[i]) + ": " + err.Error())
		}
	}
	env.SayProblems(tree.Unresolved, "unresolved")
	var gaps []string
	if failed > 0 {
		gaps = append(gaps, console.Count(failed, "backend")+" failed")
	}
	if len(tree.Unresolved) > 0 {
		gaps = append(gaps, console.Count(len(tree.Unresolved), "declaration")+" could not be resolved")
	}
	if len(gaps) == 0 {
		return nil
	}
	return ExitError{ExitFailed, errors.New("the result is incomplete: " + strings.Join(gaps, ", and "))}
}

// Whose names one of a tree's targets by its bucket and its first directory.
func Whose(t *target.Target) string {
	dirs := make([]string, len(t.Declarations))
	for i, d := range t.Declarations {
		dirs[i] = d.Dir
	}
	slices.Sort(dirs)
	return "s3://" + t.Config.Bucket + " (" + text.AndMore(slices.Compact(dirs)) + ")"
}

// SayProblems prints a scan's problems or warnings, in two lines for each cause however many there are.
// The word follows the count.
func (env *Env) SayProblems(problems []scan.Problem, word string) {
	for _, cause := range scan.ByCause(problems) {
		env.Console.Warn(fmt.Sprintf("%d %s: %s", cause.Count, word, cause.Advice))
		env.Console.Aside("  for example " + text.Escape(cause.Example.Error()) + "\n")
	}
}

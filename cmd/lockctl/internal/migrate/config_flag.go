package migrate

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/migration/fleet"
	"github.com/statelock/statelock/internal/tf/scan"
)

// repositoryFor returns what is declared under --config. If the target is a directory, its own backend is included.
func repositoryFor(ctx context.Context, o *options, t *target.Target, p purpose) (*fleet.Repository, error) {
	declarations, problems, err := scanConfig(ctx, o, p != toChange)
	if err != nil {
		return nil, err
	}
	if t.Dir == "" {
		noteOtherBuckets(o.Console, declarations, t.Config.Bucket)
		return fleet.NewRepository([]string{o.config}, declarations, problems), nil
	}
	own := scan.Declaration{
		Kind: scan.KindBackend, Dir: t.Dir, File: t.Dir, Bucket: t.Config.Bucket, Key: t.Config.Key, WorkspaceKeyPrefix: t.Layout().Prefix,
		DynamoDBTable: t.DeclaredTable, UseLockfile: t.Config.UseLockfile,
	}
	if own.File == "." {
		own.File = "./"
	}
	isOwn := func(d scan.Declaration) bool {
		return d.Writes() && d.Bucket == own.Bucket && d.Key == own.Key && d.WorkspaceKeyPrefix == own.WorkspaceKeyPrefix &&
			d.DynamoDBTable == own.DynamoDBTable && d.UseLockfile == own.UseLockfile
	}
	if o.config == "" && p == toAdvise && own.DynamoDBTable != "" {
		// Only a scan tells which file has the table's line, and which of the directory's other states share it.
		found, _ := scan.Scan(ctx, []string{t.Dir}, scan.Options{Exclude: []string{"*"}}) // Without it, the advice names the directory.
		for _, d := range found.Declarations {
			if isOwn(d) {
				own.TableAt, own.LockfileAt, own.Varies = d.TableAt, d.LockfileAt, d.Varies
			} else if d.Writes() && (d.Bucket != own.Bucket || d.Key != own.Key) {
				declarations = append(declarations, d)
			}
		}
	}
	if !slices.ContainsFunc(declarations, isOwn) {
		declarations = append(declarations, own)
	}
	return fleet.NewRepository([]string{cmp.Or(o.config, t.Dir)}, declarations, problems), nil
}

// scanConfig returns the declarations under --config. It prints those that it cannot
// resolve, since they may use the table.
func scanConfig(ctx context.Context, o *options, withReaders bool) ([]scan.Declaration, []scan.Problem, error) {
	if o.config == "" {
		return nil, nil, nil
	}
	found, err := o.Scan(ctx, []string{o.config}, o.tree, withReaders)
	if err != nil {
		return nil, nil, err
	}
	o.SayProblems(found.Problems, "unresolved")
	if len(found.Problems)+len(found.Declarations) == 0 {
		o.Console.Warn("no S3 backend or terraform_remote_state is declared under " + o.config)
	}
	return found.Declarations, found.Problems, nil
}

// errUnresolvedConfig is the reason not to trust what --config shows.
var errUnresolvedConfig = errors.New("part of --config could not be resolved, and may use the table or have other states")

func noteOtherBuckets(c *console.Console, declarations []scan.Declaration, bucket string) {
	left, others := 0, map[string]bool{}
	for _, d := range declarations {
		if d.Bucket != bucket {
			left++
			others[d.Bucket] = true
		}
	}
	if left > 0 {
		c.Say("left out " + console.Count(left, "declaration") + " of other buckets, which -r DIR would cover: " +
			strings.Join(slices.Sorted(maps.Keys(others)), ", "))
	}
}

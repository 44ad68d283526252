package migrate

import (
	"fmt"
	"strings"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/migration/fleet"
	"github.com/statelock/statelock/lock"
)

// A dropResult is drop-table's JSON.
type dropResult struct {
	Table    string       `json:"table"`
	Dropped  bool         `json:"dropped"`
	Seals    int          `json:"seals"`
	Locks    []view.Entry `json:"locks"`
	Unsealed []stateName  `json:"unsealed"`
}

type stateName struct {
	Bucket string `json:"bucket"`
	Key    string `json:"key"`
}

// printDrop prints the JSON, or else the sentence if there is one.
func printDrop(env *cli.Env, table string, c fleet.Contents, dropped bool, sentence string) error {
	if !env.JSON {
		if sentence == "" {
			return nil
		}
		return env.Console.Print(sentence + "\n") // A table's name has been checked, and needs no escaping.
	}
	out := dropResult{Table: table, Dropped: dropped, Seals: c.Seals, Locks: []view.Entry{}, Unsealed: []stateName{}}
	for _, e := range c.Locks {
		out.Locks = append(out.Locks, view.JSON(e, time.Now()))
	}
	for _, path := range c.Unsealed {
		bucket, key, _ := strings.Cut(path, "/")
		out.Unsealed = append(out.Unsealed, stateName{bucket, key})
	}
	return console.JSON(env.Console, out)
}

// refuseDrop names what keeps the table in use, and returns the command's error.
func refuseDrop(env *cli.Env, table string, c fleet.Contents) error {
	var locks, digests []string
	for _, e := range c.Locks {
		locks = append(locks, (&lock.HeldError{Entry: e}).Error())
	}
	for _, path := range c.Unsealed {
		digests = append(digests, "s3://"+path+" has a digest and no seal")
	}
	saySome(env.Console.Say, locks, "--json has them all")
	saySome(env.Console.Say, digests, "--json has them all")
	code := cli.ExitFailed
	if len(c.Locks) > 0 {
		code = cli.ExitHeld
	}
	return cli.ExitError{Code: code, Err: cli.AdvisedError{
		Err: fmt.Errorf("table %s was not dropped: it still has %s and %s", table,
			console.Count(len(c.Locks), "lock"), console.Count(len(c.Unsealed), "unsealed digest")),
		Advice: "For the next steps in each bucket: lockctl migrate status s3://BUCKET --table " + table,
	}}
}

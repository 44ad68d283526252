package setup

import (
	"strings"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/ops/check/setup"
)

func printResult(env *cli.Env, result setup.Result) error {
	if env.JSON {
		return console.JSON(env.Console, result)
	}
	words := strings.NewReplacer("_", " ").Replace
	rows := [][]console.Cell{
		console.Cells("Bucket", result.Bucket+" ("+words(string(result.BucketStatus)+", versioning "+result.Versioning)+")"),
	}
	if result.Table != "" {
		rows = append(rows, console.Cells("Table", result.Table+" ("+string(result.TableStatus)+")"))
	}
	rows = append(rows, []console.Cell{{Text: "Locks"}, {Text: "work in mode " + string(result.Mode), Tone: console.Good}})
	return env.Console.Print(env.Console.Table(rows))
}

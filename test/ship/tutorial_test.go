//go:build unix

package ship_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

// changing matches what differs from run to run: users, IDs, dates and times.
var changing = regexp.MustCompile(`\S+@\S+|[0-9a-f-]{36}|\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d`)

func stable(text string) string {
	return strings.Join(strings.Fields(changing.ReplaceAllString(text, "*")), " ")
}

// The commands run in one shell, and each must print the lines that the page shows under it.
func TestGettingStartedPrintsWhatThePageShows(t *testing.T) {
	t.Parallel()
	const separator = "-- the next command --"
	var script string
	shown := [][]string{nil}
	for _, b := range blocksOf(t, "docs/getting-started.md") {
		switch {
		case b.heading == "Start MinIO": // It is the test bed's, from the same package.
			testbed.WantText(t, b.code, strings.Fields(readFile(t, inCheckout(t, "scripts/minio/pins.txt")))[0])
		case b.language == "sh":
			script += b.code
		default:
			for line := range strings.Lines(b.code) {
				if command, isCommand := strings.CutPrefix(line, "$ "); isCommand {
					script += "echo '" + separator + "'\n" + command
					shown = append(shown, nil)
				} else {
					shown[len(shown)-1] = append(shown[len(shown)-1], line)
				}
			}
		}
	}

	server := testbed.NewMinIO(t, testbed.MinIOOptions{})
	port := server.Endpoint[strings.LastIndex(server.Endpoint, ":"):]
	cmd := exec.Command("bash", "-c", "exec 2>&1\n"+strings.NewReplacer(":9000", port, "statelock-test-secret", server.SecretKey).Replace(script))
	cmd.Dir, cmd.Env = t.TempDir(), append(testbed.Env(), "HOME="+t.TempDir(), "PATH="+programs(t)+":"+os.Getenv("PATH"))
	output := clients.WantExit(t, 0, clients.Run(t, cmd)).Stdout
	printed := strings.Split(output, separator)
	testbed.Equal(t, "the number of commands that ran", len(printed), len(shown))
	for i, lines := range shown {
		for _, line := range lines {
			testbed.WantText(t, stable(printed[i]), stable(line))
		}
	}
}

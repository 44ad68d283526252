package migration_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

const (
	valueModule = "variable \"value\" {}\nresource \"terraform_data\" \"it\" {\n  input = var.value\n}\noutput \"value\" {\n  value = var.value\n}\n"
	prompt      = "Enter a value:"
)

// A workplace is where one client runs in one checkout.
type workplace struct {
	program tools.Program
	dir     string
	env     []string
}

// A repository is a fleet's directory, and a checkout of it after each edit.
type repository struct {
	*fleet
	// workplaces has, for each state that is contended, its workplace in every checkout, oldest first.
	workplaces map[string][]workplace
	attempts   int
}

func (r *repository) command(w workplace, args ...string) *exec.Cmd {
	cmd := exec.Command(tools.Path(r, w.program), args...)
	cmd.Dir, cmd.Env = w.dir, slices.Concat(r.Servers.Env(), r.Env, []string{"TF_IN_AUTOMATION=1", "TF_CLI_ARGS=-no-color"}, w.env)
	return cmd
}

// checkOut copies the repository as it is now, and initialises a client for each contended state.
func (r *repository) checkOut() {
	root := r.TempDir()
	testbed.Must(r, os.CopyFS(root, os.DirFS(r.dir)))
	web := workplace{program: tools.Terraform, dir: filepath.Join(root, "web")}
	r.run(0, r.command(web, "init", "-backend-config=backends/prod.s3.tfbackend"))
	app := workplace{program: tools.OpenTofu, dir: filepath.Join(root, "app"), env: []string{"TF_WORKSPACE=eu"}}
	r.run(0, r.command(app, "init"))
	// Terragrunt gives the client its backend. After that the client runs by itself, which is quicker.
	unit := workplace{program: tools.Terragrunt, dir: filepath.Join(root, "live/prod/db"), env: []string{"TG_TF_PATH=" + tools.Path(r, tools.Terraform)}}
	r.run(0, r.command(unit, "init"))
	copies, _ := filepath.Glob(filepath.Join(unit.dir, ".terragrunt-cache", "*", "*"))
	wantEqual(r.fleet, len(copies), 1)
	for name, w := range map[string]workplace{"web": web, "app": app, "db": {program: tools.Terraform, dir: copies[0]}} {
		r.workplaces[name] = append(r.workplaces[name], w)
	}
}

// race starts an apply in every workplace at once. Each either stops for want of the lock, or
// waits at its prompt with the lock held. It approves those, and returns how many there were.
func (r *repository) race(workplaces []workplace) (applied int) {
	r.Helper()
	var started, holders []*clients.Running
	for _, w := range workplaces {
		r.attempts++
		started = append(started, clients.Start(r, r.command(w, "apply", fmt.Sprint("-var=value=", r.attempts))))
	}
	for _, running := range started {
		if reachesPrompt(running) {
			holders = append(holders, running)
		} else {
			testbed.WantText(r, running.Wait(r).Output, "Error acquiring the state lock")
		}
	}
	for _, holder := range holders {
		clients.WantExit(r, 0, holder.Approve(r))
	}
	return len(holders)
}

func reachesPrompt(running *clients.Running) bool {
	for !strings.Contains(running.Output(), prompt) {
		select {
		case <-running.Done():
			return false
		case <-time.After(10 * time.Millisecond):
		}
	}
	return true
}

// follow runs one of the guide's commands, checks out any edit, and lets all checkouts race for
// each state. The current one must be able to apply to the states named in open, and to no other.
func (r *repository) follow(line, open string) {
	r.Helper()
	guide, err := os.ReadFile("../../docs/guides/migration.md")
	testbed.Must(r, err)
	testbed.WantText(r, string(guide), "\n"+line)
	if line = strings.Replace(line, "--table locks", "--table "+r.Table, 1); !strings.Contains(line, "status") {
		line += " --yes"
	}
	if result := clients.WantExit(r, 0, clients.RunPrinted(r, line, r.lockctl())); strings.Contains(result.Stdout, "+++ ") {
		r.checkOut()
	}
	for name, workplaces := range r.workplaces {
		applied, want := r.race(workplaces), strings.Count(open, name)
		if applied < want {
			// An old checkout can have the lockfile for a moment, before the seal turns it away.
			applied = r.race(workplaces[len(workplaces)-1:])
		}
		if applied != want {
			r.Fatalf("after %s, %d of %d checkouts applied to %s at once; want %d", line, applied, len(workplaces), name, want)
		}
	}
}

func TestFollowingTheGuideNeverLetsTwoCheckoutsApplyAtOnce(t *testing.T) {
	testbed.OnlyLong(t)
	r := &repository{fleet: newFleet(t), workplaces: map[string][]workplace{}}
	prod := r.secondBucket()
	r.declareUnits(prod, tableOnly)
	r.write("web/backend.tf", partialBlock)
	for stage, bucket := range map[string]string{"dev": r.Bucket, "prod": prod.Bucket} {
		r.write("web/backends/"+stage+".s3.tfbackend", fmt.Sprintf("bucket = %q\nkey = \"web.tfstate\"\n%s\n%s\n", bucket, tableOnly, offline))
	}
	r.write("app/backend.tf", fmt.Sprintf("terraform {\nbackend \"s3\" {\nbucket = %q\nkey = \"team/app.tfstate\"\n%s\n%s\n}\n}\n", r.Bucket, tableOnly, offline))
	for _, dir := range []string{"web", "app", "live/dev/db", "live/prod/db"} {
		r.write(dir+"/main.tf", valueModule)
	}
	r.declareReader("app", "web.tfstate", tableOnly+"\n"+offline)
	const empty = `{"version": 4, "terraform_version": "1.5.7", "serial": 1, "lineage": "test", "outputs": {}, "resources": []}`
	for _, key := range []string{"web.tfstate", "env:/eu/team/app.tfstate"} {
		r.put(key, empty)
		testbed.Must(r, r.trySetDigest(key, sum(empty)))
	}
	r.checkOut()

	r.follow("lockctl migrate status -r .", "web app db")
	r.follow("lockctl migrate edit -r .", "web app db")
	r.follow("lockctl migrate seal -r live/dev", "web app db")
	r.follow("lockctl migrate edit -r .", "web app db")
	r.follow("lockctl migrate seal -r .", "")
	r.follow("lockctl migrate edit -r .", "web app db")
	r.follow("lockctl migrate status -r . --table locks", "web app db")
	r.follow("lockctl migrate drop-table --table locks --config .", "web app db")
	wantEqual(r.fleet, []int{len(r.workplaces["db"]), strings.Count(r.read("app/read.tf"), "dynamodb_table")}, []int{3, 0})
	wantEqual(r.fleet, r.tableExists(), false)
}

package record_test

import (
	"os"
	"os/user"
	"regexp"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/record"
)

func TestJobURLIsThatOfTheProvider(t *testing.T) {
	const github = "GITHUB_REPOSITORY=org/infra;GITHUB_RUN_ID=42;"
	const azure = "SYSTEM_TEAMPROJECT=My Infra;BUILD_BUILDID=42;"
	for name, c := range map[string]struct{ variables, want string }{
		"none":              {"", ""},
		"GitHub":            {github + "GITHUB_RUN_ATTEMPT=1", "https://github.com/org/infra/actions/runs/42"},
		"GitHub Enterprise": {github + "GITHUB_SERVER_URL=https://git.test/;GITHUB_RUN_ATTEMPT=2", "https://git.test/org/infra/actions/runs/42/attempts/2"},
		"GitLab":            {"CI_JOB_URL=https://gitlab.test/org/infra/-/jobs/42", "https://gitlab.test/org/infra/-/jobs/42"},
		"Buildkite":         {"BUILDKITE_BUILD_URL=https://buildkite.test/builds/42;BUILDKITE_JOB_ID=j7", "https://buildkite.test/builds/42#j7"},
		"CircleCI":          {"CIRCLE_BUILD_URL=https://circleci.test/gh/org/infra/42", "https://circleci.test/gh/org/infra/42"},
		"Jenkins":           {"BUILD_URL=https://jenkins.test/job/infra/42/", "https://jenkins.test/job/infra/42/"},
		"Azure":             {azure + "SYSTEM_COLLECTIONURI=https://azure.test/org/", "https://azure.test/org/My%20Infra/_build/results?buildId=42"},
		"Azure Server":      {azure + "SYSTEM_TEAMFOUNDATIONCOLLECTIONURI=https://tfs.test/c", "https://tfs.test/c/My%20Infra/_build/results?buildId=42"},
		"half of Azure":     {azure, ""},
		"a password":        {"BUILD_URL=https://ci:secret@jenkins.test/job/infra/42/", "https://jenkins.test/job/infra/42/"},
	} {
		t.Run(name, func(t *testing.T) {
			providers := regexp.MustCompile(`^(GITHUB|CI|BUILDKITE|CIRCLE|BUILD|SYSTEM)_\w*`)
			for _, variable := range os.Environ() {
				if name := providers.FindString(variable); name != "" {
					t.Setenv(name, "")
				}
			}
			for variable := range strings.SplitSeq(c.variables, ";") {
				if name, value, ok := strings.Cut(variable, "="); ok {
					t.Setenv(name, value)
				}
			}
			if got := record.JobURL(); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestWhoIsUserAtHost(t *testing.T) {
	t.Setenv("USER", "nameless")
	name := "nameless"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, err := os.Hostname()
	if got := record.Who(); err != nil || got != name+"@"+host {
		t.Errorf("got %q, want %s@%s (%v)", got, name, host, err)
	}
}

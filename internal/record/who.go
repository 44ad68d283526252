package record

import (
	"cmp"
	"net/url"
	"os"
	"os/user"
	"strings"
)

// Who returns user@host, which tells the people whom a lock blocks who has it.
func Who() string {
	name := cmp.Or(os.Getenv("USER"), os.Getenv("USERNAME"), "unknown")
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // A lock without the host is still a lock.
	return name + "@" + cmp.Or(host, "unknown")
}

// JobURL returns the address of the CI job that this process runs in, or "".
// It leaves out any credentials, since everyone whom the lock blocks can read it.
func JobURL() string {
	address := providersURL()
	if parsed, err := url.Parse(address); err == nil && parsed.User != nil {
		parsed.User = nil
		return parsed.String()
	}
	return address
}

func providersURL() string {
	env := os.Getenv
	collection := cmp.Or(env("SYSTEM_COLLECTIONURI"), env("SYSTEM_TEAMFOUNDATIONCOLLECTIONURI"))
	switch {
	case env("GITHUB_RUN_ID") != "" && env("GITHUB_REPOSITORY") != "":
		server := strings.TrimSuffix(cmp.Or(env("GITHUB_SERVER_URL"), "https://github.com"), "/")
		run := server + "/" + env("GITHUB_REPOSITORY") + "/actions/runs/" + env("GITHUB_RUN_ID")
		if attempt := env("GITHUB_RUN_ATTEMPT"); attempt != "" && attempt != "1" {
			run += "/attempts/" + attempt
		}
		return run
	case env("BUILDKITE_BUILD_URL") != "" && env("BUILDKITE_JOB_ID") != "":
		return env("BUILDKITE_BUILD_URL") + "#" + env("BUILDKITE_JOB_ID")
	case collection != "" && env("BUILD_BUILDID") != "" && env("SYSTEM_TEAMPROJECT") != "":
		return strings.TrimSuffix(collection, "/") + "/" + url.PathEscape(env("SYSTEM_TEAMPROJECT")) +
			"/_build/results?buildId=" + url.QueryEscape(env("BUILD_BUILDID"))
	}
	// GitLab, Buildkite, CircleCI and Jenkins give the address whole.
	return cmp.Or(env("CI_JOB_URL"), env("BUILDKITE_BUILD_URL"), env("CIRCLE_BUILD_URL"), env("BUILD_URL"))
}

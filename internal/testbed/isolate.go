package testbed

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// foreignPrefixes start the names of variables that would steer a client, or
// tell it which CI job it runs in. CI itself stays: it turns skips into failures.
var foreignPrefixes = []string{
	"AWS_", "TF_", "TOFU_", "TG_", "TERRAGRUNT_", "LOCKCTL_", "MINIO_", "MC_", "WEED_", "GARAGE_", "OTEL_",
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
	"GITHUB_", "GITLAB_", "CI_", "BUILDKITE", "CIRCLE", "JENKINS_", "JOB_", "BUILD_", "SYSTEM_",
}

func isForeign(variable string) bool {
	variable = strings.ToUpper(variable)
	return slices.ContainsFunc(foreignPrefixes, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
}

func isolatedVariables() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + accessKey(),
		"AWS_SECRET_ACCESS_KEY=" + secretKey(),
		"AWS_REGION=" + Region,
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_ENDPOINT_URL=" + ClosedEndpoint(),
		"CHECKPOINT_DISABLE=1",
	}
}

// Isolate cuts this process off from the user's AWS account. It removes the
// AWS, Terraform, proxy and CI-provider variables; sets the test credentials
// and Region; turns off the configuration files and the metadata service; and
// points AWS_ENDPOINT_URL at [ClosedEndpoint].
func Isolate() error {
	var errs []error
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); isForeign(name) {
			errs = append(errs, os.Unsetenv(name))
		}
	}
	for _, variable := range isolatedVariables() {
		name, value, _ := strings.Cut(variable, "=")
		errs = append(errs, os.Setenv(name, value))
	}
	return errors.Join(errs...)
}

// stopPassingOnIgnoredSignals matters under nohup or in a script's background. Children would inherit
// the ignored signals, and so not hear a test send them. A signal that is caught is not inherited.
func stopPassingOnIgnoredSignals() {
	for _, s := range []os.Signal{syscall.SIGHUP, os.Interrupt} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
}

// Env returns the environment for a child process, as Isolate would leave it.
// To change a variable, append it: os/exec takes the last value.
func Env() []string {
	return slices.Clip(append(slices.DeleteFunc(os.Environ(), isForeign), isolatedVariables()...))
}

// ClosedEndpoint returns a loopback URL that refuses connections for as long as this process lives.
func ClosedEndpoint() string {
	ends, err := portKeeper()
	if err != nil {
		panic(fmt.Errorf("reserving a loopback port: %w", err))
	}
	return "http://" + ends[0].LocalAddr().String()
}

// portKeeper is an open connection to ourselves. Nothing listens on the port of
// its dialling end, and no other program can take that port.
var portKeeper = sync.OnceValues(func() (ends [2]net.Conn, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return ends, err
	}
	defer listener.Close()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	if ends[0], err = dialer.Dial("tcp", listener.Addr().String()); err != nil {
		return ends, err
	}
	ends[1], err = listener.Accept()
	return ends, err
})

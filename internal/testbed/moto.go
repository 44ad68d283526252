package testbed

import (
	_ "embed"
	"testing"

	"github.com/statelock/statelock/internal/testbed/tools"
)

//go:embed serve_moto.py
var serveMoto string

// NewMoto starts the AWS emulator moto, until the test ends. Its one endpoint serves S3,
// DynamoDB, STS, EC2 and the other services, and accepts any credentials. See also [BehindAWSNames].
func NewMoto(t testing.TB) *Server {
	t.Helper()
	tools.Path(t, tools.Moto)
	s, err := startMoto()
	return owned(t, s, err)
}

// SharedMoto returns the moto that all tests of this binary use, and starts it on the first call.
func SharedMoto(t testing.TB) *Server {
	t.Helper()
	requireMain(t)
	tools.Path(t, tools.Moto)
	shared.motoOnce.Do(func() { shared.moto, shared.motoErr = startMoto() })
	Must(t, shared.motoErr)
	return shared.moto.Via(shared.moto.Endpoint)
}

func startMoto() (*Server, error) {
	return launch(tools.Moto, func(s *Server, p *serverProcess) error {
		ports, err := freePorts(1)
		if err != nil {
			return err
		}
		s.Endpoint = "http://127.0.0.1:" + ports[0]
		p.args = []string{"-I", "-c", serveMoto, ports[0]}
		p.ready = s.listsBuckets
		return nil
	})
}

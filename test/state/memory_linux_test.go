package state_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

const (
	largeState = 100 << 20
	// memoryTarget is the most that writing or reading may take, in sizes of the state.
	memoryTarget = 2.5
)

// peakMemory returns the process's peak resident bytes while do runs.
func peakMemory(b *testing.B, do func()) float64 {
	debug.FreeOSMemory()
	const resetPeak = "5"
	testbed.Must(b, os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0))
	do()
	status, err := os.ReadFile("/proc/self/status")
	testbed.Must(b, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(line, &kib)
	testbed.Must(b, err)
	return kib * 1024
}

// BenchmarkStateMemory reports the peak resident memory of the whole process, the
// caller's copy included, as a multiple of a 100 MiB state. Run it without -race.
func BenchmarkStateMemory(b *testing.B) {
	for _, work := range []string{"write", "read", "read-modify-write"} {
		b.Run(work, func(b *testing.B) {
			s := newSandbox(b, clients.Dual).hold("default")
			write := func() {
				data := make([]byte, largeState)
				_, _ = rand.Read(data) // It never fails.
				testbed.Must(b, s.Overwrite(b.Context(), data))
			}
			do := write
			if work != "write" {
				write()
				do = func() {
					old, err := s.Read(b.Context())
					testbed.Must(b, err)
					testbed.Equal(b, "the size", len(old), largeState)
					if work != "read" {
						write()
					}
					runtime.KeepAlive(old)
				}
			}
			var peak float64
			for b.Loop() {
				peak = max(peak, peakMemory(b, do)/largeState)
			}
			b.ReportMetric(peak, "peak/size")
			if peak > memoryTarget {
				b.Errorf("the peak is %.2f times the state's size, and the target %v", peak, memoryTarget)
			}
		})
	}
}

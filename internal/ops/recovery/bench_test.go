package recovery_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/testbed"
)

// largeRun returns a failed run and a stored state, with instances of about 600 bytes in resources of
// ten. Each side has changed a tenth of them, and both have replaced a hundredth.
func largeRun(instances int) (run recovery.Run, stored []byte) {
	side := func(name string, changes int) []byte {
		all, padding := make([]thing, instances), strings.Repeat("x", 450)
		for i := range all {
			all[i] = thing{address: fmt.Sprintf("r%d[%d]", i/10, i%10), id: fmt.Sprint("id-", i), value: padding}
			if i%10 == changes {
				all[i].value += name
			} else if i%100 == 0 {
				all[i].id += name
			}
		}
		return bytes.Clone(stateOf(5, all)) // The clone has no spare room.
	}
	return recovery.Run{Base: recovery.BaseOf(side("", -1)), Errored: side("failed", 1)}, side("stored", 2)
}

// BenchmarkMerge reports the heap's peak, with the three states in it, as a multiple of one state's size.
// Its baseline decodes the three states with encoding/json and encodes one.
func BenchmarkMerge(b *testing.B) {
	for _, instances := range []int{10_000, 100_000} {
		run, stored := largeRun(instances)
		measure := func(name string, work func(*testing.B)) {
			b.Run(fmt.Sprintf("%s/%d", name, instances), func(b *testing.B) {
				peak := watchHeap()
				for b.Loop() {
					b.StopTimer()
					runtime.GC()
					b.StartTimer()
					work(b)
				}
				b.ReportMetric(float64(peak())/float64(len(stored)), "peak/state")
			})
		}
		measure("merge", func(b *testing.B) {
			m, err := run.Merge(stored, true)
			testbed.Must(b, err)
			testbed.Equal(b, "findings", len(m.Findings), instances/10+instances/100)
		})
		measure("baseline", func(b *testing.B) {
			var states [3]stateJSON
			for i, data := range [][]byte{run.Base.Data(), run.Errored, stored} {
				testbed.Must(b, json.Unmarshal(data, &states[i]))
			}
			_, err := json.Marshal(states[2])
			testbed.Must(b, err)
		})
	}
}

// watchHeap samples the heap, garbage included, until peak is called.
func watchHeap() (peak func() uint64) {
	runtime.GC()
	var (
		highest uint64
		watcher sync.WaitGroup
	)
	sample, done := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}, make(chan struct{})
	watcher.Go(func() {
		for stopped := false; !stopped; {
			select {
			case <-done:
				stopped = true
			case <-time.After(time.Millisecond):
			}
			metrics.Read(sample)
			highest = max(highest, sample[0].Value.Uint64())
		}
	})
	return func() uint64 { close(done); watcher.Wait(); return highest }
}

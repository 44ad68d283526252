package state

import (
	"bytes"
	"runtime"
	"slices"
	"testing"
)

func TestADownloadCostsItsOwnSizeWhateverLengthWasAnnounced(t *testing.T) {
	data := bytes.Repeat([]byte("0123456"), 3<<20)
	size := int64(len(data))
	for _, announced := range []int64{size, size / 2, 0, -1} {
		var (
			b             buffer
			before, after runtime.MemStats
		)
		runtime.ReadMemStats(&before)
		b.reset(announced)
		_, _ = b.Write([]byte("a try that was cut off"))
		b.reset(announced)
		for piece := range slices.Chunk(data, 30_000) {
			_, _ = b.Write(piece)
		}
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > uint64(size+size/4) {
			t.Errorf("announced %d: %d bytes were allocated for %d", announced, used, size)
		}
		if b.size != size || !bytes.Equal(b.bytes(), data) {
			t.Errorf("announced %d: the bytes differ", announced)
		}
	}
}

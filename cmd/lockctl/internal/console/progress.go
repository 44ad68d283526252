package console

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// progressInterval is also how long work may take before it shows any progress.
const progressInterval = 300 * time.Millisecond

// A Progress is a count on a terminal's last line. Elsewhere it prints nothing.
type Progress struct {
	count atomic.Int64
	stop  func()
}

// Progress starts a count. A total of zero is an unknown one.
func (c *Console) Progress(label string, total int) *Progress {
	p := &Progress{stop: func() {}}
	if c.ErrColumns == 0 || c.Dumb {
		return p
	}
	set := func(line string) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.setProgressLine(line)
	}
	outOf := ""
	if total > 0 {
		outOf = fmt.Sprintf(" of %d", total)
	}
	done := make(chan struct{})
	var painter sync.WaitGroup
	painter.Go(func() {
		ticker := time.NewTicker(progressInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				set(fmt.Sprintf("%s: %d%s", label, p.count.Load(), outOf))
			case <-done:
				set("")
				return
			}
		}
	})
	p.stop = sync.OnceFunc(func() { close(done); painter.Wait() })
	return p
}

// Add counts n more. It is safe for concurrent use.
func (p *Progress) Add(n int) { p.count.Add(int64(n)) }

// Done clears the line. Call it before printing results.
func (p *Progress) Done() { p.stop() }

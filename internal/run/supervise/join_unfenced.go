package supervise

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Only a lock's holder may rewrite its record. So an unfenced guest of lockctl run asks the
// holder to take the lease off, by a file in the lock's directory. The holder writes its answer
// into that file, and puts the lease back when no such file is left.

const (
	requestPrefix = "unfenced-"
	granted       = "granted"
)

// A holdersLease is a guest's leaseSwitch. It has the path of the guest's request.
type holdersLease string

func leaseOfHolder(h outerHold) holdersLease {
	return holdersLease(h.file(fmt.Sprint(requestPrefix, os.Getpid())))
}

func (request holdersLease) SuspendLease(ctx context.Context) error {
	if err := os.WriteFile(string(request), nil, 0o600); err != nil {
		return err
	}
	for sleep(ctx, fileInterval/5) {
		switch answer, err := os.ReadFile(string(request)); {
		case err != nil || string(answer) == granted:
			return err
		case len(answer) > 0:
			return errors.New(string(answer))
		}
	}
	return fmt.Errorf("its holder did not answer: %w", context.Cause(ctx))
}

func (request holdersLease) RestoreLease(context.Context) error { return os.Remove(string(request)) }

// serveGuests is the holder's side. It runs until ctx ends.
func (h *holding) serveGuests(ctx context.Context) {
	for suspended := false; h.shared.Dir != "" && sleep(ctx, fileInterval); {
		requests, _ := fs.Glob(os.DirFS(h.shared.Dir), requestPrefix+"*") // The pattern is valid.
		changing, cancel := context.WithTimeout(ctx, leaseChangeTimeout)
		if len(requests) == 0 && suspended {
			suspended = false
			_ = h.hold.RestoreLease(changing) // After a failure the hold goes on trying.
		}
		for _, name := range requests {
			suspended = true
			answer(filepath.Join(h.shared.Dir, name), func() error { return h.hold.SuspendLease(changing) })
		}
		cancel()
	}
}

// answer answers a request once. It never creates the file, which the guest may have removed.
func answer(request string, suspend func() error) {
	file, err := os.OpenFile(request, os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() > 0 {
		return
	}
	text := granted
	if err := suspend(); err != nil {
		text = err.Error()
	}
	_, _ = file.WriteString(text) // A guest that gets no answer gives up.
}

package supervise

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/statelock/statelock/internal/run/unfinished"
	"github.com/statelock/statelock/internal/state"
)

// cleanUpTimeout bounds the work on a state after its client has ended, which no signal cuts short.
const cleanUpTimeout = time.Minute

// A mark says that an apply under this lock, or under the one that it replaced, may have
// changed infrastructure without raising the state's serial. It is set before an apply starts,
// in the lock's directory, so the holder finds it even if a joined client's lockctl is killed.
type mark struct {
	// At is the time after which a plan can have seen that apply's changes.
	At time.Time
	// Serial is the state's when the mark was set, if that is known. A higher one clears the mark.
	Serial *uint64
	// Unsaved is set if the apply's work is only in a local file. The next run must hear of that.
	Unsaved bool
}

func (g *guard) setMark(m mark) {
	g.mark = &m
	if g.shared.Dir != "" {
		content, _ := json.Marshal(m)                           // It has only plain values.
		_ = os.WriteFile(g.shared.file("mark"), content, 0o600) // Without the file, only this process knows.
	}
}

func (g *guard) clearMark() {
	if g.mark = nil; g.shared.Dir != "" {
		_ = os.Remove(g.shared.file("mark"))
	}
}

// readMark returns nil if there is none. The file has precedence, since a guest may have changed it.
func (g *guard) readMark() *mark {
	if g.shared.Dir == "" {
		return g.mark
	}
	content, err := os.ReadFile(g.shared.file("mark"))
	if _, gone := os.Stat(g.shared.Dir); err != nil && gone != nil {
		return g.mark
	} else if err != nil {
		return nil
	}
	m := mark{At: time.Now()}
	_ = json.Unmarshal(content, &m) // A damaged mark is still one.
	return &m
}

// makePlansStale clears any mark by raising the serial, or by finding that a client has.
// Client, which may be nil, is one that works on this state.
func (g *guard) makePlansStale(ctx context.Context, client *Client) error {
	m := g.readMark()
	if m == nil {
		return nil
	} else if m.Unsaved {
		return errors.New("its work is in no state")
	}
	plainText := client != nil && !client.mayEncrypt() || g.shared.Dead != nil && unfinished.RanTerraform(*g.shared.Dead)
	err := unfinished.RaiseSerial(ctx, g.state.Backend, g.state.Key, g.lock, plainText)
	if err == nil {
		g.clearMark()
		return nil
	}
	if stored, readErr := g.state.States().ReadUnchecked(ctx, g.state.Key); readErr == nil {
		if serial := serialOf(stored); m.Serial == nil {
			m.Serial = &serial
			g.setMark(*m)
		} else if serial > *m.Serial {
			g.clearMark()
			return nil
		}
	}
	return fmt.Errorf("could not raise the state's serial: %w", err)
}

func (g *guard) makePlansStaleAtEnd(ctx context.Context) error {
	if g.readMark() == nil {
		return nil
	}
	defer g.stayBusy()()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	return g.makePlansStale(ctx, g.lastClient)
}

// serialOf is zero if there is no state.
func serialOf(data []byte) uint64 {
	header, _ := state.ParseHeader(data)
	return header.Serial
}

// savedPlanBy reports whether the client, which may be nil, applies a plan that may be from
// no later than t. No plan is from before the zero time.
func (c *Client) savedPlanBy(t time.Time) bool {
	if c == nil || c.PlanFile == "" || t.IsZero() {
		return false
	}
	plan, err := c.ReadPlan()
	return err != nil || !plan.Saved.After(t)
}

// refusePlan refuses a plan that was saved before an unfinished apply. Once the serial is
// raised the client would do so itself, but with a message that does not say why.
func (g *guard) refusePlan(ctx context.Context, c *Client) error {
	if m := g.readMark(); m != nil && c.Subcommand == "plan" && g.makePlansStale(ctx, c) != nil {
		// A plan records its time in whole seconds, and that time must be after the lock's and the mark's.
		sleep(ctx, time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	}
	if c.PlanFile == "" {
		return nil
	}
	if m := g.readMark(); m != nil {
		if !c.savedPlanBy(m.At) {
			return nil
		}
		_ = g.makePlansStale(ctx, c) // The release explains a failure.
	} else if plan, err := os.Stat(c.Path(c.PlanFile)); g.shared.Dead == nil || err == nil && plan.ModTime().After(g.shared.Created) {
		return nil
	}
	if g.shared.Dir != "" {
		_ = os.WriteFile(g.shared.file("refused"), nil, 0o600) // Without it, run exits with its command's status.
	}
	if g.shared.Dead != nil {
		return expiredError(g.state, *g.shared.Dead, "that run may have changed infrastructure since this plan was saved", errOldPlan.advice)
	}
	return errOldPlan
}

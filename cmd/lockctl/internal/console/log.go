package console

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
)

// Logger returns a logger that turns the library's records into messages, except those
// for debugging and those with an unwanted text.
func (c *Console) Logger(unwanted ...string) *slog.Logger {
	return slog.New(handler{console: c, unwanted: unwanted})
}

// connectives make a sentence of a message and these attributes. Any other follows as "; key: value".
var connectives = map[string]string{"wait": " for up to ", "reason": ": "}

type handler struct {
	console  *Console
	attrs    []slog.Attr
	unwanted []string
}

func (h handler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (h handler) Handle(_ context.Context, r slog.Record) error {
	if slices.Contains(h.unwanted, r.Message) {
		return nil
	}
	r = r.Clone()
	r.AddAttrs(h.attrs...)
	message := r.Message
	for attr := range r.Attrs {
		message += cmp.Or(connectives[attr.Key], "; "+attr.Key+": ") + attr.Value.String()
	}
	if r.Level >= slog.LevelWarn {
		h.console.Warn(message)
	} else {
		h.console.Say(message)
	}
	return nil
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h handler) WithGroup(string) slog.Handler { return h }

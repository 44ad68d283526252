package view

import (
	"fmt"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/record"
)

// A Waiter is the JSON form of one call in a lock's queue.
type Waiter struct {
	ID         string    `json:"id"`
	Who        string    `json:"who"`
	Operation  string    `json:"operation"`
	Since      time.Time `json:"since,omitzero"`
	AgeSeconds *int64    `json:"age_seconds,omitempty"`
}

// Waiting returns the JSON form of a lock's queue. The result is never nil.
func Waiting(queue []record.Waiter, now time.Time) []Waiter {
	waiting := []Waiter{}
	for _, w := range queue {
		out := Waiter{ID: w.ID, Who: w.Who, Operation: w.Operation, Since: encodable(w.Since)}
		if !out.Since.IsZero() {
			out.AgeSeconds = new(int64(max(now.Sub(w.Since), 0).Seconds()))
		}
		waiting = append(waiting, out)
	}
	return waiting
}

// WaitingRows returns the waiters as rows to follow those of Details.
func WaitingRows(waiting []Waiter) (rows [][]console.Cell) {
	name := "Waiting:"
	for i, w := range waiting {
		line := fmt.Sprintf("%d. %s", i+1, w.Who)
		if w.Operation != "" {
			line += " (" + w.Operation + ")"
		}
		if w.AgeSeconds != nil {
			line += ", for " + Duration(time.Duration(*w.AgeSeconds)*time.Second)
		}
		rows, name = append(rows, console.Cells(name, line)), ""
	}
	return rows
}

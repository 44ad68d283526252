package doctor

import (
	"slices"
	"strings"

	"github.com/statelock/statelock/internal/protocol"
)

// A Status is the outcome of a check.
type Status string

// The statuses. Failed means that locks do not work.
const (
	OK         Status = "ok"
	Warning    Status = "warning"
	Failed     Status = "failed"
	NotChecked Status = "not_checked"
)

// A PromiseStatus says how far a promise holds.
type PromiseStatus string

// The statuses of a promise.
const (
	Holds   PromiseStatus = "holds"
	Limited PromiseStatus = "limited"
	Broken  PromiseStatus = "broken"
	Unknown PromiseStatus = "not_checked"
)

// A Report is what doctor found. Its JSON names are a promise to scripts.
type Report struct {
	// Verdict is OK or Warning only if a real lock worked and no check failed.
	Verdict  Status        `json:"verdict"`
	Bucket   string        `json:"bucket"`
	Key      string        `json:"key,omitempty"`
	Table    string        `json:"table,omitempty"`
	Mode     protocol.Mode `json:"mode"`
	Scratch  string        `json:"scratch"`
	Checks   []Check       `json:"checks"`
	Promises []Promise     `json:"promises"`
	// Leftovers says what of the scratch keys could not be removed.
	Leftovers []string `json:"leftovers"`
}

// A Check is one finding, and what to change about it.
type Check struct {
	ID     string `json:"id"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Advice string `json:"advice,omitempty"`

	impacts []impact
}

// A Promise is one of the library's guarantees, and how far it holds on this store.
type Promise struct {
	Number int           `json:"number"`
	Name   string        `json:"name"`
	Status PromiseStatus `json:"status"`
	Detail string        `json:"detail,omitempty"`
}

// The promises' numbers.
const (
	exclusion = iota + 1
	noAccident
	noForeignRemoval
	onlyLeasesExpire
	noLostUpdate
	noGuess
)

// An impact is what a finding does to a promise.
type impact struct {
	promise int
	status  PromiseStatus
	why     string
}

func passed(detail string) Check { return Check{Status: OK, Detail: detail} }

func skipped(why string) Check { return Check{Status: NotChecked, Detail: why} }

func warning(detail, advice string) Check {
	return Check{Status: Warning, Detail: detail, Advice: advice}
}

func failure(detail, advice string) Check {
	return Check{Status: Failed, Detail: detail, Advice: advice}
}

func (c Check) limits(promise int, why string) Check {
	c.impacts = append(c.impacts, impact{promise, Limited, why})
	return c
}

func (c Check) breaks(promise int, why string) Check {
	c.impacts = append(c.impacts, impact{promise, Broken, why})
	return c
}

// Count returns how many checks have this status.
func (r *Report) Count(status Status) (n int) {
	for _, c := range r.Checks {
		if c.Status == status {
			n++
		}
	}
	return n
}

func (r *Report) status(id string) Status {
	if i := slices.IndexFunc(r.Checks, func(c Check) bool { return c.ID == id }); i >= 0 {
		return r.Checks[i].Status
	}
	return NotChecked
}

// conclude draws the verdict and the promises from the checks.
func (r *Report) conclude() {
	switch {
	case r.Count(Failed) > 0:
		r.Verdict = Failed
	case r.status("lock") != OK:
		r.Verdict = NotChecked
	case r.Count(Warning) > 0:
		r.Verdict = Warning
	default:
		r.Verdict = OK
	}
	inLockStores := func(names ...string) (ids []string) {
		for _, name := range names {
			if r.Mode != protocol.ModeDynamoDB {
				ids = append(ids, "s3."+name)
			}
			if r.Mode != protocol.ModeS3 {
				ids = append(ids, "dynamodb."+name)
			}
		}
		return ids
	}
	leases := inLockStores("swap")
	if r.Mode != protocol.ModeDynamoDB {
		leases = append(leases, "s3.clock")
	}
	r.Promises = []Promise{
		r.promise(exclusion, "Exclusion", inLockStores("create", "race")),
		r.promise(noAccident, "No lock by accident", inLockStores("get", "delete")),
		r.promise(noForeignRemoval, "No one else's lock is removed", inLockStores("conditional_delete")),
		r.promise(onlyLeasesExpire, "Only a lease expires", leases),
		r.promise(noLostUpdate, "No silent lost update", []string{"s3.create", "s3.swap"}),
		r.promise(noGuess, "No guess", inLockStores("get")),
	}
}

// promise holds only if every check that it depends on was made, and none limits or breaks it.
func (r *Report) promise(number int, name string, dependsOn []string) Promise {
	reasons := map[PromiseStatus][]string{}
	for _, c := range r.Checks {
		for _, i := range c.impacts {
			if i.promise == number && !slices.Contains(reasons[i.status], i.why) {
				reasons[i.status] = append(reasons[i.status], i.why)
			}
		}
	}
	notTried := slices.DeleteFunc(dependsOn, func(id string) bool { return r.status(id) != NotChecked })
	if len(notTried) > 0 {
		reasons[Unknown] = []string{"not tried: " + strings.Join(notTried, ", ")}
	}
	for _, status := range []PromiseStatus{Broken, Unknown, Limited} {
		if why := reasons[status]; len(why) > 0 {
			return Promise{Number: number, Name: name, Status: status, Detail: strings.Join(why, "; ")}
		}
	}
	return Promise{Number: number, Name: name, Status: Holds}
}

package bench_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

const shownHolds = 20

// A past is a versioned bucket that is being given a history.
type past struct {
	clients.Sandbox
	client *s3.Client
	proxy  *faultproxy.Proxy
}

func newPast(b *testing.B) *past {
	p := &past{Sandbox: clients.NewSandbox(b, clients.Lockfile, testbed.Versioned)}
	p.client, p.proxy = p.Servers.S3.S3Client(b), p.ProxyS3()
	p.proxy.SetDelay(roundTrip)
	return p
}

// hold leaves a lock, its renewals and its delete marker.
func (p *past) hold(key string, id, renewals int, writes bool) {
	record := clients.TerraformLock(fmt.Sprint(id), "runner@build", 0)
	for serial := range 1 + renewals {
		testbed.Must(p, p.PutObject(key+".tflock", fmt.Sprintf(`%s,"Statelock":{"Serial":%d}}`, strings.TrimSuffix(record, "}"), serial)))
	}
	if writes {
		testbed.Must(p, p.PutObject(key, `{"version":4}`))
	}
	_, err := p.client.DeleteObject(p.Context(), &s3.DeleteObjectInput{Bucket: &p.Bucket, Key: new(key + ".tflock")})
	testbed.Must(p, err)
}

// show runs lockctl history, and returns its time and how many versions it read.
func (p *past) show(holds int) (elapsed time.Duration, reads int) {
	p.proxy.ResetLog()
	var shown clients.Result
	elapsed = timed(func() { shown = p.RunCommand(0, "history", key) })
	testbed.Equal(p, "the holds", strings.Count(shown.Stdout, "released"), holds)
	return elapsed, len(p.proxy.Log(faultproxy.S3(http.MethodGet, ".tflock")))
}

// BenchmarkHistory shows the last 20 holds, in turn with 1,000 and with 10,000 of the
// lockfile's versions and markers behind them. It compares the medians.
func BenchmarkHistory(b *testing.B) {
	var pasts [2]*past
	for i, behind := range []int{1_000, 10_000} {
		pasts[i] = newPast(b)
		for id := range behind/2 + shownHolds {
			pasts[i].hold(key, id, 0, id >= behind/2 || id%10 == 0)
		}
	}
	var times [2][]time.Duration
	for range 15 {
		for i, p := range pasts {
			elapsed, _ := p.show(shownHolds)
			times[i] = append(times[i], elapsed)
		}
	}
	ratio := float64(median(times[1])) / float64(median(times[0]))
	report(b, milliseconds(median(times[0])), "ms-at-1000", true)
	report(b, milliseconds(median(times[1])), "ms-at-10000", true)
	report(b, ratio, "times", ratio <= 2)
}

// BenchmarkHistoryOfALongHold counts the versions that are read of a hold with 1,000 renewals.
func BenchmarkHistoryOfALongHold(b *testing.B) {
	p := newPast(b)
	p.hold(key, 0, 1000, true)
	elapsed, reads := p.show(1)
	report(b, milliseconds(elapsed), "ms", true)
	report(b, float64(reads), "reads", reads <= 10)
}

// BenchmarkTimeline shows the last 20 holds of 200 states under one prefix. Its baseline is
// lockctl history on each state in turn, of which it runs a tenth.
func BenchmarkTimeline(b *testing.B) {
	const states = 200
	p := newPast(b)
	for id := range 3 * states {
		p.hold(fmt.Sprint("prod/", id%states), id, 0, true)
	}
	clients.BuildLockctl(b)
	var shown clients.Result
	timeline := timed(func() { shown = p.RunCommand(0, "history", "prod/") })
	testbed.Equal(p, "the holds", strings.Count(shown.Stdout, "released"), shownHolds)
	loop := 10 * timed(func() {
		for state := range states / 10 {
			p.RunCommand(0, "history", fmt.Sprint("prod/", state))
		}
	})
	report(b, milliseconds(loop), "ms-loop", true)
	report(b, milliseconds(timeline), "ms", timeline < loop/10)
}

//go:build long

// Package soak_test has many processes add to one counter while things break.
package soak_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
	"github.com/statelock/statelock/lock"
)

var length = flag.Duration("soak", 0, "run the full soak, this long in each mode; the default is a short one in dual mode")

func TestMain(m *testing.M) {
	if encodedJob := os.Getenv(workerVariable); encodedJob != "" {
		fmt.Fprintln(os.Stderr, work(encodedJob))
		os.Exit(1)
	}
	os.Exit(testbed.Main(m))
}

func TestNoAcknowledgedWriteIsLostAndNoLeaseStaysStuck(t *testing.T) {
	modes, workers, duration := clients.Modes, 32, *length
	if duration == 0 {
		modes, workers, duration = []clients.Mode{clients.Dual}, 6, 20*time.Second
	}
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) {
			s := newSoak(t, mode, workers)
			s.run(workers, duration)
			s.check()
		})
	}
}

// A soak is one run in one mode.
type soak struct {
	*testing.T
	job     job
	store   *testbed.Server
	proxies []*faultproxy.Proxy
	servers *testbed.Servers
	client  *clients.Client
	// killNext has the next process that takes the lock killed.
	killNext atomic.Bool

	mu           sync.Mutex
	events       map[string]int
	acknowledged []acknowledgement
}

type acknowledgement struct {
	writer string
	serial int
}

func newSoak(t *testing.T, mode clients.Mode, workers int) *soak {
	s := &soak{T: t, store: testbed.NewMinIO(t, testbed.MinIOOptions{}), events: map[string]int{}}
	table := testbed.NewDynalite(t, testbed.DynaliteOptions{})
	s.proxies = []*faultproxy.Proxy{faultproxy.New(t, s.store.Endpoint), faultproxy.New(t, table.Endpoint)}
	s.servers = &testbed.Servers{S3: s.store.Via(s.proxies[0].URL), DynamoDB: table.Via(s.proxies[1].URL)}
	s.job = job{Bucket: s.store.Bucket(t), UseLockfile: mode != clients.Table, Think: time.Duration(workers) * 200 * time.Millisecond}
	if mode != clients.Lockfile {
		s.job.Table = table.Table(t)
	}
	t.Setenv("AWS_ENDPOINT_URL_S3", s.servers.S3.Endpoint)
	t.Setenv("AWS_ENDPOINT_URL_DYNAMODB", s.servers.DynamoDB.Endpoint)
	s.client = clients.New(t, tools.Terraform, clients.Backend{Servers: s.servers, Bucket: s.job.Bucket, Key: key, Table: s.job.Table, Mode: mode})
	s.client.Init(t)
	return s
}

func (s *soak) count(event string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events[event]++
}

func (s *soak) run(workers int, duration time.Duration) {
	for _, proxy := range s.proxies {
		s.disturb(proxy)
		defer proxy.Clear()
	}
	ctx, cancel := context.WithTimeout(s.Context(), duration)
	defer cancel()
	var group sync.WaitGroup
	for i := range workers {
		group.Go(func() {
			for life := 0; ctx.Err() == nil && !s.Failed(); life++ {
				s.runWorker(ctx, fmt.Sprintf("w%d.%d", i, life))
			}
		})
	}
	group.Go(func() { every(ctx, 0, s.plan) })
	group.Go(func() { every(ctx, 4*lease, func() { s.killNext.Store(true) }) })
	group.Go(func() {
		every(ctx, min(duration*2/3, 35*time.Second), func() {
			s.count("minio-restart")
			if err := s.store.Restart(); err != nil {
				s.Error(err)
			}
		})
	})
	group.Wait()
}

func every(ctx context.Context, interval time.Duration, do func()) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(interval):
			do()
		}
	}
}

// disturb has each of these befall one request in 200.
func (s *soak) disturb(proxy *faultproxy.Proxy) {
	proxy.SetLogging(false)
	for _, action := range []faultproxy.Action{
		faultproxy.Cut(), faultproxy.ForwardThenCut(),
		faultproxy.Answer(faultproxy.Error(http.StatusServiceUnavailable, "SlowDown")),
		faultproxy.ForwardThenAnswer(faultproxy.Error(http.StatusInternalServerError, "InternalError")),
	} {
		proxy.Add(faultproxy.Rule{
			Match: func(faultproxy.Request) bool { return rand.N(200) == 0 }, Times: faultproxy.Always,
			Do: action, Before: func(faultproxy.Request) { s.count("fault") },
		})
	}
}

// runWorker returns when the worker has been killed, as it is at the end of ctx.
func (s *soak) runWorker(ctx context.Context, name string) {
	j := s.job
	j.Name = name
	encodedJob, _ := json.Marshal(j)
	reports, writer, err := os.Pipe()
	if err != nil {
		s.Error(err)
		return
	}
	defer reports.Close()
	var stderr strings.Builder
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stdout, cmd.Stderr = append(s.servers.Env(), workerVariable+"="+string(encodedJob)), writer, &stderr
	process, err := tools.Start(cmd)
	_ = writer.Close()
	if err != nil {
		s.Error(err)
		return
	}
	defer context.AfterFunc(ctx, process.Kill)()

	for lines := bufio.NewScanner(reports); lines.Scan(); {
		event, number, _ := strings.Cut(lines.Text(), " ")
		s.count(event)
		if serial, err := strconv.Atoi(number); err == nil {
			s.mu.Lock()
			s.acknowledged = append(s.acknowledged, acknowledgement{name, serial})
			s.mu.Unlock()
		}
		if event == "holding" && s.killNext.CompareAndSwap(true, false) {
			time.Sleep(rand.N(15 * time.Millisecond))
			process.Kill()
			s.count("holder-killed")
		}
	}
	if process.ExitCode() != -1 || strings.Contains(stderr.String(), "DATA RACE") {
		s.Errorf("worker %s failed:\n%s", name, &stderr)
	}
}

// plan has Terraform take the lock. Faults can make it leave the lock behind, and
// then this does an operator's job: Terraform's are the only locks without a lease.
func (s *soak) plan() {
	if s.client.Run(s, "plan", "-input=false", "-lock-timeout=3s").ExitCode == 0 {
		s.count("terraform-planned")
		return
	}
	s.count("terraform-failed")
	b, err := s.job.open(s.Context())
	if err != nil {
		s.Error(err)
		return
	}
	defer b.Close()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Second) {
		var entry lock.Entry
		if entry, err = b.Locker().Inspect(s.Context(), key); err != nil {
			continue
		}
		entry.Records = slices.DeleteFunc(entry.Records, func(r lock.Record) bool { return r.Lease > 0 })
		if len(entry.Records) == 0 {
			return
		}
		s.count("terraform-lock-broken")
		err = b.Locker().ForceUnlock(s.Context(), entry)
	}
	s.Errorf("clearing Terraform's lock: %v", err)
}

func (s *soak) check() {
	s.Logf("events: %v", s.events)
	b, err := s.job.open(s.Context())
	if err != nil {
		s.Fatal(err)
	}
	defer b.Close()
	// Every worker is dead now, some of them with the lock.
	last, err := b.Lock(s.Context(), "default", lock.Request{Lease: time.Minute, Wait: time.Minute})
	if err != nil {
		s.Fatalf("a lock stayed stuck: %v", err)
	}
	data, err := last.Read(s.Context())
	if err := errors.Join(err, last.Unlock(s.Context())); err != nil {
		s.Fatal(err)
	}
	c, err := parseCounter(data)
	writers := strings.Fields(c.Outputs.Writers.Value)
	if err != nil || len(writers) != c.Serial || len(s.acknowledged) == 0 {
		s.Fatalf("after %d acknowledged writes the state is %s (%v)", len(s.acknowledged), data, err)
	}
	seen := map[int]bool{}
	for _, a := range s.acknowledged {
		if seen[a.serial] || a.serial > len(writers) || writers[a.serial-1] != a.writer {
			s.Errorf("write %d by %s was acknowledged, and is lost", a.serial, a.writer)
		}
		seen[a.serial] = true
	}
	s.Logf("the counter is %d, of which %d were acknowledged", c.Serial, len(s.acknowledged))
	s.client.MustRun(s, "plan", "-input=false")

	for _, event := range []string{"took-over", "holder-killed", "minio-restart", "fault", "terraform-planned"} {
		if *length >= time.Minute && s.events[event] == 0 {
			s.Errorf("the run had no %s, so it proves too little", event)
		}
	}
}

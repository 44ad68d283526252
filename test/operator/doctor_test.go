package operator_test

import (
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
)

type report struct {
	Verdict string  `json:"verdict"`
	Bucket  string  `json:"bucket"`
	Key     string  `json:"key"`
	Table   string  `json:"table"`
	Mode    string  `json:"mode"`
	Scratch string  `json:"scratch"`
	Checks  []check `json:"checks"`
	// Promises are in order of their numbers.
	Promises []struct {
		Number int    `json:"number"`
		Name   string `json:"name"`
		Status string `json:"status"`
		Detail string `json:"detail"`
	} `json:"promises"`
	Leftovers []string `json:"leftovers"`
}

type check struct {
	ID     string `json:"id"`
	Status string `json:"status"`
	Detail string `json:"detail"`
	Advice string `json:"advice"`
}

func (r report) check(id string) check {
	if i := slices.IndexFunc(r.Checks, func(c check) bool { return c.ID == id }); i >= 0 {
		return r.Checks[i]
	}
	return check{Status: "absent"}
}

func (b *sandbox) doctor(code int, key string, args ...string) report {
	b.Helper()
	return testbed.DecodeJSON[report](b, b.RunCommand(code, "doctor", key, append(args, "--json")...).Stdout)
}

func (b *sandbox) wantChecks(r report, status string, ids ...string) {
	b.Helper()
	for _, id := range ids {
		if got := r.check(id); got.Status != status {
			b.Errorf("check %s is %+v, want %s", id, got, status)
		}
	}
}

// wantPromises takes the six statuses, in order.
func (b *sandbox) wantPromises(r report, statuses string) {
	b.Helper()
	var got []string
	for _, p := range r.Promises {
		got = append(got, p.Status)
	}
	if strings.Join(got, " ") != statuses {
		b.Errorf("the promises are %+v, want %s", r.Promises, statuses)
	}
}

func TestDoctorPassesMinIOWithAWarningAndLeavesAHeldStateAlone(t *testing.T) {
	inEveryMode(t, func(b *sandbox) {
		b.RunCommand(0, "lock", key)
		before := b.contents()
		r := b.doctor(0, key)
		if r.Verdict != "warning" || r.Bucket != b.Bucket || r.Key != key || r.Leftovers == nil || len(r.Leftovers) > 0 {
			b.Errorf("got %+v", r)
		}
		for _, c := range r.Checks {
			if want := c.ID == "s3.swap_absent" || c.ID == "s3.conditional_delete"; want != (c.Status == "warning") || !want && c.Status != "ok" {
				b.Errorf("got %+v", c)
			}
		}
		if b.Mode == clients.Table {
			b.wantPromises(r, "holds holds holds holds holds holds")
		} else {
			b.wantPromises(r, "holds limited limited holds holds holds")
		}
		if after := b.contents(); !slices.Equal(before, after) {
			b.Errorf("there was %q, and now there is %q", before, after)
		}
	})
}

func TestDoctorEndsWithWhatToChangeAndTheVerdict(t *testing.T) {
	t.Parallel()
	b := emptySandbox(t, testbed.Shared(t), clients.Dual)
	out := b.RunCommand(3, "doctor", key).Stdout
	testbed.WantText(b, out, "s3.delete and 13 more")
	_, end, _ := strings.Cut(out, "To make locks work:\n")
	testbed.WantText(b, end, "lockctl setup s3://"+b.Bucket+"/"+key+" --table "+b.Table, "Locks DO NOT WORK", "the bucket does not exist")
	b.wantChecks(b.doctor(3, key), "failed", "s3.list", "dynamodb.status")

	b.RunCommand(0, "setup", key)
	testbed.WantText(b, b.RunCommand(0, "doctor", key).Stdout, "About the warnings:\n- s3.swap_absent: ", "Locks work on s3://"+b.Bucket+"/"+key+" in mode dual")
}

func TestDoctorTakesItsSettingsFromADirectory(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	proxy := b.ProxyS3()
	c := b.client(tools.Terraform, map[string]string{"encrypt": "true"})
	r := testbed.DecodeJSON[report](b, clients.WantExit(b, 0, clients.Run(b, c.Lockctl(b, "doctor", "--json", "--workspace", "blue"))).Stdout)
	if r.Mode != "dual" || r.Table != b.Table || r.Key != "env:/blue/"+key {
		t.Errorf("got %+v", r)
	}
	for _, write := range proxy.Log(faultproxy.Writes) {
		if !strings.HasPrefix(write.Path, "/"+b.Bucket+"/"+r.Key+".lockctl-scratch-") ||
			write.Method == http.MethodPut && write.Header.Get("X-Amz-Server-Side-Encryption") == "" {
			t.Errorf("%v is not an encrypted write to a scratch key", write)
		}
	}
	b.wantEmpty()
}

func TestDoctorSaysThatADirectoryWithNoLockExcludesNobody(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	c := b.client(tools.Terraform, map[string]string{"use_lockfile": "false"})
	r := testbed.DecodeJSON[report](b, clients.WantExit(b, 0, clients.Run(b, c.Lockctl(b, "doctor", "--json"))).Stdout)
	b.wantChecks(r, "warning", "backend")
	b.wantPromises(r, "broken limited limited holds holds holds")
}

func TestDoctorFailsMinIOIfItIsDeclaredTrusted(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	r := b.doctor(3, key, "--backend-config", "trust_store=true")
	testbed.WantText(b, r.check("s3.trust").Advice, "Remove trust_store")
	b.wantPromises(r, "holds broken broken holds holds holds")
	b.wantEmpty()
}

func TestDoctorFailsATableWithAnotherSchema(t *testing.T) {
	t.Parallel()
	for name, keys := range wrongSchemas {
		t.Run(name, func(t *testing.T) {
			if name != "another name" {
				testbed.OnlyLong(t)
			}
			t.Parallel()
			b := newSandbox(t, clients.Table)
			b.useTableKeyed(keys)
			r := b.doctor(3, key)
			b.wantChecks(r, "failed", "dynamodb.schema")
			b.wantChecks(r, "not_checked", "dynamodb.put", "lock")

			b.ProxyTable().Add(always(faultproxy.Operation("DescribeTable"), tableDenied))
			b.wantChecks(b.doctor(3, key), "failed", "dynamodb.schema")
			b.wantEmpty()
		})
	}
}

func TestDoctorJudgesWhatTheServicesSayOfThemselves(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	describe := faultproxy.Operation("DescribeTable")
	for name, c := range map[string]struct {
		rule                         faultproxy.Rule
		code                         int
		id, status, detail, promises string
	}{
		"a global table": {
			always(describe, described(`"TableStatus":"ACTIVE","GlobalTableVersion":"2019.11.21","Replicas":[{"RegionName":"eu-west-1"}]`)),
			0, "dynamodb.global", "warning", "eu-west-1", "limited holds holds holds holds holds",
		},
		"a table that has lost its key": {
			always(describe, described(`"TableStatus":"INACCESSIBLE_ENCRYPTION_CREDENTIALS"`)),
			3, "dynamodb.status", "failed", "INACCESSIBLE", "not_checked not_checked not_checked not_checked holds not_checked",
		},
		"items that expire": {
			always(faultproxy.Operation("DescribeTimeToLive"), tableAnswer(`{"TimeToLiveDescription":{"TimeToLiveStatus":"ENABLED","AttributeName":"ttl"}}`)),
			0, "dynamodb.ttl", "warning", "ttl", "holds holds holds limited holds holds",
		},
		"a replicated bucket": {
			always(hasQuery("replication"), faultproxy.Answer(faultproxy.Reply{Status: http.StatusOK, Body: "<ReplicationConfiguration><Rule>" +
				"<Status>Enabled</Status><Destination><Bucket>arn:aws:s3:::copy</Bucket></Destination></Rule></ReplicationConfiguration>"})),
			0, "s3.replication", "warning", "arn:aws:s3:::copy", "limited holds holds holds holds holds",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newSandbox(t, clients.Table)
			b.ProxyS3().Add(c.rule)
			b.ProxyTable().Add(c.rule)
			r := b.doctor(c.code, key)
			b.wantChecks(r, c.status, c.id)
			testbed.WantText(b, r.check(c.id).Detail, c.detail)
			b.wantPromises(r, c.promises)
		})
	}
}

func TestDoctorFailsAStoreThatLetsTwoRacersWin(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	// The creates before the race are left alone, so that only racers can find the fault.
	b.ProxyS3().Add(faultproxy.Rule{
		Match: faultproxy.HasHeader("If-None-Match"), Skip: 10,
		Do: faultproxy.Answer(faultproxy.Reply{Status: http.StatusOK, Header: http.Header{"Etag": {`"1"`}}}),
	})
	r := b.doctor(3, key)
	b.wantChecks(r, "ok", "s3.create")
	testbed.WantText(b, r.check("s3.race").Detail, "2 of 32 simultaneous clients")
	b.wantEmpty()
}

func TestDoctorDoesNotTakeAPassingFaultForAFinding(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	for _, proxy := range []*faultproxy.Proxy{b.ProxyS3(), b.ProxyTable()} {
		for _, skip := range []int{1, 2, 10, 10} {
			proxy.Add(faultproxy.Rule{Match: faultproxy.Writes, Skip: skip, Do: faultproxy.ForwardThenAnswer(serverError)})
		}
	}
	b.wantPromises(b.doctor(0, key), "holds limited limited holds holds holds")
	b.wantEmpty()
}

func TestDoctorGivesNoVerdictWithoutAnswers(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	for cause, spoil := range map[string]func(*sandbox){
		"cannot reach":                  func(b *sandbox) { b.Route.DynamoDB = b.Route.DynamoDB.Via(testbed.ClosedEndpoint()) },
		"credentials were not accepted": func(b *sandbox) { b.Route.S3 = b.Route.S3.Via(b.Route.S3.Endpoint); b.Route.S3.SecretKey = "wrong" },
		"InternalError": func(b *sandbox) {
			b.ProxyTable().Add(always(faultproxy.Operation("PutItem"), faultproxy.ForwardThenAnswer(serverError)))
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			b := newSandbox(t, clients.Dual)
			spoil(b)
			r := b.RunCommand(1, "doctor", key)
			testbed.WantText(b, r.Stderr, "no verdict", cause)
			if r.Stdout != "" {
				t.Errorf("it printed a report: %s", r.Stdout)
			}
			b.wantEmpty()
		})
	}
}

func TestAnInterruptLeavesNoScratchKey(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent an interrupt")
	}
	for name, c := range map[string]struct {
		command string
		rule    faultproxy.Rule
	}{
		"doctor's racers":     {"doctor", faultproxy.Rule{Match: faultproxy.S3(http.MethodPut, ".tflock"), Skip: 10}},
		"doctor's items":      {"doctor", faultproxy.Rule{Match: faultproxy.Operation("PutItem"), Skip: 1}},
		"doctor's trial lock": {"doctor", faultproxy.Rule{Match: faultproxy.All(faultproxy.Operation("PutItem"), faultproxy.BodyContains("lockctl trial"))}},
		"setup's trial lock":  {"setup", faultproxy.Rule{Match: faultproxy.Operation("PutItem")}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newSandbox(t, clients.Dual)
			arrived, signalled := make(chan struct{}), make(chan struct{})
			c.rule.After = func(faultproxy.Request, int) { close(arrived); <-signalled }
			s3, table := b.ProxyS3(), b.ProxyTable()
			s3.Add(c.rule)
			table.Add(c.rule)
			running := clients.Start(b, b.Command(c.command, key))
			select {
			case <-arrived:
			case <-running.Done():
				t.Fatalf("it ended first: %s", running.Output())
			}
			running.Signal(b, os.Interrupt)
			close(signalled)
			clients.WantExit(b, 130, running.Wait(b))
			b.wantEmpty()
		})
	}
}

func TestDoctorWarnsOfAWriteThatMayLandLater(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	late := b.ProxyS3().Add(faultproxy.Rule{Match: faultproxy.S3(http.MethodPut, ".tflock"), Do: faultproxy.HoldBack()})
	r := b.doctor(0, key)
	b.wantEmpty()
	_, err := late.Deliver()
	testbed.Must(b, err)
	testbed.WantText(b, strings.Join(r.Leftovers, "\n"), strings.Fields(b.contents()[0])[1]+" may still appear")
}

func TestDoctorNamesTheScratchKeysThatStay(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.Bucket = b.Servers.Bucket(t, testbed.ObjectLock)
	result := b.RunCommand(0, "doctor", key, "--json")
	r := testbed.DecodeJSON[report](b, result.Stdout)
	testbed.WantText(b, strings.Join(r.Leftovers, "\n"), "old versions", r.Scratch)
	testbed.WantText(b, result.Stderr, "scratch left behind", r.Scratch)
	if left := b.contents(); slices.ContainsFunc(left, func(s string) bool { return strings.HasPrefix(s, "object ") }) {
		t.Errorf("a scratch lock is still current: %q", left)
	}
}

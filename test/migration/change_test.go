package migration_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

// forEachVerb runs a test of what repair, seal and unseal have in common. The verbs take turns.
// Each locks many states at once with a 10 s lease, and on a busy machine the shared servers
// would answer all three too slowly for those leases to be renewed.
func forEachVerb(t *testing.T, test func(f *fleet, verb string)) {
	t.Parallel()
	for _, verb := range testbed.Sample(t, "repair", "seal", "unseal") {
		t.Run(verb, func(t *testing.T) { test(fleetOn(t, testbed.Shared(t)), verb) })
	}
}

// prepare fills an empty bucket with states that need the verb.
func (f *fleet) prepare(verb string, keys ...string) {
	f.Helper()
	f.healthy(keys...)
	switch verb {
	case "repair":
		for _, key := range keys {
			f.orphan(key)
		}
	case "unseal":
		f.migrate(0, "seal", "", "--yes")
	}
	f.resetLogs()
}

// wantDone checks that the verb is complete, that no lock is left, and that the state is as it was.
func (f *fleet) wantDone(verb string, keys ...string) {
	f.Helper()
	type evidence struct {
		key, state, lockfile, digest string
		item, sealed                 bool
	}
	for _, key := range keys {
		want := evidence{key: key, state: bodyOf(key), digest: sum(bodyOf(key))}
		if verb == "seal" {
			want.digest, want.item, want.sealed = "", true, true
		}
		wantEqual(f, evidence{key, f.Object(key), f.Object(key + ".tflock"), f.digest(key), f.Attribute(key, "Info") != "", f.sealed(key)}, want)
	}
}

func TestAKeyWithAStraySpaceIsNotSealedInPlaceOfTheRealOne(t *testing.T) {
	f := newFleet(t)
	f.healthy("app.tfstate")
	f.declare("stack", "app.tfstate ", `dynamodb_table = "`+f.Table+`"`)
	f.resetLogs()
	testbed.WantText(t, f.run(1, f.lockctl("migrate", "seal", "stack", "--yes")).Stderr, "white space")
	testbed.WantText(t, f.migrate(2, "status", "app.tfstate ").Stderr, "white space")
	f.wantNoWrites()

	f.orphan("gone ")
	f.wantLines(f.outcomes(0, "repair", "gone ", "--orphans", "--yes"), "gone  changed")
}

func TestAChangeKeepsToItsPrefixOrKeyAndCanBeRepeated(t *testing.T) {
	forEachVerb(t, func(f *fleet, verb string) {
		f.prepare(verb, "a/1.tfstate", "a/2.tfstate", "ab/1.tfstate", "b.tfstate", "b.tfstate2")
		f.wantLines(f.outcomes(0, verb, "a/", "--yes"), "a/1.tfstate changed", "a/2.tfstate changed")
		testbed.WantText(f, f.migrate(0, verb, "b.tfstate", "--yes").Output, "b.tfstate  "+verb+"ed", "1 state: 1 "+verb+"ed")
		f.wantDone(verb, "a/1.tfstate", "a/2.tfstate", "b.tfstate")
		f.wantLines(f.outcomes(0, verb, "", "--yes"),
			"a/1.tfstate unchanged", "a/2.tfstate unchanged", "ab/1.tfstate changed", "b.tfstate unchanged", "b.tfstate2 changed")
		f.resetLogs()
		testbed.WantText(f, f.migrate(0, verb, "").Stderr, "5 unchanged")
		f.wantNoWrites()
	})
}

func TestNothingChangesInADryRunOrWithoutConsent(t *testing.T) {
	forEachVerb(t, func(f *fleet, verb string) {
		f.prepare(verb, "a.tfstate")
		f.wantLines(f.outcomes(0, verb, "", "--dry-run", "--yes"), "a.tfstate planned")
		testbed.WantText(f, f.migrate(0, verb, "", "--dry-run").Stdout, "a.tfstate  to "+verb)
		testbed.WantText(f, f.migrate(2, verb, "").Stderr, "--yes")
		f.wantNoWrites()
	})
}

func TestLockedStatesAreSkippedAndReported(t *testing.T) {
	forEachVerb(t, func(f *fleet, verb string) {
		f.prepare(verb, "free.tfstate", "held.tfstate", "unreadable.tfstate")
		f.put("unreadable.tfstate.tflock", "")
		if verb == "unseal" {
			f.lockInBucket("held.tfstate", "the-id")
		} else {
			f.lockInTable("held.tfstate", "the-id")
		}
		f.wantLines(f.outcomes(75, verb, "", "--yes"), "free.tfstate changed", "held.tfstate locked", "unreadable.tfstate locked")
		testbed.WantText(f, f.migrate(75, verb, "", "--yes").Stderr, "the-id", "alice@build-1", "skipped 2 locked states")
		f.unlock("held.tfstate")
		f.unlock("unreadable.tfstate")
		f.wantLines(f.outcomes(0, verb, "", "--yes"), "free.tfstate unchanged", "held.tfstate changed", "unreadable.tfstate changed")
		f.wantDone(verb, "free.tfstate", "held.tfstate", "unreadable.tfstate")
	})
}

func TestALockTakenAtTheLastMomentIsRespected(t *testing.T) {
	forEachVerb(t, func(f *fleet, verb string) {
		f.prepare(verb, "a.tfstate")
		digest, theirs := f.digest("a.tfstate"), terraformLock("late")
		f.s3Proxy.Add(faultproxy.Rule{Match: faultproxy.Writes, Before: func(faultproxy.Request) {
			if err := f.PutObject("a.tfstate.tflock", theirs); err != nil {
				f.Error(err)
			}
		}})
		f.wantLines(f.outcomes(75, verb, "", "--yes"), "a.tfstate locked")
		wantEqual(f, []string{f.digest("a.tfstate"), f.Object("a.tfstate.tflock")}, []string{digest, theirs})
	})
}

func TestADigestChangesOnlyWhileBothKindsOfClientAreShutOut(t *testing.T) {
	forEachVerb(t, func(f *fleet, verb string) {
		f.prepare(verb, "a.tfstate")
		reached, proceed := make(chan struct{}, 8), make(chan struct{})
		defer close(proceed)
		writes := f.tableProxy.Add(faultproxy.Rule{
			Match: faultproxy.All(faultproxy.Writes, faultproxy.BodyContains("-md5")), Times: faultproxy.Always,
			Before: func(faultproxy.Request) { reached <- struct{}{}; <-proceed },
		})
		for running := clients.Start(f, f.command(verb, "", "--yes")); ; {
			select {
			case <-reached:
				testbed.WantText(f, f.Object("a.tfstate.tflock"), "lockctl migrate "+verb)
				testbed.WantText(f, f.Attribute("a.tfstate", "Info"), `"ID"`)
				proceed <- struct{}{}
			case <-running.Done():
				wantEqual(f, writes.Fired() > 0, true)
				f.wantDone(verb, "a.tfstate")
				return
			}
		}
	})
}

func TestStatesAreChangedInParallel(t *testing.T) {
	forEachVerb(t, func(f *fleet, verb string) {
		keys := numbered(8)
		f.prepare(verb, keys...)
		var waiting atomic.Int64
		together := make(chan struct{})
		f.s3Proxy.Add(faultproxy.Rule{Match: faultproxy.Writes, Times: len(keys), Before: func(faultproxy.Request) {
			if waiting.Add(1) == int64(len(keys)) {
				close(together)
			}
			select {
			case <-together:
			case <-time.After(8 * time.Second):
				f.Error("a state waited alone for its lockfile")
			}
		}})
		f.migrate(0, verb, "", "--yes")
		f.wantDone(verb, keys...)
	})
}

// atRequest adds a rule to both proxies that fires on the nth matching request to either.
func (f *fleet) atRequest(n int, match faultproxy.Matcher, do faultproxy.Action) (onS3, onTable *faultproxy.Fault) {
	var seen atomic.Int64
	rule := faultproxy.Rule{Do: do, Match: func(r faultproxy.Request) bool { return match(r) && seen.Add(1) == int64(n) }}
	return f.s3Proxy.Add(rule), f.tableProxy.Add(rule)
}

func TestAChangeKilledAtAnyRequestFinishesWhenRunAgain(t *testing.T) {
	forEachVerb(t, func(f *fleet, verb string) {
		// The run for the nth state is killed once its nth request has taken effect.
		keys := numbered(32)
		f.prepare(verb, keys...)
		var (
			killers sync.WaitGroup
			kills   atomic.Int64
		)
		for i, key := range keys {
			about := func(r faultproxy.Request) bool { return strings.Contains(r.Path+string(r.Body), key) }
			onS3, onTable := f.atRequest(i+1, about, faultproxy.ForwardThenHang())
			running := clients.Start(f, f.command(verb, key, "--yes"))
			killers.Go(func() {
				select {
				case <-onS3.Reached():
				case <-onTable.Reached():
				case <-running.Done():
					return
				}
				running.Kill()
				kills.Add(1)
			})
			if i%8 == 7 {
				killers.Wait()
			}
		}
		f.s3Proxy.Clear()
		f.tableProxy.Clear()
		if n := int(kills.Load()); n < 10 || n == len(keys) {
			f.Fatalf("%d of %d runs were killed, which does not cover a run's requests", n, len(keys))
		}
		for _, key := range keys {
			allowed := []string{"", sum(bodyOf(key))}
			if verb == "repair" {
				allowed = append(allowed, sum("an earlier state"))
			} else if verb == "unseal" && !f.sealed(key) {
				allowed = allowed[1:]
			}
			if digest := f.digest(key); !slices.Contains(allowed, digest) {
				f.Fatalf("the killed run left %s with the digest %q", key, digest)
			}
		}
		testbed.WantText(f, clients.Run(f, f.command("status", "")).Stdout, "rerun (")
		f.migrate(0, verb, "", "--yes")
		f.wantDone(verb, keys...)
	})
}

func TestAChangeSurvivesALostReplyToAnyWrite(t *testing.T) {
	forEachVerb(t, func(f *fleet, verb string) {
		keys := numbered(16)
		f.prepare(verb, keys...)
		for i, key := range keys {
			onS3, onTable := f.atRequest(i+1, faultproxy.Writes, faultproxy.ForwardThenCut())
			f.migrate(0, verb, key, "--yes")
			f.wantDone(verb, key)
			if onS3.Fired()+onTable.Fired() == 0 {
				wantEqual(f, i > 4, true)
				return
			}
		}
		f.Fatal("there are more writes than states to try them on")
	})
}

func TestTwoRunsAtOnceBothFinish(t *testing.T) {
	forEachVerb(t, func(f *fleet, verb string) {
		keys := numbered(12)
		f.prepare(verb, keys...)
		first, second := clients.Start(f, f.command(verb, "", "--yes")), clients.Start(f, f.command(verb, "", "--yes"))
		for _, result := range []clients.Result{first.Wait(f), second.Wait(f)} {
			if result.ExitCode != 0 {
				f.Error(result)
			}
		}
		f.wantDone(verb, keys...)
	})
}

func TestAFailureOnOneStateLeavesItUnlockedAndTheOthersDone(t *testing.T) {
	forEachVerb(t, func(f *fleet, verb string) {
		f.prepare(verb, "a.tfstate", "b.tfstate")
		f.tableProxy.Add(faultproxy.Rule{
			Match: faultproxy.All(faultproxy.Writes, faultproxy.BodyContains("a.tfstate-md5")), Times: faultproxy.Always,
			Do: faultproxy.Answer(faultproxy.Error(http.StatusBadRequest, "AccessDeniedException")),
		})
		testbed.WantText(f, f.migrate(1, verb, "", "--yes").Stderr, "could not "+verb+" a.tfstate", "dynamodb:DeleteItem")
		f.wantDone(verb, "b.tfstate")
		wantEqual(f, f.Object("a.tfstate.tflock"), "")
		wantEqual(f, f.sealed("a.tfstate"), verb == "unseal")
	})
}

func TestALockThatIsBrokenDuringAChangeIsReportedOnce(t *testing.T) {
	f := newFleet(t)
	const key = "a.tfstate"
	f.stale(key)
	var locked atomic.Bool
	f.tableProxy.Add(faultproxy.Rule{Match: faultproxy.Writes, After: func(faultproxy.Request, int) { locked.Store(true) }})
	f.tableProxy.Add(faultproxy.Rule{
		Match: faultproxy.All(faultproxy.BodyContains(key+"-md5"), func(faultproxy.Request) bool { return locked.Load() }),
		Before: func(faultproxy.Request) {
			if err := f.PutObject(key+".tflock", terraformLock("successor")); err != nil {
				f.Error(err)
			}
		},
	})
	wantEqual(f, strings.Count(f.migrate(1, "repair", key, "--yes").Stderr, "the lock was lost"), 1)
	wantEqual(f, f.digest(key), sum("an earlier state"))
	testbed.WantText(f, f.Object(key+".tflock"), "successor")
}

func TestOnlyRepairWithOrphansRemovesTheDigestOfAStateThatIsGone(t *testing.T) {
	f := newFleet(t)
	f.orphan("emptied.tfstate")
	f.put("emptied.tfstate", "")
	f.orphan("gone.tfstate")
	skipped := []string{"emptied.tfstate orphan", "gone.tfstate orphan"}
	f.wantLines(f.outcomes(0, "repair", "", "--yes"), skipped...)
	f.wantLines(f.outcomes(1, "seal", "", "--yes"), skipped...)
	testbed.WantText(f, f.migrate(0, "repair", "", "--yes").Stderr, "restore the state", "--orphans")
	f.wantNoWrites()
	f.wantLines(f.outcomes(0, "repair", "", "--yes", "--orphans"), "emptied.tfstate changed", "gone.tfstate changed")
	wantEqual(f, f.digest("emptied.tfstate")+f.digest("gone.tfstate"), "")
}

func TestEachStateIsJudgedAgainUnderItsLock(t *testing.T) {
	t.Parallel()
	const key = "a.tfstate"
	beforeLocking := func(f *fleet, body string) {
		f.s3Proxy.Add(faultproxy.Rule{Match: faultproxy.Writes, Before: func(faultproxy.Request) {
			if err := f.PutObject(key, body); err != nil {
				f.Error(err)
			}
		}})
	}
	t.Run("an orphan that is restored", func(t *testing.T) {
		f := newFleet(t)
		f.orphan(key)
		beforeLocking(f, "an earlier state")
		f.wantLines(f.outcomes(0, "repair", "", "--yes", "--orphans"), key+" unchanged")
		wantEqual(f, f.digest(key), sum("an earlier state"))
	})
	for verb, code := range map[string]int{"repair": 0, "seal": 1} {
		t.Run("a state that is emptied before "+verb, func(t *testing.T) {
			f := newFleet(t)
			f.stale(key)
			beforeLocking(f, "")
			f.wantLines(f.outcomes(code, verb, "", "--yes"), key+" orphan")
			wantEqual(f, f.digest(key), sum("an earlier state"))
		})
	}
}

func TestUnsealLeavesARightDigestWhateverHappenedUnderTheSeal(t *testing.T) {
	f := newFleet(t)
	f.declare("never", "never.tfstate", dual)
	f.healthy("written.tfstate", "kms.tfstate", "emptied.tfstate", "stray.tfstate")
	f.migrate(0, "seal", "", "--yes", "--config", ".")
	f.put("written.tfstate", "newer")
	f.put("kms.tfstate", "newer", underKMS)
	f.put("emptied.tfstate", "")
	f.orphan("stray.tfstate")

	testbed.WantText(f, f.migrate(0, "unseal", "", "--yes").Stderr, "5 unsealed")
	for key, want := range map[string]string{
		"written.tfstate": sum("newer"), "kms.tfstate": sum("newer"), "stray.tfstate": sum(bodyOf("stray.tfstate")), "emptied.tfstate": "", "never.tfstate": "",
	} {
		wantEqual(f, []string{key, f.digest(key), f.Attribute(key, "Info")}, []string{key, want, ""})
	}
}

func TestADigestThatAppearsUnderASealIsRemovedAndTheSealKept(t *testing.T) {
	f := newFleet(t)
	f.prepare("unseal", "a.tfstate")
	seal := f.Attribute("a.tfstate", "Info")
	for _, verb := range []string{"repair", "seal"} {
		f.orphan("a.tfstate")
		f.wantLines(f.outcomes(0, verb, "", "--yes"), "a.tfstate changed")
		wantEqual(f, []string{f.digest("a.tfstate"), f.Attribute("a.tfstate", "Info")}, []string{"", seal})
	}
}

func TestAChangeWarnsOnlyOfTheBackendsThatItWorksAgainst(t *testing.T) {
	f := newFleet(t)
	for name, locks := range map[string]string{"dual": dual, "lockfile": lockfileOnly, "none": "", "other": `dynamodb_table = "another"`, "table": tableOnly} {
		f.healthy(name)
		f.declare(name, name, locks)
	}
	warned := func(verb string) (keys []string) {
		for _, c := range decode[[]change](f, f.migrate(0, verb, "", "--config", ".", "--yes", "--json")) {
			if len(c.Warnings) > 0 {
				testbed.WantText(f, c.Warnings[0], c.Key+"/backend.tf:2")
				keys = append(keys, c.Key)
			}
		}
		return keys
	}
	f.wantLines(warned("seal"), "none", "other", "table")
	f.wantLines(warned("unseal"), "lockfile")
}

func TestManyWarningsAreCounted(t *testing.T) {
	f := newFleet(t)
	for _, key := range numbered(25) {
		f.declare(key, key, tableOnly)
	}
	shown := f.migrate(0, "seal", "", "--config", ".", "--dry-run").Stderr
	wantEqual(f, strings.Count(shown, "has no use_lockfile"), 20)
	testbed.WantText(f, shown, "and 5 more", "25 to seal")
}

func TestNoStateIsSealedOnAStoreWhoseLockfilesDoNotLock(t *testing.T) {
	t.Parallel()
	f := fleetOn(t, &testbed.Servers{S3: testbed.NewMinIO(t, testbed.MinIOOptions{Unsafe: true}), DynamoDB: testbed.Shared(t).DynamoDB})
	f.healthy("a.tfstate")
	f.wantLines(f.outcomes(1, "seal", "", "--yes"), "a.tfstate failed")
	f.wantDone("unseal", "a.tfstate")
}

func TestTheCommandsNeedOnlyTheDocumentedPermissionsInS3(t *testing.T) {
	testbed.OnlyLong(t)
	f := newFleet(t)
	f.stale("a.tfstate")
	as := func(statements string) {
		policy := fmt.Sprintf(`{"Version": "2012-10-17", "Statement": [
			{"Effect": "Allow", "Action": "s3:ListBucket", "Resource": "arn:aws:s3:::BUCKET"},
			{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::BUCKET/*"}%s]}`, statements)
		f.Route = testbed.Servers{S3: f.Servers.S3.User(t, strings.ReplaceAll(policy, "BUCKET", f.Bucket)), DynamoDB: f.Servers.DynamoDB}
	}
	as("")
	f.migrate(3, "status", "")
	testbed.WantText(f, f.migrate(1, "repair", "", "--yes").Stderr, "s3:PutObject")
	as(`, {"Effect": "Allow", "Action": ["s3:PutObject", "s3:DeleteObject"], "Resource": "arn:aws:s3:::BUCKET/*.tflock"}`)
	for _, verb := range []string{"repair", "seal", "unseal"} {
		f.migrate(0, verb, "", "--yes")
		f.wantDone(verb, "a.tfstate")
	}
}

func TestAWriteWithoutALockNeverLeavesAStaleDigestOfOurs(t *testing.T) {
	t.Parallel()
	for _, verb := range []string{"repair", "unseal"} {
		t.Run(verb, func(t *testing.T) {
			f := newFleet(t)
			f.prepare(verb, "a.tfstate")
			f.tableProxy.Add(faultproxy.Rule{Match: faultproxy.All(faultproxy.Writes, faultproxy.BodyContains("-md5")), Before: func(faultproxy.Request) {
				if err := f.PutObject("a.tfstate", "newer"); err != nil {
					f.Error(err)
				}
			}})
			testbed.WantText(f, f.migrate(1, verb, "", "--yes").Stderr, "takes no lock")
			wantEqual(f, []bool{f.digest("a.tfstate") == "", f.sealed("a.tfstate")}, []bool{true, verb == "unseal"})
		})
	}
}

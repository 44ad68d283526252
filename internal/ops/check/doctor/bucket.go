package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/ops/check/probe"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

// timeResolution is the precision of Date and Last-Modified.
const timeResolution = time.Second

func (c *checker) checkBucket(ctx context.Context) {
	var missing string
	if c.check(ctx, "s3.list", "", c.mayList) == Failed {
		missing = "there is no bucket"
	}
	// The conditions are tried on what the mode keeps in the bucket: lockfiles, or else states.
	states := c.placeChecker(probe.State, "state.", missing)
	if c.backend.Mode() == protocol.ModeDynamoDB {
		states.checkAccess(ctx)
		states.prefix = "s3."
		states.checkConditions(ctx)
	} else {
		lockfiles := c.placeChecker(probe.Lockfile, "s3.", missing)
		lockfiles.checkAccess(ctx)
		lockfiles.checkConditions(ctx)
		c.check(ctx, "s3.clock", lockfiles.skipReason, lockfiles.clock)
		states.checkAccess(ctx)
	}
	if c.backend.Bucket().Trusted() {
		c.check(ctx, "s3.trust", missing, func(context.Context) (Check, error) { return c.trust(), nil })
	}
	c.check(ctx, "s3.versioning", missing, c.versioning)
	c.check(ctx, "s3.replication", missing, c.replication)
	if c.backend.Bucket().MultiRegion() {
		c.record("s3.access_point", c.multiRegion())
	}
	if quirks := c.backend.Bucket().Quirks(); len(quirks) > 0 {
		c.record("s3.habits", passed(strings.Join(quirks, "; ")))
	}
}

func (c *checker) multiRegion() Check {
	found := warning(s3store.MultiRegionWarning, "Point every client at one bucket, by its own name.").
		breaks(noLostUpdate, "clients in different regions can write different copies of a state")
	if c.backend.Mode() == protocol.ModeS3 {
		found.Status = Failed
		found = found.breaks(exclusion, "clients in different regions can each hold the lock")
	}
	return found
}

func (c *checker) mayList(ctx context.Context) (Check, error) {
	switch err := c.scratch.List(ctx); {
	case errors.Is(err, lock.ErrNoBucket):
		return failure("the bucket does not exist", c.setupAdvice()), nil
	case probe.Denied(err):
		return warning("s3:ListBucket is denied", "Allow s3:ListBucket: Terraform and lockctl list need it, "+
			"and without it AWS answers a read of a free lock with 403."), nil
	default:
		return passed("the bucket exists, and s3:ListBucket is allowed"), err
	}
}

// clock renews a record and asks the store how old it is, as a contender for a lease does.
func (p *placeChecker) clock(ctx context.Context) (Check, error) {
	const slowTakeover = "Nothing is unsafe, but a dead holder's lease is taken over only by a client that waits for its whole length."
	key := p.scratch.Key()
	revision, err := p.write(ctx, key, "")
	if err != nil {
		return Check{}, err
	}
	first, err := p.store.Read(ctx, key)
	if err = cmp.Or(err, p.backend.Retry().Clock.Sleep(ctx, timeResolution+timeResolution/10)); err != nil {
		return Check{}, err
	}
	sent := time.Now()
	if _, err = p.write(ctx, key, revision); rejected(err) {
		return skipped("it needs a conditional overwrite"), nil
	} else if err != nil {
		return Check{}, err
	}
	renewed, err := p.store.Read(ctx, key)
	var detail string
	switch age := renewed.ReadAt.Sub(renewed.Modified); {
	case err != nil:
		return Check{}, err
	case renewed.ReadAt.IsZero() || renewed.Modified.IsZero():
		return warning("the store sends no Date, or no Last-Modified", slowTakeover), nil
	case age > time.Since(sent)+timeResolution:
		detail = fmt.Sprintf("Date is %v ahead of the Last-Modified of a new write", age)
	case !renewed.Modified.After(first.Modified):
		detail = "Last-Modified does not move when a lockfile is overwritten"
	case age < -timeResolution:
		return warning(fmt.Sprintf("Date is %v behind the Last-Modified of a new write", -age), "Synchronise the clocks of the store's nodes and proxies."), nil
	default:
		return passed("Date agrees with Last-Modified"), nil
	}
	return warning(detail, "Synchronise the clocks of the store's nodes and proxies. Until this passes, do not use leases, which lockctl wrap and run take.").
		breaks(onlyLeasesExpire, "a live lease can look expired, and be taken over"), nil
}

// trust checks that the store enforces the conditions that clients rely on unchecked, on AWS and under trust_store.
func (c *checker) trust() Check {
	var notPassed []string
	complete := true
	for _, name := range conditionChecks {
		status := c.report.status("s3." + name)
		complete = complete && status != NotChecked
		if status == Warning || status == Failed {
			notPassed = append(notPassed, "s3."+name)
		}
	}
	why, advice := "trust_store is set", "Remove trust_store."
	if c.backend.Bucket().OnAWS() {
		why, advice = "the endpoint is AWS's own", "Look for a proxy that drops If-Match or If-None-Match."
	}
	switch {
	case len(notPassed) == 0 && complete:
		return passed(why + ", and the store enforces every condition")
	case len(notPassed) == 0:
		return skipped(why + ", but not every condition was checked")
	}
	found := failure(why+", but the store did not pass "+strings.Join(notPassed, ", "), advice)
	for _, risk := range []struct {
		check   string
		promise int
		why     string
	}{
		{"s3.swap", noLostUpdate, "on a trusted store, a state is overwritten without being read first"},
		{"s3.create", noGuess, "on a trusted store, a client does not test conditional writes before it locks"},
		{"s3.swap_absent", noAccident, "on a trusted store, every renewal brings back a lock that was force-unlocked"},
		{"s3.conditional_delete", noForeignRemoval, "on a trusted store, a release removes whichever lock is there"},
		{"s3.swap", onlyLeasesExpire, "on a trusted store, a renewal overwrites whichever lock is there"},
	} {
		if slices.Contains(notPassed, risk.check) && (c.backend.Mode() != protocol.ModeDynamoDB || risk.promise == noLostUpdate) {
			found = found.breaks(risk.promise, risk.why)
		}
	}
	if c.backend.Mode() == protocol.ModeDynamoDB {
		found.Status = Warning // The locks are in the table.
	}
	return found
}

func (c *checker) versioning(ctx context.Context) (Check, error) {
	if c.backend.Bucket().Directory() {
		return warning("a directory bucket has no versioning, so an overwritten state cannot be recovered", "Back the states up elsewhere."), nil
	}
	status, err := c.backend.Bucket().Versioning(ctx)
	if err != nil {
		return skipIfRefused(err)
	}
	if status == s3store.VersioningEnabled {
		return passed("versioning is on"), nil
	}
	return warning("versioning is "+string(status)+", so an overwritten state cannot be recovered",
		"Turn versioning on, if the store has it: "+probe.VersioningCommand(c.backend.Bucket())), nil
}

func (c *checker) replication(ctx context.Context) (Check, error) {
	b := c.backend.Bucket()
	if b.Directory() {
		return passed("a directory bucket has no replication"), nil
	}
	destinations, err := b.Replicas(ctx)
	if err != nil {
		return skipIfRefused(err)
	}
	if len(destinations) == 0 {
		return passed("the bucket has no replication rule"), nil
	}
	return warning("the bucket replicates to "+strings.Join(destinations, ", "),
		"Point every client at this bucket, never at a replica. After a fail-over, expect copies of old lockfiles there.").
		limits(exclusion, "clients of a replica are not kept out"), nil
}

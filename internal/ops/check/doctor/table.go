package doctor

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/statelock/statelock/internal/ops/check/probe"
	"github.com/statelock/statelock/internal/store/awscall"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/lock"
)

const useAnotherTable = "Name another table, which lockctl setup can create: a table's key cannot be changed."

func (c *checker) checkTable(ctx context.Context) {
	var (
		table *ddbstore.Description
		// These are the two reasons for which table can be nil.
		missing, denied string
	)
	status := c.check(ctx, "dynamodb.status", "", func(ctx context.Context) (_ Check, err error) {
		switch table, err = c.backend.Table().Describe(ctx); {
		case errors.Is(err, lock.ErrNoTable):
			missing = "there is no table"
			return failure("the table does not exist in region "+c.backend.Table().Region(), c.setupAdvice()), nil
		case probe.Denied(err):
			denied = notAllowed(err)
		case err == nil:
			return c.tableStatus(table.Status), nil
		}
		return Check{}, err
	})
	schema := c.check(ctx, "dynamodb.schema", missing, func(ctx context.Context) (Check, error) { return c.schema(ctx, table) })
	var unusable string
	if status == Failed || schema == Failed {
		unusable = cmp.Or(missing, "the table cannot be used")
	}
	c.check(ctx, "dynamodb.global", cmp.Or(missing, denied), func(context.Context) (Check, error) { return global(table), nil })
	c.check(ctx, "dynamodb.ttl", unusable, c.timeToLive)
	items := c.placeChecker(probe.Item, "dynamodb.", unusable)
	items.checkAccess(ctx)
	c.check(ctx, "dynamodb.scan", unusable, c.mayScan)
	items.checkConditions(ctx)
}

func (c *checker) tableStatus(status ddbstore.Status) Check {
	detail := "the table is " + string(status)
	switch {
	case status.Serves():
		return passed(detail)
	case status == ddbstore.Creating || status == ddbstore.Deleting:
		return failure(detail, "Wait until a lock works: "+c.SetupCommand)
	}
	return failure(detail, "Restore the table, and its access to its KMS key.")
}

// schema checks the table's key. If the table could not be described, it reads an item,
// which DynamoDB refuses if the key is wrong.
func (c *checker) schema(ctx context.Context, table *ddbstore.Description) (Check, error) {
	if table != nil {
		if wrong := table.WrongSchema; wrong != nil {
			return failure(wrong.Error(), useAnotherTable), nil
		}
	} else if _, err := c.scratch.Store(probe.Item).Read(ctx, c.scratch.Key()); awscall.Code(err) == "ValidationException" {
		return failure(err.Error(), useAnotherTable), nil
	} else if errors.Is(err, lock.ErrNoTable) {
		return failure("the table does not exist, or is not ready", c.setupAdvice()), nil
	} else if err != nil {
		return Check{}, err
	}
	return passed("its only key is the string LockID"), nil
}

func global(table *ddbstore.Description) Check {
	if !table.Global {
		return passed("it is not a global table")
	}
	return warning("it is a global table, with replicas in "+cmp.Or(strings.Join(table.Replicas, ", "), "other regions"),
		"Point every client at the same region of the table.").
		limits(exclusion, "clients of another region's replica may not be kept out")
}

func (c *checker) timeToLive(ctx context.Context) (Check, error) {
	attribute, expire, err := c.backend.Table().ExpiryAttribute(ctx)
	if err != nil {
		return skipIfRefused(err)
	}
	if !expire {
		return passed("items do not expire"), nil
	}
	return warning("items expire by their attribute "+attribute, "Turn the table's TTL off. To free the locks of dead holders, use lockctl wrap.").
		limits(onlyLeasesExpire, "DynamoDB removes a lock or seal to which anything adds "+attribute), nil
}

func (c *checker) mayScan(ctx context.Context) (Check, error) {
	err := c.backend.Table().TryScan(ctx)
	if probe.Denied(err) {
		return warning("dynamodb:Scan is denied", "Locks do not need dynamodb:Scan; allow it for lockctl list, bulk unlock and migrate."), nil
	}
	return passed("dynamodb:Scan is allowed"), err
}

package setup

import (
	"context"
	"errors"
	"fmt"

	"github.com/statelock/statelock/internal/ops/check/probe"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/lock"
)

// lookAtTable finds out whether the table has to be created. If DescribeTable is denied,
// setup tries CreateTable anyway, which cannot harm a table that exists.
func (j *job) lookAtTable(ctx context.Context) error {
	table, err := j.backend.Table().Describe(ctx)
	switch {
	case errors.Is(err, lock.ErrNoTable):
		j.needTable, j.result.TableStatus = true, Adopted
	case probe.Denied(err):
		j.needTable = true
	case err != nil:
		return err
	case table.Status != ddbstore.Deleting:
		j.newTable = table.Status == ddbstore.Creating
		return checkSchema(table)
	}
	return nil
}

func checkSchema(table *ddbstore.Description) error {
	if err := table.WrongSchema; err != nil {
		return fmt.Errorf("%w; it was left as it is, so name another table", err)
	}
	return nil
}

// ensureTable returns nil once the table is worth trying a lock on.
func (j *job) ensureTable(ctx context.Context) error {
	if j.needTable {
		if err := j.createTable(ctx); err != nil {
			return err
		}
	}
	table, err := j.backend.Table().Describe(ctx)
	switch {
	case probe.Denied(err):
		return nil // A lock needs no description, and fails on a wrong schema.
	case errors.Is(err, lock.ErrNoTable) && !j.newTable:
		// It has been deleted since we first looked.
		j.needTable, j.result.TableStatus = true, Adopted
		return tableNotFound
	case err != nil:
		return err
	case table.Status == ddbstore.Deleting:
		j.newTable = false
		return tableDeleting
	}
	if err := checkSchema(table); err != nil {
		return err
	}
	if table.Status == ddbstore.Creating {
		j.newTable = true
		return tableCreating
	}
	if !table.Status.Serves() {
		return fmt.Errorf("table %s is %s; restore it, or name another table", j.backend.Table().Name(), table.Status)
	}
	return nil
}

func (j *job) createTable(ctx context.Context) error {
	t := j.backend.Table()
	err := t.Create(ctx)
	wasMissing := j.result.TableStatus == Adopted
	switch {
	case err == nil:
		j.newTable, j.result.TableStatus = true, Created
		j.Say("created table " + t.Name())
	case errors.Is(err, ddbstore.ErrBusy):
		j.newTable = true
	case probe.Denied(err) && !wasMissing:
		// It may well be there, and the lock will tell.
	default:
		return err
	}
	j.needTable = false
	return nil
}

package target

// CheckLockIsKnown refuses an s3:// target whose flags do not say how its state is locked. A
// command that writes the state must call it: leaving out a table would ignore a lock in
// that table, and leave a digest there that stops Terraform.
func (t *Target) CheckLockIsKnown() error {
	if t.Dir != "" || t.flags.Mode != "" || ModeOf(t.Config) != "" {
		return nil
	}
	return Usage("an s3:// target does not say how its state is locked; pass --table TABLE if its backend has a dynamodb_table, " +
		"and --mode s3 if it has none, or give its directory as the target")
}

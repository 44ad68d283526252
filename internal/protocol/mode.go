package protocol

// A Mode says which locks are taken: the lockfile, the table's item, or both.
type Mode string

// The modes, as lockctl names them.
const (
	ModeS3       Mode = "s3"
	ModeDynamoDB Mode = "dynamodb"
	ModeDual     Mode = "dual"
)

// ModeOf returns the mode that a backend's use_lockfile and dynamodb_table declare, or
// "" if they declare no lock.
func ModeOf(useLockfile bool, table string) Mode {
	switch {
	case useLockfile && table != "":
		return ModeDual
	case table != "":
		return ModeDynamoDB
	case useLockfile:
		return ModeS3
	}
	return ""
}

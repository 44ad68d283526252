package awscall

import "regexp"

// kmsRemedies are tried in order on the code and the message that a store passes on from KMS.
var kmsRemedies = []struct {
	cause  *regexp.Regexp
	remedy string
}{
	{regexp.MustCompile(`(?i)pending ?deletion`), "cancel its deletion, and enable it"},
	{regexp.MustCompile(`(?i)disabled`), "enable it"},
	{regexp.MustCompile(`(?i)not ?found|does not exist`), "check that it exists in this region and account, and that you may use it"},
	{regexp.MustCompile(`(?i)denied|not ?authorized`), "allow kms:GenerateDataKey and kms:Decrypt on it, in your policy and in the key's"},
}

// KMSRemedy says what to do about the KMS key that made a request fail with err.
func KMSRemedy(err error) string {
	for _, r := range kmsRemedies {
		if r.cause.MatchString(Code(err) + " " + Message(err)) {
			return r.remedy
		}
	}
	return "check that it is an enabled, symmetric key in this region"
}

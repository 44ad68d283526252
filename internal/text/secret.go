package text

import (
	"regexp"
	"strings"
)

// Redacted is printed in place of a secret.
const Redacted = "REDACTED"

// These two are the one list of what is secret. They match the names of backend arguments
// and of Go fields alike.
var (
	// secretName matches a name whose whole value is secret.
	secretName = regexp.MustCompile(`(?i)(access_?key(_?id)?|secret_?key|customer_?key|secret|token|password|external_?id)$`)
	// addressName matches a name whose value is an address, in which the user, the password
	// and the query are secret.
	addressName = regexp.MustCompile(`(?i)endpoint|proxy`)
)

var (
	address  = regexp.MustCompile(`^(\w+://|[^/\s]+:[^/\s]*@)`)
	userInfo = regexp.MustCompile(`(?s)^(\w+://)?.*@`)
	query    = regexp.MustCompile(`(?s)\?.+`)

	// assignment matches a name, the sign after it, and a quoted string, a function call up to
	// the end of its line, or a heredoc up to the first line that is one word in capitals.
	assignment = regexp.MustCompile(`(\w+)("?[ \t]*[=:][ \t]*)("(?:[^"\\\n]|\\.)*"|\w+\(.*|<<-?\w+\r?\n(?s:.*?)\n[ \t]*[A-Z_]+\r?(?m:$))`)
	urlInText  = regexp.MustCompile(`\w+://[^\s"]+`)
)

// MayBeSecret reports whether the backend argument of this name can hold a secret, in its
// value or in a field of its value.
func MayBeSecret(name string) bool {
	return secretName.MatchString(name) || addressName.MatchString(name) || strings.HasPrefix(name, "assume_role")
}

// Hide returns the value of a backend argument or a field as it may be printed. An empty
// value stays empty.
func Hide(name, value string) string {
	switch {
	case value != "" && secretName.MatchString(name):
		return Redacted
	case addressName.MatchString(name) || address.MatchString(value):
		return HideURL(value)
	}
	return value
}

// HideURL hides a URL's user, password and query. The URL need not be valid.
func HideURL(url string) string {
	return query.ReplaceAllString(userInfo.ReplaceAllString(url, "${1}"+Redacted+"@"), "?"+Redacted)
}

// HideArgument returns a -backend-config item, NAME=VALUE or a file's name, as it may be printed.
func HideArgument(item string) string {
	name, value, isPair := strings.Cut(item, "=")
	switch {
	case !isPair:
		return item
	case strings.HasPrefix(strings.TrimSpace(value), "{"):
		return name + "=" + HideInSource(value)
	}
	return name + "=" + Hide(strings.TrimSpace(name), value)
}

// HideInSource returns HCL or JSON text as it may be printed, as in a diff.
func HideInSource(source string) string {
	source = assignment.ReplaceAllStringFunc(source, func(match string) string {
		parts := assignment.FindStringSubmatch(match)
		name, sign, value := parts[1], parts[2], parts[3]
		switch {
		case value[0] == '"':
			return name + sign + `"` + Hide(name, value[1:len(value)-1]) + `"`
		case secretName.MatchString(name):
			return name + sign + `"` + Redacted + `"`
		}
		return name + sign + HideInSource(value)
	})
	return urlInText.ReplaceAllStringFunc(source, HideURL)
}

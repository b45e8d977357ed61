package link

import (
	"iter"
	"net/url"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
)

var errQueryScheme = command.Errorf("PASSQUERY is only for http and https, " +
	"since with another scheme a visitor's query could choose the recipient")

func (k link) checkQuery() error {
	if k.passesQuery && !strings.HasPrefix(k.url, "http://") && !strings.HasPrefix(k.url, "https://") {
		return errQueryScheme
	}
	return nil
}

// withQuery adds a visitor's parameters after the target's own, which they cannot replace.
// Each is decoded and encoded again, so all that a visitor can add is escaped text after a "?".
func withQuery(target, query string) string {
	address, fragment, hasFragment := strings.Cut(target, "#")
	_, own, hasQuery := strings.Cut(address, "?")
	taken := map[string]bool{}
	for name := range parametersOf(own) {
		taken[strings.ToLower(name)] = true
	}
	var result strings.Builder
	result.WriteString(address)
	separator := "?"
	if hasQuery {
		separator = "&"
	}
	for name, value := range parametersOf(query) {
		if !taken[strings.ToLower(name)] {
			result.WriteString(separator + url.QueryEscape(name) + "=" + url.QueryEscape(value))
			separator = "&"
		}
	}
	if hasFragment {
		result.WriteString("#" + fragment)
	}
	return result.String()
}

// parametersOf keeps the order of a query's parameters, which url.ParseQuery does not. A bad escape stays as text.
func parametersOf(query string) iter.Seq2[string, string] {
	decode := func(text string) string {
		if decoded, err := url.QueryUnescape(text); err == nil {
			return decoded
		}
		return text
	}
	return func(yield func(name, value string) bool) {
		for parameter := range strings.SplitSeq(query, "&") {
			name, value, _ := strings.Cut(parameter, "=")
			if name != "" && !yield(decode(name), decode(value)) {
				return
			}
		}
	}
}

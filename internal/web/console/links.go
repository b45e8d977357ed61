package console

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// A search reads so many links at a time. After searchTime it gives what it has, and the page goes on from there.
	searchSize = 1000
	searchTime = 500 * time.Millisecond
)

// listLinks has cursors of its own: one of LINK.SCAN's, and after a dash how many of that batch's keys have been shown.
func listLinks(a *asker, query url.Values) (json.RawMessage, error) {
	rest := []string{"COUNT", strconv.Itoa(pageSize + 1)}
	if part := query.Get("name"); part != "" {
		rest = []string{"COUNT", strconv.Itoa(searchSize), "MATCH", containing(part)}
	}
	rest = append(rest, options(query, "tag")...)

	cursor, shown, _ := strings.Cut(cursorIn(query), "-")
	var keys []string
	for skip, began := number(shown), time.Now(); ; skip = 0 {
		next, batch, err := a.list(append([]string{"LINK.SCAN", cursor}, rest...)...)
		if err != nil {
			return nil, err
		}
		batch = batch[min(skip, len(batch)):]
		if room := pageSize - len(keys); len(batch) > room {
			keys, cursor = append(keys, batch[:room]...), cursor+"-"+strconv.Itoa(skip+room)
			break
		}
		keys, cursor = append(keys, batch...), next
		if cursor == "0" || time.Since(began) > searchTime {
			break
		}
	}
	return encode(listing{cursor, a.rows(brief, "LINK.INFO", keys)}), nil
}

// containing gives the glob pattern for whatever has a text in it, with ASCII letters in either case.
func containing(part string) string {
	pattern := []byte{'*'}
	for _, b := range []byte(part) {
		switch lower := b | ('a' - 'A'); {
		case 'a' <= lower && lower <= 'z':
			pattern = append(pattern, '[', lower, lower-('a'-'A'), ']')
		case strings.IndexByte(`\*?[`, b) >= 0:
			pattern = append(pattern, '\\', b)
		default:
			pattern = append(pattern, b)
		}
	}
	return string(append(pattern, '*'))
}

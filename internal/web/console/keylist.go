package console

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nextid-project/nextid/internal/keyspace"
)

// A keyKind is a section of the page that lists keys.
type keyKind struct {
	describe string
	// columns name an entry's figures. The first gives the usual order, from the highest.
	columns []string
	rank    func(*asker) (_ ranking, readAt time.Time, _ error)
}

var (
	sequences = keyKind{"SEQ.INFO", []string{"used"}, rankSequences}
	locks     = keyKind{"LOCK.INFO", []string{"ends", "token"}, rankLocks}
	filters   = keyKind{"BF.STATS", []string{"full", "items", "rate", "bytes", "copies"}, rankFilters}
)

type keyListing struct {
	Rows   []row `json:"rows"`
	Offset int   `json:"offset"`
	Total  int   `json:"total"`
	IsCut  bool  `json:"is_cut"`
	// IsLimited says that the user may read only some keys.
	IsLimited bool `json:"is_limited"`
	// AgeMs is that of the names and their order. What the rows say is new.
	AgeMs int64 `json:"age_ms"`
}

// list gives a page of the keys that have a text in their names, in the order of a column.
func (kind keyKind) list(a *asker, query url.Values) (json.RawMessage, error) {
	all, readAt, err := kind.rank(a)
	if err != nil {
		return nil, err
	}
	part := query.Get("name")
	entries := a.visible(all.entries, part)
	slices.SortFunc(entries, kind.orderIn(query))
	names := namesOf(entries)
	// The key may be too new for the census, or past its limit, or a lock that SET made.
	if part != "" && !slices.Contains(names, part) && a.rows(brief, kind.describe, []string{part})[0].exists() {
		names = slices.Insert(names, 0, part)
	}
	offset := min(number(query.Get("offset")), max(len(names)-1, 0)/pageSize*pageSize)
	return encode(keyListing{
		Rows:   a.rows(lengthy, kind.describe, names[offset:min(len(names), offset+pageSize)]),
		Offset: offset, Total: len(names), IsCut: all.isCut, AgeMs: time.Since(readAt).Milliseconds(),
		IsLimited: !a.MayRead(a.login.User, ""), // Only a pattern for all keys covers the empty one.
	}), nil
}

func (kind keyKind) orderIn(query url.Values) func(a, b entry) int {
	column, sign := 0, -1
	if query.Has("sort") {
		column = slices.Index(kind.columns, query.Get("sort"))
	}
	if query.Get("order") == "ascending" {
		sign = 1
	}
	return byFigure(column, sign)
}

// visible copies the entries that have not expired, have a text in their names, and are the user's to read.
func (a *asker) visible(entries []entry, part string) (found []entry) {
	part, now := strings.ToLower(part), a.Keys.Keyspace.Clock.Now()
	for _, e := range entries {
		isLive := e.end == keyspace.Never || e.end >= now
		if isLive && strings.Contains(strings.ToLower(e.name), part) && a.MayRead(a.login.User, e.name) {
			found = append(found, e)
		}
	}
	return found
}

func namesOf(entries []entry) []string {
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.name
	}
	return names
}

package link

import (
	"strings"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/table"
)

// scanTagged takes a range of one tag's links.
func scanTagged(r table.Scanner, span engine.Range, limit int) {
	tag, _, _ := strings.Cut(span.From[len(tagPrefix):], ",")
	within := table.Within("key", span, taggedPrefix(tag))
	query := table.SQL(`SELECT key FROM nextid.link_tags WHERE `+within.SQL+` AND tag = $3 ORDER BY key LIMIT $4`,
		append(within.Args, tag, limit)...)
	var key string
	r.Query(query, table.Row(&key), func() { r.Next(taggedPrefix(tag)+key, nil) })
}

func writeTagged(w table.Writer, changes []table.Change) error {
	var added, removed struct{ tags, keys []string }
	for _, c := range changes {
		r := &added
		if c.New.Deleted {
			r = &removed
		}
		tag, key, _ := strings.Cut(c.Name, ",")
		r.tags, r.keys = append(r.tags, tag), append(r.keys, key)
	}
	const rows = `unnest($1::text[], $2::text[]) n (tag, key)`
	if len(removed.tags) > 0 {
		w.Exec(table.SQL(`DELETE FROM nextid.link_tags t USING `+rows+` 
			WHERE (t.tag, t.key) = (n.tag, n.key) AND t.tag = ANY ($1) AND t.key = ANY ($2)`,
			removed.tags, removed.keys))
	}
	if len(added.tags) > 0 {
		w.Exec(table.SQL(`INSERT INTO nextid.link_tags SELECT * FROM `+rows+` ON CONFLICT DO NOTHING`,
			added.tags, added.keys))
	}
	return nil
}

package link

import (
	"cmp"
	_ "embed"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/table"
)

//go:embed tables.sql
var schema string

const usageQuery = `SELECT coalesce(sum(links), 0)::bigint,
	pg_total_relation_size('nextid.links') + pg_total_relation_size('nextid.link_visits') FROM nextid.link_counts`

// Tables is how a database stores the links. A link's row also has its URL's hash, and the row's lock guards its
// visits and tags.
func Tables() table.Set {
	return table.Set{
		Migrations: []string{schema},
		Tables: []table.Table{
			{Prefix: linkPrefix, Get: getLinks, Scan: scanLinks, Write: writeLinks},
			{Prefix: indexPrefix, Get: getSharedKeys},
			{Prefix: visitsPrefix, Get: getVisits, Write: writeVisits},
			{Prefix: tagPrefix, Scan: scanTagged, Write: writeTagged},
			collection.UsageTable(Collection, usageQuery),
		},
		Tidy: `WITH gone AS (
				DELETE FROM nextid.link_counts
				WHERE slot IN (SELECT slot FROM nextid.link_counts FOR UPDATE SKIP LOCKED) RETURNING links
			) INSERT INTO nextid.link_counts AS c SELECT 0, sum(links) FROM gone HAVING sum(links) <> 0
			ON CONFLICT (slot) DO UPDATE SET links = c.links + excluded.links`,
		Clear: `TRUNCATE nextid.links, nextid.link_visits, nextid.link_tags, nextid.link_counts`,
	}
}

// Parts are the records that a move into a database copies.
var Parts = []collection.Part{{Prefix: linkPrefix, IsCounted: true}, {Prefix: visitsPrefix}, {Prefix: tagPrefix}}

func readLinks(r table.Reader, rest table.Statement, found func(key string, value []byte)) {
	var (
		key, word        string
		k                link
		created, expires table.Timestamp
	)
	query := table.SQL(`SELECT key, kind, coalesce(url, ''), permanent, used_up, coalesce(ttl_seconds, 0),
			coalesce(max_visits, 0), created_at, expires_at, pass_query, coalesce(tags, '')
		FROM nextid.links WHERE `+rest.SQL, rest.Args...)
	row := table.Row(&key, &word, &k.url, &k.permanent, &k.usedUp, &k.ttl,
		&k.maxVisits, &created, &expires, &k.passesQuery, &k.tags)
	r.Query(query, row, func() {
		k.kind = kind(slices.Index(kindWords[:], strings.ToUpper(word)))
		k.createdMs, k.deadline = table.Ms(created), clock.Time(table.Ms(expires))
		found(linkPrefix+key, k.encode())
	})
}

func getLinks(r table.Reader, keys []string) {
	readLinks(r, table.SQL(`key = ANY ($1) ORDER BY key`+r.Lock(), keys), r.Found)
}

func scanLinks(r table.Scanner, span engine.Range, limit int) {
	within := table.Within("key", span, linkPrefix)
	readLinks(r, table.SQL(within.SQL+` ORDER BY key LIMIT $3`, append(within.Args, limit)...), r.Next)
}

func getSharedKeys(r table.Reader, names []string) {
	hashes := make([][]byte, len(names))
	for i, name := range names {
		hashes[i], _ = base64.RawURLEncoding.DecodeString(name) // indexKey made it.
	}
	var hash, key []byte
	query := table.SQL(`SELECT url_hash, key FROM nextid.links WHERE url_hash = ANY ($1)`, hashes)
	r.Query(query, table.Row(&hash, &key), func() { r.Found(indexKeyOf(hash), key) })
}

// linkRows holds the rows of a statement, column by column.
type linkRows struct {
	key, kind, url, tags           []string
	hash                           [][]byte
	permanent, usedUp, passesQuery []bool
	ttl, maxVisits                 []int64
	created, expires               []table.Timestamp
}

func (r *linkRows) add(key string, k link) {
	var hash []byte
	if k.kind == shared && k.exists() {
		hash = hashOf(k.url)
	}
	r.key, r.kind = append(r.key, key), append(r.kind, strings.ToLower(kindWords[k.kind]))
	r.url, r.hash = append(r.url, k.url), append(r.hash, hash)
	r.permanent, r.usedUp = append(r.permanent, k.permanent), append(r.usedUp, k.usedUp)
	r.passesQuery, r.tags = append(r.passesQuery, k.passesQuery), append(r.tags, string(k.tags))
	r.ttl, r.maxVisits = append(r.ttl, k.ttl), append(r.maxVisits, k.maxVisits)
	r.created, r.expires = append(r.created, table.Time(k.createdMs)), append(r.expires, table.Time(k.deadline))
}

// store runs a statement that has the rows, as the table "n", between its two parts.
func (r *linkRows) store(w table.Writer, before, after string) {
	const rows = ` (SELECT key, kind, nullif(url, '') AS url, url_hash, permanent, used_up,
			nullif(ttl, 0) AS ttl_seconds, nullif(max_visits, 0) AS max_visits, created_at, expires_at,
			pass_query, nullif(tags, '') AS tags
		FROM unnest($1::text[], $2::text[], $3::text[], $4::bytea[], $5::boolean[], $6::boolean[],
			$7::bigint[], $8::bigint[], $9::timestamptz[], $10::timestamptz[], $11::boolean[], $12::text[])
		given (key, kind, url, url_hash, permanent, used_up,
			ttl, max_visits, created_at, expires_at, pass_query, tags)) n `
	if len(r.key) > 0 {
		w.Exec(table.SQL(before+rows+after,
			r.key, r.kind, r.url, r.hash, r.permanent, r.usedUp,
			r.ttl, r.maxVisits, r.created, r.expires, r.passesQuery, r.tags))
	}
}

func writeLinks(w table.Writer, changes []table.Change) error {
	var (
		removed        []string
		changed, added linkRows
		growth         int64
	)
	for _, c := range changes {
		old, oldErr := decodeLink(c.Old)
		k, err := decodeLink(c.New)
		if err := cmp.Or(oldErr, err); err != nil {
			return err
		}
		if k.exists() {
			growth++
		}
		if old.exists() { // No cache holds a link that did not.
			growth--
			w.Hint(linkPrefix + c.Name)
		}
		switch {
		case c.New.Deleted && c.Old.Exists():
			removed = append(removed, c.Name)
		case c.New.Deleted:
		case c.Old.Exists():
			changed.add(c.Name, k)
		default:
			added.add(c.Name, k)
		}
	}
	if len(removed) > 0 {
		w.Exec(table.SQL(`DELETE FROM nextid.links WHERE key = ANY ($1)`, removed))
	}
	const columns = `(key, kind, url, url_hash, permanent, used_up, ttl_seconds, max_visits,
		created_at, expires_at, pass_query, tags)`
	changed.store(w, `UPDATE nextid.links l SET `+columns+` = ROW (n.*) FROM`,
		`WHERE l.key = n.key COLLATE "C" AND l.key = ANY ($1)`)
	added.store(w, `INSERT INTO nextid.links `+columns+` SELECT * FROM`, "")
	if growth != 0 {
		w.Exec(table.SQL(`INSERT INTO nextid.link_counts AS c VALUES ($1, $2)
			ON CONFLICT (slot) DO UPDATE SET links = c.links + $2`, w.Slot(), growth))
	}
	return nil
}

func getVisits(r table.Reader, keys []string) {
	var (
		key  string
		t    tally
		last table.Timestamp
	)
	query := table.SQL(`SELECT key, visits, last_visit_at, days FROM nextid.link_visits WHERE key = ANY ($1)`, keys)
	r.Query(query, table.Row(&key, &t.Count, &last, &t.Days), func() {
		t.LastMs = table.Ms(last)
		r.Found(visitsPrefix+key, engine.Encode(t))
	})
}

func writeVisits(w table.Writer, changes []table.Change) error {
	var (
		removed, keys, days []string
		counts              []int64
		last                []table.Timestamp
	)
	for _, c := range changes {
		t, err := engine.Decode[tally](c.New)
		switch {
		case err != nil:
			return err
		case c.New.Deleted:
			removed = append(removed, c.Name)
		default:
			keys, counts, last = append(keys, c.Name), append(counts, t.Count), append(last, table.Time(t.LastMs))
			days = append(days, table.Array(t.Days))
		}
	}
	if len(removed) > 0 {
		w.Exec(table.SQL(`DELETE FROM nextid.link_visits WHERE key = ANY ($1)`, removed))
	}
	if len(keys) > 0 {
		w.Exec(table.SQL(`INSERT INTO nextid.link_visits SELECT visits, last, key, days::bigint[]
			FROM unnest($1::bigint[], $2::timestamptz[], $3::text[], $4::text[]) n (visits, last, key, days)
			ON CONFLICT (key) DO UPDATE
			SET visits = excluded.visits, last_visit_at = excluded.last_visit_at, days = excluded.days`,
			counts, last, keys, days))
	}
	return nil
}

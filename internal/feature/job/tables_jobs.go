package job

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/table"
)

func idsOf(names []string) []int64 {
	ids := make([]int64, len(names))
	for i, name := range names {
		ids[i] = lastNumber(name)
	}
	return ids
}

func getJobs(r table.Reader, names []string) {
	var id int64
	var details []byte
	query := table.SQL(`SELECT id, details FROM nextid.jobs WHERE id = ANY ($1) ORDER BY id`+r.Lock(), idsOf(names))
	r.Query(query, table.Row(&id, &details), func() { r.Found(jobKey(id), details) })
}

// getColumn is for what a job's row holds under another key.
func getColumn(column, prefix string) func(table.Reader, []string) {
	sql := `SELECT id, ` + column + ` FROM nextid.jobs WHERE id = ANY ($1) AND ` + column + ` IS NOT NULL`
	return func(r table.Reader, names []string) {
		var id int64
		var value []byte
		r.Query(table.SQL(sql, idsOf(names)), table.Row(&id, &value), func() { r.Found(prefix+hexOf(id), value) })
	}
}

func getUniques(r table.Reader, names []string) {
	queues, keys := make([]string, len(names)), make([][]byte, len(names))
	for i, name := range names {
		queue, key, _ := strings.Cut(name, " ")
		queues[i], keys[i] = queue, []byte(key)
	}
	var j job
	query := table.SQL(`SELECT id, name, key FROM unnest($1::text[], $2::bytea[]) wanted (name, key),
		LATERAL (SELECT id FROM nextid.jobs WHERE queue = name COLLATE "C" AND unique_key = key LIMIT 1) found`,
		queues, keys)
	r.Query(query, table.Row(&j.id, &j.Queue, &j.Unique), func() {
		r.Found(uniqueKey(j.Queue, j.Unique), strconv.AppendInt(nil, j.id, 10))
	})
}

// scanIndex takes a range within one lane. A range that ends at a time is for work on its jobs, so their records
// are read and locked too.
func scanIndex(r table.Scanner, span engine.Range, limit int) {
	key, isAfter := strings.CutSuffix(span.From, "\x00")
	name, rest, _ := strings.Cut(key[len(indexPrefix):], " ")
	s, from, before := state(rest[0]-'0'), placeIn(key), placeIn(span.To).At
	if isAfter {
		from.ID++
	}
	columns, lock := "NULL::json", ""
	if before != forever && r.Lock() != "" {
		columns, lock = "details", r.Lock()+" SKIP LOCKED"
	}
	query := table.SQL(`SELECT at, id, `+columns+` FROM nextid.jobs
		WHERE queue = $1 AND state = $2 AND (at, id) >= ($3, $4) AND at < $5 ORDER BY at, id LIMIT $6`+lock,
		name, s.String(), table.Time(max(1, from.At)), from.ID, table.Time(before), limit)
	var (
		at      table.Timestamp
		id      int64
		details []byte
	)
	r.Query(query, table.Row(&at, &id, &details), func() {
		r.Next(indexKey(name, s, place{clock.Time(table.Ms(at)), id}), nil)
		if details != nil {
			r.Found(jobKey(id), details)
		}
	})
}

// jobRows holds the rows of a statement, column by column. The second group of columns is only for an insert.
type jobRows struct {
	id, attempt  []int64
	state        []string
	at, finished []table.Timestamp
	details      []string
	result       [][]byte

	queue             []string
	priority          []int64
	created           []table.Timestamp
	schedule, parents []table.NullText
	unique, payload   [][]byte
}

func (rows *jobRows) addChanged(w table.Writer, j *job, record []byte) {
	rows.id = append(rows.id, j.id)
	rows.attempt = append(rows.attempt, j.latest().Number)
	rows.state = append(rows.state, j.State.String())
	rows.at = append(rows.at, table.Time(j.At))
	rows.finished = append(rows.finished, table.Time(j.FinishedMs))
	rows.details = append(rows.details, string(record))
	rows.result = append(rows.result, w.Written(resultPrefix+hexOf(j.id)))
}

func (rows *jobRows) addNew(w table.Writer, j *job, record []byte) {
	rows.addChanged(w, j, record)
	rows.queue = append(rows.queue, j.Queue)
	rows.created = append(rows.created, table.Time(j.CreatedMs))
	rows.schedule = append(rows.schedule, table.Text(j.Schedule))
	rows.priority = append(rows.priority, j.Priority)
	rows.parents = append(rows.parents, table.Text(string(w.Written(parentsPrefix+hexOf(j.id)))))
	rows.unique = append(rows.unique, j.Unique)
	rows.payload = append(rows.payload, w.Written(payloadPrefix+hexOf(j.id)))
}

// A laneName is a queue and a state.
type laneName struct {
	queue string
	state state
}

func writeJobs(w table.Writer, changes []table.Change) error {
	var (
		removed        []int64
		changed, added jobRows
	)
	counts := map[laneName]int64{}
	for _, c := range changes {
		old, oldErr := decodeJob(c.Old)
		j, err := decodeJob(c.New)
		if err := cmp.Or(oldErr, err); err != nil {
			return err
		}
		counts[laneName{old.Queue, old.State}]--
		counts[laneName{j.Queue, j.State}]++
		j.id = lastNumber(c.Name)
		switch {
		case !j.exists():
			removed = append(removed, j.id)
		case old.exists():
			changed.addChanged(w, &j, c.New.Value)
		default:
			added.addNew(w, &j, c.New.Value)
		}
	}
	if len(removed) > 0 {
		w.Exec(table.SQL(`DELETE FROM nextid.jobs WHERE id = ANY ($1)`, removed))
	}
	if r := changed; len(r.id) > 0 {
		w.Exec(table.SQL(`UPDATE nextid.jobs j
			SET attempt = n.attempt, state = n.state, at = n.at, finished_at = n.finished_at,
				details = n.details::json, result = coalesce(n.result, j.result)
			FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::timestamptz[], $5::timestamptz[],
				$6::text[], $7::bytea[])
				n (id, attempt, state, at, finished_at, details, result)
			WHERE j.id = n.id AND j.id = ANY ($1)`, r.id, r.attempt, r.state, r.at, r.finished, r.details, r.result))
	}
	if r := added; len(r.id) > 0 {
		w.Exec(table.SQL(`INSERT INTO nextid.jobs (id, attempt, state, at, finished_at, details, result,
				queue, created_at, schedule, parents, unique_key, payload, priority)
			SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::timestamptz[], $5::timestamptz[],
				$6::text[]::json[], $7::bytea[], $8::text[], $9::timestamptz[], $10::text[], $11::text[]::json[],
				$12::bytea[], $13::bytea[], $14::integer[])`,
			r.id, r.attempt, r.state, r.at, r.finished, r.details, r.result,
			r.queue, r.created, r.schedule, r.parents, r.unique, r.payload, r.priority))
	}
	delete(counts, laneName{}) // That counted the jobs that did not exist.
	writeCounts(w, counts)
	return nil
}

func writeCounts(w table.Writer, counts map[laneName]int64) {
	var queues, words []string
	var jobs []int64
	inOrder := func(a, b laneName) int { return cmp.Or(cmp.Compare(a.queue, b.queue), cmp.Compare(a.state, b.state)) }
	for _, l := range slices.SortedFunc(maps.Keys(counts), inOrder) {
		w.Hint(queuePrefix + l.queue)
		if counts[l] != 0 {
			queues, words, jobs = append(queues, l.queue), append(words, l.state.String()), append(jobs, counts[l])
		}
	}
	if len(jobs) > 0 {
		w.Exec(table.SQL(`INSERT INTO nextid.job_counts AS c (slot, queue, state, jobs)
			SELECT $1, * FROM unnest($2::text[], $3::text[], $4::bigint[])
			ON CONFLICT (queue, state, slot) DO UPDATE SET jobs = c.jobs + excluded.jobs`,
			w.Slot(), queues, words, jobs))
	}
}

// scanEdges takes a range of one parent's edges of one kind.
func scanEdges(r table.Scanner, span engine.Range, limit int) {
	name := strings.TrimSuffix(span.From[len(edgePrefix):], "\x00")
	parent, kind, child := lastNumber(name[:hexDigits]), name[hexDigits:][:1], lastNumber(name[hexDigits+1:])
	query := table.SQL(`SELECT child FROM nextid.job_edges
		WHERE parent = $1 AND kind = $2 AND child > $3 ORDER BY child LIMIT $4`,
		parent, kind, child, limit)
	r.Query(query, table.Row(&child), func() { r.Next(edgeKey(parent, kind, child), nil) })
}

type edgeRows struct {
	parent, child []int64
	kind          []string
}

func writeEdges(w table.Writer, changes []table.Change) error {
	var added, removed edgeRows
	for _, c := range changes {
		r := &added
		if c.New.Deleted {
			r = &removed
		}
		r.parent, r.kind = append(r.parent, lastNumber(c.Name[:hexDigits])), append(r.kind, c.Name[hexDigits:][:1])
		r.child = append(r.child, lastNumber(c.Name))
	}
	const edges = `unnest($1::bigint[], $2::bigint[], $3::text[]) n (parent, child, kind)`
	if r := removed; len(r.parent) > 0 {
		w.Exec(table.SQL(`DELETE FROM nextid.job_edges e USING `+edges+`
			WHERE (e.parent, e.kind, e.child) = (n.parent, n.kind, n.child)
				AND e.parent = ANY ($1) AND e.kind = ANY ($3) AND e.child = ANY ($2)`,
			r.parent, r.child, r.kind))
	}
	if r := added; len(r.parent) > 0 {
		w.Exec(table.SQL(`INSERT INTO nextid.job_edges SELECT * FROM `+edges+` ON CONFLICT DO NOTHING`,
			r.parent, r.child, r.kind))
	}
	return nil
}

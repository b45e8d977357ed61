package job

import (
	"slices"
	"strings"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/table"
)

// scanDue takes a range that dueJobs has made. It also gives the jobs' records and payloads.
func scanDue(r table.Scanner, span engine.Range, limit int) {
	key, isAfter := strings.CutSuffix(span.From, "\x00")
	name, _, _ := strings.Cut(key[len(duePrefix):], " ")
	j, from := job{Queue: name}, candidate{place{At: 1}, highestPriority}
	if isAfter {
		from = candidateIn(key)
		from.ID++
	}
	query := table.SQL(`SELECT priority, at, id, details, payload FROM nextid.lock_due_jobs($1, $2, $3, $4, $5, $6)`,
		name, table.Time(lastNumber(span.To)), from.priority, table.Time(from.At), from.ID, limit)
	var at table.Timestamp
	var details, payload []byte
	r.Query(query, table.Row(&j.Priority, &at, &j.id, &details, &payload), func() {
		j.At = clock.Time(table.Ms(at))
		r.Next(dueKey(&j), nil)
		r.Found(jobKey(j.id), details)
		r.Found(payloadPrefix+hexOf(j.id), payload)
	})
}

func readPauses(r table.Reader, condition table.Statement, found func(key string, value []byte)) {
	var name string
	var since table.Timestamp
	query := table.SQL(`SELECT queue, since FROM nextid.paused_queues WHERE `+condition.SQL+` ORDER BY queue`,
		condition.Args...)
	r.Query(query, table.Row(&name, &since), func() { found(pausePrefix+name, engine.Encode(pause{table.Ms(since)})) })
}

func getPauses(r table.Reader, names []string) {
	readPauses(r, table.SQL("queue = ANY ($1)", names), r.Found)
}

// scanPauses gives all that are in the range, whatever the limit.
func scanPauses(r table.Scanner, span engine.Range, _ int) {
	readPauses(r, table.Within("queue", span, pausePrefix), r.Next)
}

func writePauses(w table.Writer, changes []table.Change) error {
	for _, c := range changes {
		p, err := engine.Decode[pause](c.New)
		switch {
		case err != nil:
			return err
		case c.New.Deleted:
			w.Exec(table.SQL(`DELETE FROM nextid.paused_queues WHERE queue = $1`, c.Name))
		default:
			w.Exec(table.SQL(`INSERT INTO nextid.paused_queues VALUES ($1, $2) ON CONFLICT DO NOTHING`,
				c.Name, table.Time(p.SinceMs)))
		}
		w.Hint(pausePrefix + c.Name)
	}
	return nil
}

func stateNamed(word string) state { return state(slices.Index(stateWords[:], strings.ToUpper(word))) }

// readQueues takes a condition on the column "queue".
func readQueues(r table.Reader, condition table.Statement, found func(key string, value []byte)) {
	var (
		name  string
		words []string
		jobs  []int64
		first []table.Timestamp
	)
	query := table.SQL(`SELECT queue, array_agg(state), array_agg(jobs), array_agg(first) FROM (
			SELECT queue, state, sum(jobs)::bigint AS jobs,
				(SELECT min(at) FROM nextid.jobs j WHERE j.queue = c.queue AND j.state = c.state) AS first
			FROM nextid.job_counts c WHERE `+condition.SQL+` GROUP BY queue, state HAVING sum(jobs) > 0
		) lanes GROUP BY queue ORDER BY queue`, condition.Args...)
	r.Query(query, table.Row(&name, &words, &jobs, &first), func() {
		var q queue
		for i, word := range words {
			q[stateNamed(word)] = lane{Count: jobs[i], Front: place{At: clock.Time(table.Ms(first[i]))}, IsExact: true}
		}
		found(queuePrefix+name, q.encode())
	})
}

func getQueues(r table.Reader, names []string) {
	readQueues(r, table.SQL("queue = ANY ($1)", names), r.Found)
}

// scanQueues gives all that are in the range, whatever the limit.
func scanQueues(r table.Scanner, span engine.Range, _ int) {
	readQueues(r, table.Within("queue", span, queuePrefix), r.Next)
}

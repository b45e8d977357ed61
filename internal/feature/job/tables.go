package job

import (
	"context"
	_ "embed"

	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/table"
)

//go:embed tables.sql
var schema string

const usageQuery = `SELECT coalesce(sum(jobs), 0)::bigint, pg_total_relation_size('nextid.jobs')
	FROM nextid.job_counts`

// Tables is how a database stores the jobs, whose Index must then be [InTables].
//
// A job's row also has its payload, result, parents and UNIQUE key, and a schedule's has its payload.
// Locks are taken on schedules and then on jobs. A parent's lock guards its edges.
func Tables(tokens *Tokens) table.Set {
	return table.Set{
		Migrations: []string{schema},
		Tables: []table.Table{
			{Prefix: schedulePrefix, Get: getSchedules, Scan: scanSchedules, IsSmall: true, Write: writeSchedules},
			{Prefix: cronPrefix, Get: getSchedulePayloads},
			{Prefix: jobPrefix, Get: getJobs, Write: writeJobs},
			{Prefix: indexPrefix, Scan: scanIndex, LargestScan: 1 + largestListCount},
			{Prefix: duePrefix, Scan: scanDue, LargestScan: mostSteps},
			{Prefix: pausePrefix, Get: getPauses, Scan: scanPauses, IsSmall: true, Write: writePauses},
			{Prefix: payloadPrefix, Get: getColumn("payload", payloadPrefix)},
			{Prefix: resultPrefix, Get: getColumn("result", resultPrefix)},
			{Prefix: parentsPrefix, Get: getColumn("parents", parentsPrefix)},
			{Prefix: uniquePrefix, Get: getUniques},
			{Prefix: edgePrefix, Scan: scanEdges, Write: writeEdges},
			{Prefix: queuePrefix, Get: getQueues, Scan: scanQueues, IsSmall: true},
			{Prefix: changesPrefix},
			{Prefix: newQueuesKey},
			numberTable(queueCountKey,
				`SELECT count(*) FROM (SELECT FROM nextid.job_counts GROUP BY queue HAVING sum(jobs) > 0) queues`),
			numberTable(pauseCountKey, `SELECT count(*) FROM nextid.paused_queues`),
			numberTable(scheduleCountKey, `SELECT count(*) FROM nextid.schedules`),
			digestTable(pauseDigestKey, "nextid.paused_queues", "queue"),
			digestTable(scheduleDigestKey, "nextid.schedules", "name"),
			collection.UsageTable(Collection, usageQuery),
			{Prefix: tokensPrefix, Scan: tokens.scan},
		},
		Tidy: `WITH spread AS (
				SELECT c.ctid FROM nextid.job_counts c JOIN (
					SELECT queue, state FROM nextid.job_counts GROUP BY 1, 2 HAVING count(*) > 16 OR sum(jobs) = 0
				) many USING (queue, state) FOR UPDATE OF c SKIP LOCKED
			), gone AS (DELETE FROM nextid.job_counts WHERE ctid = ANY (ARRAY (TABLE spread)) RETURNING *)
			INSERT INTO nextid.job_counts AS c
			SELECT queue, state, 0, sum(jobs) FROM gone GROUP BY 1, 2 HAVING sum(jobs) <> 0
			ON CONFLICT (queue, state, slot) DO UPDATE SET jobs = c.jobs + excluded.jobs`,
		Clear: `TRUNCATE nextid.schedules, nextid.jobs, nextid.job_edges, nextid.job_counts, nextid.paused_queues`,
	}
}

// Parts are the jobs' records that a move into a database copies.
var Parts = []collection.Part{
	{Prefix: jobPrefix, IsCounted: true, Row: func(tx *engine.Tx, entry engine.Entry) []engine.Entry {
		id := entry.Key[len(jobPrefix):]
		return []engine.Entry{entry, tx.Get(payloadPrefix + id), tx.Get(resultPrefix + id), tx.Get(parentsPrefix + id)}
	}},
	{Prefix: keptPrefix, Row: jobOfKeptKey},
	{Prefix: edgePrefix},
	{Prefix: pausePrefix},
}

// ScheduleParts are those of the schedules, which have a count of their own.
var ScheduleParts = []collection.Part{
	{Prefix: schedulePrefix, IsCounted: true, Row: func(tx *engine.Tx, entry engine.Entry) []engine.Entry {
		return []engine.Entry{entry, tx.Get(cronPrefix + entry.Key[len(schedulePrefix):])}
	}},
}

// UnmovedKey is the one record that stays in the server's own engine.
const UnmovedKey = totalsKey

func (t *Tokens) scan(r table.Scanner, _ engine.Range, limit int) {
	r.Do(func(ctx context.Context) error {
		first, err := t.take(ctx, int64(limit))
		for i := range int64(limit) {
			r.Next(tokensPrefix+hexOf(first+i), nil)
		}
		return err
	})
}

// numberTable gives one key the number that a query selects.
func numberTable(key, query string) table.Table {
	return table.Table{Prefix: key, Get: func(r table.Reader, _ []string) {
		var number int64
		r.Query(table.SQL(query), table.Row(&number), func() { r.Found(key, engine.Encode(number)) })
	}}
}

// digestTable gives a [collection.Digest] of some rows: a hash of each one's name, and of the commit that wrote it.
func digestTable(key, rows, name string) table.Table {
	return numberTable(key,
		`SELECT coalesce(sum(hashtextextended(`+name+`, xmin::text::bigint) >> 20), 0)::bigint FROM `+rows)
}

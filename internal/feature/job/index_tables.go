package job

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nextid-project/nextid/internal/engine"
)

// These keys are only for InTables, and are never stored.
const (
	// changesPrefix, and a name: what the transaction has added to a queue's counts so far.
	changesPrefix = root + "changes/"
	// tokensPrefix, and a token: one that nobody has been given. It is taken by deleting it.
	tokensPrefix = root + "tokens/"
	// sizeKey has the totals, less the token.
	sizeKey = root + "size"
)

// InTables is the Index for a database, which works out a queue's record and order from the rows of its jobs.
// A scan of a lane up to a time locks the jobs that it finds, and passes over those that others have locked.
type InTables struct{}

func (InTables) changes(tx *jobTx, name string) queue {
	q, err := decodeQueue(tx.Get(changesPrefix + name))
	tx.Fail(err)
	return q
}

func (x InTables) queue(tx *jobTx, name string) queue {
	stored, err := decodeQueue(tx.Get(queuePrefix + name))
	tx.Fail(err)
	return stored.plus(x.changes(tx, name))
}

func (InTables) queues(tx *jobTx) (queues []namedQueue) {
	all := map[string]queue{}
	for _, q := range slices.Concat(tx.scanQueues(queuePrefix), tx.scanQueues(changesPrefix)) {
		all[q.name] = all[q.name].plus(q.queue)
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if !all[name].isEmpty() {
			queues = append(queues, namedQueue{name, all[name]})
		}
	}
	return queues
}

// count checks the limit on queues only for one that this server has not seen. Servers that race may pass that by a few.
func (x InTables) count(tx *jobTx, name string, change func(*queue)) {
	js, old := tx.jobs, x.changes(tx, name)
	q := old
	change(&q)
	tx.Put(changesPrefix+name, q.encode())
	if q[waiting].Count > old[waiting].Count && q[waiting].due() <= tx.Now() {
		tx.OnCommit(func() { js.waiters.Call(name) }) // The scheduler would first have to read the queue.
	}
	if js.scheduler.isNearQueueLimit(name) && !tx.Get(queuePrefix+name).Exists() && len(x.queues(tx)) > mostQueues {
		tx.Fail(errTooManyQueues)
	}
}

func (InTables) addSchedules(tx *jobTx, more int64) int64 {
	t := engine.Read[totals](tx.Tx.Tx, sizeKey)
	t.Schedules += more
	tx.Put(sizeKey, engine.Encode(t))
	return t.Schedules
}

func (InTables) firstDue(tx *jobTx, name string) (place, bool) {
	first := tx.scanLane(name, waiting, place{}, tx.Now()+1, 1)
	return cmp.Or(first...), len(first) > 0
}

// mayHaveDue does not look, since that would lock the next job, and hide it from other servers.
func (InTables) mayHaveDue(*jobTx, string) bool { return true }

func (InTables) due(tx *jobTx, name string, s state) []place {
	return tx.scanLane(name, s, place{}, tx.Now()+1, mostSteps)
}

func (InTables) maintained(*jobTx, string) {}

func (InTables) list(tx *jobTx, name string, s state, from place, limit int) []place {
	return tx.scanLane(name, s, from, forever, limit)
}

// nextToken comes after the job is locked, so it is above that of the job's last attempt.
func (InTables) nextToken(tx *jobTx) int64 {
	for _, entry := range tx.Scan(engine.Prefix(tokensPrefix), 1) {
		tx.Delete(entry.Key)
		return lastNumber(entry.Key)
	}
	return 0 // This run is thrown away.
}

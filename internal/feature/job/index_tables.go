package job

import (
	"maps"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
)

// These keys are only for InTables, and are never stored.
const (
	// changesPrefix, and a name: what the transaction has added to a queue's counts so far.
	changesPrefix = root + "changes/"
	// duePrefix, and a queue, a space, a priority counted from the highest, and a place: a waiting job that is due.
	duePrefix = root + "due/"
	// tokensPrefix, and a token: one that nobody has been given. It is taken by deleting it.
	tokensPrefix = root + "tokens/"
	// These are counts, which the database works out once for a batch.
	queueCountKey    = root + "count/queues"
	pauseCountKey    = root + "count/pauses"
	scheduleCountKey = root + "count/schedules"
	// newQueuesKey has how many more queues there are than the database has counted.
	newQueuesKey = root + "count/new"
	// These are the keys of digests, which spare the scheduler from rereading rows that have not changed.
	pauseDigestKey    = root + "digest/pauses"
	scheduleDigestKey = root + "digest/schedules"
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

func (InTables) queues(tx *jobTx) map[string]queue {
	queues := tx.scanQueues(queuePrefix)
	for name, changes := range tx.scanQueues(changesPrefix) {
		queues[name] = queues[name].plus(changes)
	}
	maps.DeleteFunc(queues, func(_ string, q queue) bool { return q.isEmpty() })
	return queues
}

// count checks the limit on queues only for a queue that this server has not seen. So servers that race may pass
// the limit by a few. The database is asked for its count only once this server knows of half the limit.
func (x InTables) count(tx *jobTx, name string, change func(*queue)) {
	before := x.changes(tx, name)
	after := before
	change(&after)
	tx.Put(changesPrefix+name, after.encode())

	growth := after.size() - before.size()
	if growth == 0 {
		return
	}
	known, isKnown := tx.jobs.scheduler.knownQueues(name)
	mayBeNew := growth > 0 && (!isKnown || before.size() < 0)
	mayMakeRoom := growth < 0 && (!isKnown || known >= mostQueues/2)
	switch {
	case mayBeNew && x.queue(tx, name).size() == growth:
		added := addToCount(tx, newQueuesKey, 1)
		if known+added >= mostQueues/2 && engine.Read[int64](tx.Tx.Tx, queueCountKey)+added > mostQueues {
			tx.Fail(errTooManyQueues)
		}
	case mayMakeRoom && x.queue(tx, name).isEmpty():
		addToCount(tx, newQueuesKey, -1)
	}
}

func (InTables) addSchedules(tx *jobTx, more int64) int64 {
	return addToCount(tx, scheduleCountKey, more)
}

func (InTables) addPauses(tx *jobTx, more int64) int64 { return addToCount(tx, pauseCountKey, more) }

func addToCount(tx *jobTx, key string, more int64) int64 {
	count := engine.Read[int64](tx.Tx.Tx, key) + more
	tx.Put(key, engine.Encode(count))
	return count
}

func (InTables) firstDue(tx *jobTx, name string) (candidate, bool) {
	for _, entry := range tx.Scan(dueJobs(name, tx.Now()), 1) {
		return candidateIn(entry.Key), true
	}
	return candidate{}, false
}

func dueKey(j *job) string {
	return duePrefix + j.Queue + " " + hexOf(highestPriority-j.Priority) + hexOf(int64(j.At)) + hexOf(j.id)
}

func candidateIn(key string) candidate {
	return candidate{placeIn(key), highestPriority - lastNumber(key[:len(key)-2*hexDigits])}
}

// dueJobs is the range of a queue's due jobs. Its end, which is beyond them all, tells the Table the time.
func dueJobs(name string, now clock.Time) engine.Range {
	return engine.Range{From: duePrefix + name + " ", To: duePrefix + name + " ~" + hexOf(int64(now))}
}

func (InTables) enterWaiting(tx *jobTx, j *job) {
	if j.At <= tx.Now() {
		tx.Put(dueKey(j), nil)
		tx.OnCommit(func() { tx.jobs.waiters.Call(j.Queue) }) // The scheduler would first have to read the queue.
	}
}

func (InTables) leaveWaiting(tx *jobTx, j *job) { tx.Delete(dueKey(j)) }

// mayHaveDue does not look, since that would lock the next job, and hide it from other servers.
func (InTables) mayHaveDue(*jobTx, string) bool { return true }

func (InTables) due(tx *jobTx, name string, s state) []place {
	return tx.scanLane(name, s, place{}, tx.Now()+1, mostSteps)
}

func (InTables) maintained(*jobTx, string) {}

func (InTables) list(tx *jobTx, name string, s state, from place, limit int) []place {
	return tx.scanLane(name, s, from, forever, limit)
}

// nextToken skips a token that is below the job's last. The batch may have taken it before it locked the job, and
// another server may have claimed the job in between.
func (InTables) nextToken(tx *jobTx, j *job) int64 {
	for {
		unused := tx.Scan(engine.Prefix(tokensPrefix), 1)
		if len(unused) == 0 {
			return 0 // This run is thrown away.
		}
		tx.Delete(unused[0].Key)
		token := lastNumber(unused[0].Key)
		if token > j.latest().Token {
			return token
		}
	}
}

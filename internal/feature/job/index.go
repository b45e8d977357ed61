package job

import (
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

// An Index keeps what concerns more than one job: the order and the counts of a queue, and the tokens.
// It is inRecords or [InTables].
type Index interface {
	queue(tx *jobTx, name string) queue
	// queues returns all the queues, by name.
	queues(tx *jobTx) map[string]queue
	// count notes that jobs enter or leave a queue's lanes.
	count(tx *jobTx, name string, change func(*queue))
	// enterWaiting and leaveWaiting keep the order in which claims take jobs.
	enterWaiting(tx *jobTx, j *job)
	leaveWaiting(tx *jobTx, j *job)
	// addSchedules changes the count of schedules, and returns the new count.
	addSchedules(tx *jobTx, more int64) int64
	// addPauses does the same for paused queues.
	addPauses(tx *jobTx, more int64) int64

	// firstDue returns the waiting job that a claim is to take.
	firstDue(tx *jobTx, name string) (first candidate, found bool)
	// mayHaveDue reports whether a waiting job is due. It may be wrong, but only by saying yes.
	mayHaveDue(tx *jobTx, name string) bool
	// due returns some of the jobs in a state whose time has come.
	due(tx *jobTx, name string, s state) []place
	// maintained is called once those jobs have been worked on.
	maintained(tx *jobTx, name string)
	// list returns the jobs in a state, in order, from a place on.
	list(tx *jobTx, name string, s state, from place, limit int) []place

	// nextToken returns a token that no server has been given, and that is above those of the job's earlier
	// attempts.
	nextToken(tx *jobTx, j *job) int64
}

// A candidate is a waiting job, as the index knows it.
type candidate struct {
	place
	priority int64
}

var errTooManyQueues = command.Errorf("there may be at most %d queues with jobs in them", mostQueues)

func (tx *jobTx) queue(name string) queue { return tx.jobs.Index.queue(tx, name) }

func (tx *jobTx) scanQueues(prefix string) map[string]queue {
	entries := tx.Scan(engine.Prefix(prefix), 2*mostQueues)
	queues := make(map[string]queue, len(entries))
	for _, entry := range entries {
		q, err := decodeQueue(entry)
		tx.Fail(err)
		queues[entry.Key[len(prefix):]] = q
	}
	return queues
}

// scanLane returns the first places in a lane, from a given place on and before a time.
func (tx *jobTx) scanLane(name string, s state, from place, before clock.Time, limit int) (found []place) {
	span := engine.Range{From: indexKey(name, s, from), To: indexKey(name, s, place{At: before})}
	for _, entry := range tx.Scan(span, limit) {
		found = append(found, placeIn(entry.Key))
	}
	return found
}

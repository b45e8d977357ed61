package job

import (
	"fmt"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
)

const (
	// stepWrites is room for one job's step, and for the tidying that follows the last.
	stepWrites = 24
	// mostSteps keeps a transaction short where the engine sets no near limit. Each stepBytes of payload also count
	// as a step.
	mostSteps = 128
	stepBytes = 16 << 10
)

// What a job is charged in etcd besides the user's bytes.
const (
	jobOverhead     = 1000
	attemptOverhead = 150
	parentOverhead  = 200
	levelOverhead   = 200
)

// A jobTx is the jobs and their indexes, within a transaction. Its methods keep these invariants.
//
//   - Each job has one entry in the index, under its queue, its state and its place.
//   - What a job has been charged is in its record, and is given back when it is removed.
type jobTx struct {
	*collection.Tx
	jobs  *Jobs
	steps int

	// inRecords keeps the queue that was last used, since one command comes back to it often.
	lastName  string
	lastQueue queue
}

// mayStep reports whether there is room for work on one more job, and counts that.
func (tx *jobTx) mayStep() bool {
	tx.steps++
	return tx.steps <= mostSteps && tx.HasRoom(stepWrites)
}

func (tx *jobTx) job(id int64) *job {
	j, err := decodeJob(tx.Get(jobKey(id)))
	tx.Fail(err)
	j.id = id
	return &j
}

// jobAt fails if the index and the job disagree.
func (tx *jobTx) jobAt(s state, p place) *job {
	j := tx.job(p.ID)
	if !j.exists() || j.State != s || j.At != p.At {
		tx.Fail(fmt.Errorf("the record of job %d is damaged", p.ID))
	}
	return j
}

func (tx *jobTx) prefetchJobs(ids []int64) {
	for _, id := range ids {
		tx.Prefetch(jobKey(id))
	}
}

func (tx *jobTx) prefetchPlaces(places []place) {
	for _, p := range places {
		tx.Prefetch(jobKey(p.ID))
	}
}

func (j *job) place() place { return place{j.At, j.id} }

func (tx *jobTx) save(j *job) { tx.Put(jobKey(j.id), j.encode()) }

func (tx *jobTx) charge(j *job, bytes int) {
	j.Charged += int64(bytes)
	tx.Charge(0, bytes)
}

// enter and leave keep a job's entries in the index.
func (tx *jobTx) enter(j *job) {
	tx.Put(indexKey(j.Queue, j.State, j.place()), nil)
	if j.State == waiting {
		tx.jobs.Index.enterWaiting(tx, j)
	}
}

func (tx *jobTx) leave(j *job) {
	tx.Delete(indexKey(j.Queue, j.State, j.place()))
	if j.State == waiting {
		tx.jobs.Index.leaveWaiting(tx, j)
	}
}

// insert saves a new job.
func (tx *jobTx) insert(j *job) {
	tx.jobs.Index.count(tx, j.Queue, func(q *queue) { q[j.State].enter(j.place()) })
	tx.enter(j)
	tx.Charge(1, 0)
	tx.save(j)
}

// move saves a job in another state or place.
func (tx *jobTx) move(j *job, to state, at clock.Time) {
	tx.leave(j)
	tx.jobs.Index.count(tx, j.Queue, func(q *queue) {
		q[j.State].leave(j.place())
		j.State, j.At = to, at
		q[to].enter(j.place())
	})
	tx.enter(j)
	tx.save(j)
}

// remove deletes a job, which must have no blocked child.
func (tx *jobTx) remove(j *job) {
	if j.State == blocked {
		tx.dropEdges(j, waits, holds)
	}
	tx.jobs.Index.count(tx, j.Queue, func(q *queue) { q[j.State].leave(j.place()) })
	tx.leave(j)
	tx.Delete(jobKey(j.id))
	tx.Delete(payloadPrefix + hexOf(j.id))
	if j.HasResult {
		tx.Delete(resultPrefix + hexOf(j.id))
	}
	if j.Parents > 0 {
		tx.Delete(parentsPrefix + hexOf(j.id))
	}
	if j.Unique != nil {
		tx.Delete(uniqueKey(j.Queue, j.Unique))
	}
	tx.Charge(-1, -int(j.Charged))
}

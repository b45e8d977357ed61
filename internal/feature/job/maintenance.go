package job

import (
	"time"

	"github.com/nextid-project/nextid/internal/clock"
)

// maintenanceAt is when a queue next needs maintenance.
func (q queue) maintenanceAt() clock.Time {
	at := min(q[running].due(), q[done].due(), q[cancelled].due())
	if !q[waiting].IsExact {
		at = min(at, q[waiting].due())
	}
	return at
}

// maintain ends a queue's lapsed leases and retires its old jobs, as far as there is room.
func (tx *jobTx) maintain(name string) {
	tx.stepDueJobs(name, running, func(j *job) { tx.giveUpAttempt(j, j.endOfLease()) })
	tx.stepDueJobs(name, done, tx.retire)
	tx.stepDueJobs(name, cancelled, tx.removeUnlessNeeded)
	tx.jobs.Index.maintained(tx, name)
}

func (tx *jobTx) stepDueJobs(name string, s state, step func(*job)) {
	places := tx.jobs.Index.due(tx, name, s)
	tx.prefetchPlaces(places)
	jobs := make([]*job, len(places))
	for i, p := range places {
		jobs[i] = tx.jobAt(s, p)
	}
	if tx.Failed() {
		return
	}
	// A step that misses a record does not stop the rest, so that all their records are fetched together.
	for _, j := range jobs {
		if tx.mayStep() {
			step(j)
		}
	}
}

// retire takes a done job a step towards its removal.
func (tx *jobTx) retire(j *job) {
	toldAll := tx.tellChildren(j)
	if !toldAll {
		tx.save(j)
		return
	}
	if tx.Now() < j.KeepUntil {
		tx.move(j, done, j.KeepUntil)
		return
	}
	tx.removeUnlessNeeded(j)
}

func (tx *jobTx) removeUnlessNeeded(j *job) {
	_, isNeeded := tx.blockedChild(j)
	if isNeeded {
		tx.move(j, j.State, wholeSecond(tx.Now()+clock.Of(min(tx.jobs.Retention, time.Hour))))
	} else {
		tx.remove(j)
	}
}

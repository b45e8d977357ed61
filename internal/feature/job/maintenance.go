package job

import (
	"time"

	"github.com/nextid-project/nextid/internal/clock"
)

const maintainedAtOnce = 32

// maintenanceAt is when a queue next needs maintenance.
func (q queue) maintenanceAt() clock.Time {
	at := min(q[running].due(), q[done].due())
	if !q[waiting].IsExact {
		at = min(at, q[waiting].due())
	}
	return at
}

// maintain ends a queue's lapsed leases and retires its done jobs, as far as there is room, and then finds the fronts that are due.
func (tx *jobTx) maintain(name string) {
	tx.stepDueJobs(name, running, func(j *job) { tx.giveUpAttempt(j, lapsed) })
	tx.stepDueJobs(name, done, tx.retire)
	for _, s := range []state{waiting, running, done} {
		if tx.queue(name)[s].due() <= tx.Now() {
			tx.findFront(name, s, forever)
		}
	}
}

func (tx *jobTx) stepDueJobs(name string, s state, step func(*job)) {
	l := tx.queue(name)[s]
	if l.due() > tx.Now() {
		return
	}
	places := tx.places(name, s, l.Front, tx.Now()+1, maintainedAtOnce)
	for _, p := range places {
		tx.Prefetch(jobKey(p.ID))
	}
	for _, p := range places {
		j := tx.jobAt(s, p)
		if !tx.Failed() && tx.mayStep() {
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
	_, isNeeded := tx.blockedChild(j)
	if isNeeded {
		tx.move(j, done, wholeSecond(tx.Now()+clock.Of(min(tx.jobs.Retention, time.Hour))))
	} else {
		tx.remove(j)
	}
}

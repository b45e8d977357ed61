package job

import (
	"time"

	"github.com/nextid-project/nextid/internal/clock"
)

const caredAtOnce = 32

// careAt is when a queue next needs care.
func (q queue) careAt() clock.Time {
	at := min(q[running].due(), q[done].due())
	if !q[waiting].IsExact {
		at = min(at, q[waiting].due())
	}
	return at
}

// care does as much of a queue's background work as fits in a commit.
func (b board) care(name string) {
	b.careFor(name, running, func(j *job) { b.giveUpAttempt(j, lapsed) })
	b.careFor(name, done, b.retire)
	for _, s := range []state{waiting, running, done} {
		if b.queue(name)[s].due() <= b.Now() {
			b.findFront(name, s, forever)
		}
	}
}

func (b board) careFor(name string, s state, step func(*job)) {
	l := b.queue(name)[s]
	if l.due() > b.Now() {
		return
	}
	places := b.places(name, s, l.Front, b.Now()+1, caredAtOnce)
	for _, p := range places {
		b.Fetch(jobKey(p.ID))
	}
	for _, p := range places {
		if j := b.jobAt(s, p); !b.Failed() && b.HasRoom(stepWrites) {
			step(j)
		}
	}
}

// retire takes a done job a step towards its removal.
func (b board) retire(j *job) {
	if !b.tellChildren(j) {
		b.save(j)
		return
	}
	if b.Now() < j.KeepUntil {
		b.move(j, done, j.KeepUntil)
	} else if _, has := b.blockedChild(j); has {
		b.move(j, done, wholeSecond(b.Now()+clock.Of(min(b.jobs.Retention, time.Hour))))
	} else {
		b.remove(j)
	}
}

package replica

import (
	"errors"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

const (
	// patience is how long replies wait for a stream that makes no progress. It allows for a copy to be given up.
	patience = 5 * time.Second
	// A long command waits once so many bytes are not committed.
	mostUncommitted = 4 << 20
)

var (
	errNoConfirmation = errors.New("the filter's copies have not confirmed its latest changes")

	errUnconfirmed = command.Uncertain.Errorf("the change is made, but a failover may undo it: %w", errNoConfirmation)
	errStalled     = command.TryAgain.Errorf("%w", errNoConfirmation)
	errNotOwner    = command.TryAgain.Errorf("the filter is passing to another server")
)

type waiter struct {
	position uint64
	done     func()
}

// progress is when the committed position was last seen to move, or to have nowhere to go.
type progress struct {
	committed uint64
	at        time.Duration
}

// commit needs mu.
func (r *Replica) commit(position uint64) {
	if position > r.committed.Load() {
		r.committed.Store(position)
		r.isStalled.Store(false)
		r.release()
	}
}

// fail needs mu.
func (r *Replica) fail(position uint64) {
	r.failed.Store(max(position, r.failed.Load()))
	r.release()
}

// release needs mu.
func (r *Replica) release() {
	r.waiters = slices.DeleteFunc(r.waiters, func(w waiter) bool {
		isDecided := r.isDecided(w.position)
		if isDecided {
			w.done()
		}
		return isDecided
	})
}

func (r *Replica) isDecided(position uint64) bool {
	return position <= r.committed.Load() || position <= r.failed.Load()
}

// Tick must be called often. It fails the replies that have waited too long, and frees what a burst has left.
func (r *Replica) Tick() {
	r.mu.Lock()
	defer r.mu.Unlock()
	committed, head := r.committed.Load(), r.head.Load()
	if cap(r.backlog.data) > 4*keptBacklog && committed == head && !r.isBuilding() {
		r.trim()
	}
	if committed == head || committed != r.progress.committed {
		r.progress = progress{committed, r.now()}
	} else if r.now()-r.progress.at > patience {
		r.isStalled.Store(true)
		r.fail(head)
	}
}

// isBuilding needs mu.
func (r *Replica) isBuilding() bool {
	for c := range r.copies {
		if !c.isRequired {
			return true
		}
	}
	return false
}

// whenDecided calls done, which must not wait, once a position is committed or has failed.
func (r *Replica) whenDecided(position uint64, done func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isDecided(position) {
		done()
		return
	}
	r.waiters = append(r.waiters, waiter{position, done})
	r.wakeCopies()
}

// wakeCopies needs mu. Changes are sent only once somebody waits, so that a whole round's go together.
func (r *Replica) wakeCopies() {
	for c := range r.copies {
		c.wake.Send()
	}
}

// await reports whether a position gets committed.
func (r *Replica) await(position uint64) bool {
	if !r.isDecided(position) {
		decided := make(chan struct{})
		r.whenDecided(position, func() { close(decided) })
		<-decided
	}
	return position <= r.committed.Load()
}

// write gives this server's log the changes up to a position. Each was in the WAL before it had a position.
func (r *Replica) write(position uint64) error {
	if position <= r.written.Load() {
		return nil
	}
	head, log := r.head.Load(), r.Group.WAL.Log()
	err := log.Flush(log.Position())
	if err == nil {
		r.written.Store(head) // A lower one that overtakes this is still true.
	}
	return err
}

// A changeLog is the [catalog.Log] of a Replica, and a [command.Notifier].
type changeLog struct{ r *Replica }

func (l changeLog) Position() uint64 { return l.r.head.Load() }

func (l changeLog) Refusal() error {
	switch r := l.r; {
	case r.is(following) || r.is(paused):
		return errNotOwner
	case r.isStalled.Load():
		return errStalled
	default:
		return r.Group.WAL.Log().Refusal()
	}
}

func (l changeLog) IsQuick(position uint64) bool {
	if position > l.r.committed.Load() {
		return position <= l.r.failed.Load()
	}
	return !l.needsDisk(position) || l.r.Group.WAL.Log().Refusal() != nil
}

// needsDisk reports whether writing this server's own log up to a position would have to wait.
func (l changeLog) needsDisk(position uint64) bool {
	log := l.r.Group.WAL.Log()
	return position > l.r.written.Load() && !log.IsQuick(log.Position())
}

func (l changeLog) Notify(position uint64, done func()) {
	if position > l.r.committed.Load() {
		l.r.whenDecided(position, done)
		return
	}
	go func() {
		_ = l.r.write(position) // The log keeps its failure, for Flush.
		done()
	}()
}

func (l changeLog) Flush(position uint64) error {
	if !l.r.await(position) {
		return errUnconfirmed
	}
	err := l.r.Group.WAL.Log().Refusal()
	if err != nil && l.needsDisk(position) { // An event loop must not try again.
		return command.Uncertain.Errorf("the change is made, but a crash may undo it: %v", err)
	}
	return l.r.write(position)
}

func (l changeLog) Pace() error {
	if head := l.Position(); head-l.r.committed.Load() > mostUncommitted {
		return l.Flush(head)
	}
	return l.r.Group.WAL.Log().Pace()
}

func (l changeLog) Persist() error { return l.r.sync(l.r.Group.WAL.Log().Persist, errStalled) }

func (l changeLog) Sync() error { return l.r.sync(l.r.Group.WAL.Log().Sync, errUnconfirmed) }

// sync has the copies sync their logs while this server syncs its own.
func (r *Replica) sync(own func() error, unconfirmed error) error {
	r.mu.Lock()
	isOwner, position := r.IsOwner(), uint64(0)
	if isOwner {
		position = r.append(syncEntry, 0, nil)
		r.wakeCopies()
	}
	r.mu.Unlock()
	if err := own(); err != nil {
		return err
	}
	if !isOwner || !r.await(position) {
		return unconfirmed
	}
	return nil
}

// Barrier implements [catalog.Copies].
func (r *Replica) Barrier() engine.Syncer { return barrier{r} }

type barrier struct{ r *Replica }

func (b barrier) Persist() error {
	if !b.r.await(b.r.head.Load()) {
		return errStalled
	}
	return nil
}

// IsAlone implements [catalog.Copies].
func (r *Replica) IsAlone() bool { return r.isAlone.Load() }

// Pending implements [catalog.Copies].
func (r *Replica) Pending(position uint64) command.Log {
	if position <= r.committed.Load() {
		return nil
	}
	return lookupLog{r}
}

// A lookupLog holds the reply of a command that has changed nothing.
type lookupLog struct{ r *Replica }

func (l lookupLog) IsQuick(position uint64) bool        { return l.r.isDecided(position) }
func (l lookupLog) Notify(position uint64, done func()) { l.r.whenDecided(position, done) }

func (l lookupLog) Flush(position uint64) error {
	if !l.r.await(position) {
		return errStalled
	}
	return nil
}

package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/workqueue"
)

const (
	largestBatch = 256
	// largestGuess is how many keys a batch may ask for before it takes no more changes.
	largestGuess = 512
	// longestTurn is how long the others hold back for a server that has the turn, and shows no progress.
	longestTurn = time.Second
	turnPoll    = time.Millisecond
)

// writeBatch finishes the first changes in the queue, or after a conflict only those that have had their time.
func (l *Ledger) writeBatch() {
	changes := make([]*change, l.queue.Claim(largestBatch))
	for i := range changes {
		changes[i], _ = l.queue.At(i)
	}
	count, err := l.commitBatch(changes)
	for _, c := range changes[:count] {
		if err != nil { // Even a refusal may rest on an earlier change in the batch, so it shares that one's fate.
			c.err, c.then = err, nil
		}
		for _, work := range c.then {
			work()
		}
	}
	l.queue.Finish(count)
	l.queue.RefuseOverdue(workqueue.ErrTimeout)
}

// commitBatch returns how many of the changes it has dealt with. After a conflict that is none.
func (l *Ledger) commitBatch(changes []*change) (count int, err error) {
	tx, count := l.runBatch(changes)
	if err = tx.storeErr; err == nil {
		err = l.commit(tx)
	}
	if err == nil {
		return count, nil
	}
	if l.last = (store.Entry{}); !errors.Is(err, store.ErrConflict) {
		return count, err
	}
	if l.Shared { // If this fails, so will the next read.
		_, _ = l.Store.Commit(tx.ctx, store.Txn{Puts: []store.Put{{Key: l.name.turnKey(), Value: []byte(l.self)}}})
	}
	return 0, nil
}

// runBatch runs as many of the changes as fit in a commit, again and again until none has had to guess.
func (l *Ledger) runBatch(changes []*change) (tx *Tx, count int) {
	if l.Shared {
		tx, changes = l.awaitTurn(changes)
	} else if tx = l.newTx(context.Background(), false); l.last.Exists() {
		tx.begin(l.last, l.lastHead)
	} else {
		tx.fetch(nil)
	}
	for usage := tx.head.Usage; tx.storeErr == nil; tx.fetchMissing() {
		tx.writes, tx.head.Usage = writes{}, usage
		if changes = changes[:tx.runSome(changes)]; !tx.isGuess {
			break
		}
	}
	return tx, len(changes)
}

// awaitTurn makes a batch's first guess and its first read. Without turns, a busy server's commits would starve the others.
func (l *Ledger) awaitTurn(changes []*change) (*Tx, []*change) {
	for seen, patience := int64(-1), time.Now().Add(longestTurn); ; time.Sleep(turnPoll) {
		tx := l.newTx(context.Background(), true)
		changes = changes[:tx.runSome(changes)]
		tx.fetchMissing()
		if tx.head.Midway && tx.headEntry.Revision != seen {
			seen, patience = tx.headEntry.Revision, time.Now().Add(longestTurn)
		}
		turn := tx.read[l.name.turnKey()]
		if !tx.head.Midway && (!turn.Exists() || string(turn.Value) == l.self) || time.Now().After(patience) {
			return tx, changes
		}
	}
}

// runSome returns how many changes it has kept, which is at least one.
func (tx *Tx) runSome(changes []*change) (count int) {
	for i, c := range changes {
		usage := tx.head.Usage
		c.err = tx.run(c.body)
		if c.then = tx.then; i > 0 && !tx.writes.fit() {
			tx.writes.undo()
			tx.head.Usage = usage
			return i
		}
		if !tx.writes.fit() || len(tx.missing) >= largestGuess || tx.storeErr != nil {
			return i + 1
		}
	}
	return len(changes)
}

// commit stores a batch, or if that changed nothing, checks that its reads agree with each other.
func (l *Ledger) commit(tx *Tx) error {
	headKey, turnKey := l.name.headKey(), l.name.turnKey()
	hasTurn := tx.read[turnKey].Exists()
	if len(tx.writes.byKey) == 0 && !hasTurn && !tx.head.Midway {
		if tx.trips <= 1 && l.Shared || l.last.Exists() {
			return nil
		}
		current, err := store.GetOne(tx.ctx, l.Store, headKey)
		if err == nil && current.Revision != tx.headEntry.Revision {
			err = store.ErrConflict
		}
		return err
	}

	txns, decisive := tx.writes.commits()
	if hasTurn {
		txns[len(txns)-1].Deletes = append(txns[len(txns)-1].Deletes, turnKey)
	}
	current, h := tx.headEntry, tx.readHead
	for i, txn := range txns {
		if i == decisive {
			h.Usage, h.Time = tx.head.Usage, tx.now
		}
		h.Midway = i < len(txns)-1
		current.Value = store.Encode(h)
		txn.Compares = append(txn.Compares, store.Compare{Key: headKey, Revision: current.Revision})
		txn.Puts = append(txn.Puts, store.Put{Key: headKey, Value: current.Value})
		var err error
		if current.Revision, err = l.Store.Commit(tx.ctx, txn); err != nil && i <= decisive {
			return err
		} else if err != nil {
			break
		}
		l.queue.Progress()
	}
	if l.usage.Store(new(tx.head.Usage)); !l.Shared {
		l.last, l.lastHead = current, h
	}
	return nil
}

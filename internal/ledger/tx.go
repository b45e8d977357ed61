package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
)

// A Tx is a ledger as the changes before this one have left it.
//
// Its methods return no errors: after one, reads find nothing and the body's
// outcome is replaced. In a cluster a batch is first run with reads finding
// nothing, to learn which keys to fetch together, and then run again.
type Tx struct {
	ledger *Ledger
	ctx    context.Context

	headEntry      store.Entry
	readHead, head head
	hasHead        bool
	now            clock.Time

	read  map[string]store.Entry
	pages []page
	trips int // to the store

	defersReads bool
	missing     []string
	isGuess     bool  // something that was asked for has not been read
	storeErr    error // which fails the whole batch

	writes  writes
	bodyErr error
	then    []func()
}

func (l *Ledger) newTx(ctx context.Context, defersReads bool) *Tx {
	return &Tx{ledger: l, ctx: ctx, defersReads: defersReads, read: map[string]store.Entry{}}
}

func (tx *Tx) begin(entry store.Entry, h head) {
	tx.ledger.Clock.CatchUp(h.Time - h.Shift)
	tx.headEntry, tx.readHead, tx.head, tx.hasHead, tx.now = entry, h, h, true, tx.ledger.Clock.Now()+h.Shift
}

// run undoes the body if it fails.
func (tx *Tx) run(body func(*Tx) error) (err error) {
	usage := tx.head.Usage
	tx.bodyErr, tx.then = nil, nil
	tx.writes.mark()
	defer func() {
		if cause := recover(); cause != nil {
			err = command.NewPanic(cause)
		}
		// A guess is thrown away whole. Meanwhile its writes lead the next change to the keys that it will really need.
		if err = cmp.Or(tx.storeErr, tx.bodyErr, err); err != nil && !tx.isGuess {
			tx.writes.undo()
			tx.head.Usage, tx.then = usage, nil
		}
	}()
	return body(tx)
}

// Now is the ledger's time, which follows the clock's, and is the same for a whole batch.
func (tx *Tx) Now() clock.Time {
	tx.needHead()
	return tx.now
}

// UnixMs converts one of the ledger's times, but leaves 0 as it is.
func (tx *Tx) UnixMs(t clock.Time) int64 {
	if t == 0 {
		return 0
	}
	return int64(t-tx.Shift()) - tx.ledger.Clock.Offset()
}

// FromUnixMs undoes UnixMs.
func (tx *Tx) FromUnixMs(ms int64) clock.Time {
	return max(1, clock.Time(ms+tx.ledger.Clock.Offset())+tx.Shift())
}

// Shift is the ledger's time less the clock's.
func (tx *Tx) Shift() clock.Time {
	tx.needHead()
	return tx.head.Shift
}

func (tx *Tx) needHead() {
	if !tx.hasHead && !tx.defersReads {
		tx.fetch(nil)
	}
}

// Get reads a key. Its Value must not be changed.
func (tx *Tx) Get(key string) store.Entry {
	if w, isWritten := tx.writes.byKey[key]; isWritten {
		return w.entry(key)
	}
	entry, isRead := tx.read[key]
	if !isRead {
		tx.Fetch(key)
		entry = tx.read[key]
	}
	return entry
}

// Fetch reads keys at one moment, ahead of their Gets.
func (tx *Tx) Fetch(keys ...string) {
	for _, key := range keys {
		_, isWritten := tx.writes.byKey[key]
		if _, isRead := tx.read[key]; !isRead && !isWritten {
			tx.missing, tx.isGuess = append(tx.missing, key), true
		}
	}
	if !tx.defersReads && len(tx.missing) > 0 {
		tx.fetchMissing()
	}
}

func (tx *Tx) fetchMissing() {
	slices.Sort(tx.missing)
	tx.fetch(slices.Compact(tx.missing))
	tx.missing, tx.isGuess = tx.missing[:0], false
}

// fetch reads the head along with the first keys, so that it is no newer than anything else.
func (tx *Tx) fetch(keys []string) {
	if tx.storeErr != nil {
		return
	}
	name := tx.ledger.name
	if !tx.hasHead {
		keys = append(keys, name.headKey(), name.turnKey())
	}
	entries, err := tx.ledger.Store.Get(tx.ctx, keys...)
	if tx.trips++; err != nil {
		tx.storeErr = err
		return
	}
	for _, entry := range entries {
		tx.read[entry.Key] = entry
	}
	if !tx.hasHead {
		h, err := store.Decode[head](tx.read[name.headKey()])
		if tx.begin(tx.read[name.headKey()], h); h.Moving {
			err = errMoving
		}
		tx.storeErr = err
	}
}

// Load reads a record in JSON. An absent key gives the zero record.
func Load[T any](tx *Tx, key string) (record T, exists bool) {
	entry := tx.Get(key)
	record, err := store.Decode[T](entry)
	tx.Fail(err)
	return record, entry.Exists()
}

// Fail makes an error, if it is not nil, the body's outcome.
func (tx *Tx) Fail(err error) { tx.bodyErr = cmp.Or(tx.bodyErr, err) }

// Failed reports whether the body's work will be thrown away, so that a loop may as well end.
func (tx *Tx) Failed() bool { return tx.bodyErr != nil || tx.storeErr != nil || tx.isGuess }

// Then leaves work, which must not wait, for after the commit.
func (tx *Tx) Then(work func()) { tx.then = append(tx.then, work) }

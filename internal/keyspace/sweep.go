package keyspace

import (
	"context"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// After reading all the keys, the sweeper waits this many times as long before it does so again.
	restFactor = 20
	// shortestRest lets the keys that expire at about one time share a commit.
	shortestRest = 100 * time.Millisecond
	// clockCheck is how often an idle server looks for a step of the wall clock.
	clockCheck = time.Second
)

// Load begins to read the keys as they are before any change, and shows each to visit.
// The channel then gets the outcome.
func (k *Keyspace) Load(ctx context.Context, visit func(name string, record Record)) <-chan error {
	outcome := make(chan error, 1)
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(k.ctx, cancel)
	all, err := k.beginReading(ctx)
	k.workers.Go(func() {
		defer close(k.loaded)
		if err == nil {
			err = k.readAll(all, func(name string, record Record) error {
				k.count(name, &Record{}, &record)
				k.deadlines.replace(name, Never, record.End())
				visit(name, record)
				return nil
			})
		}
		if err != nil && k.RecountPeriod > 0 && k.ctx.Err() == nil { // The server may be serving already.
			k.Logger.Warn("cannot read the keys; trying again", "error", err)
			k.AskForRecount()
		}
		k.isCounted.Store(err == nil && k.RecountPeriod == 0)
		outcome <- err
	})
	return outcome
}

// A reading is all the keys at one moment, and the Observers' functions for them.
type reading struct {
	snapshot engine.Snapshot
	visitors []func(string, Record)
	dones    []func()
}

// beginReading tells the Observers first, so that a change which the snapshot lacks reaches them after that.
func (k *Keyspace) beginReading(ctx context.Context) (all reading, err error) {
	for _, observer := range k.observers {
		visit, done := observer.Recount()
		all.visitors, all.dones = append(all.visitors, visit), append(all.dones, done)
	}
	all.snapshot, err = k.Engine.Snapshot(ctx, Range)
	return all, err
}

// readAll gives each record to the Observers and to visit, and closes the snapshot.
func (k *Keyspace) readAll(all reading, visit func(name string, record Record) error) error {
	defer all.snapshot.Close()
	err := engine.VisitAll(k.ctx, all.snapshot, func(entry engine.Entry) error {
		record, err := Decode(entry)
		if err != nil {
			return err
		}
		for _, visitor := range all.visitors {
			visitor(NameOf(entry.Key), record)
		}
		return visit(NameOf(entry.Key), record)
	})
	if err != nil {
		return err
	}
	for _, done := range all.dones {
		done()
	}
	if k.RecountPeriod > 0 {
		k.deadlines.recountBy(k.Clock.Now() + clock.Of(k.RecountPeriod))
	}
	return nil
}

// AskForRecount has all the keys read again soon, for the Observers.
func (k *Keyspace) AskForRecount() { k.deadlines.recountBy(k.Clock.Now()) }

// Start begins to remove expired keys.
func (k *Keyspace) Start() { k.workers.Go(k.sweep) }

func (k *Keyspace) sweep() {
	<-k.loaded
	for restsUntil := time.Now(); syncx.Sleep(k.ctx, shortestRest); k.awaitWork() {
		err := k.removeDue()
		if err == nil && time.Now().After(restsUntil) && k.deadlines.takeRecount(k.Clock.Now()) {
			var took time.Duration
			took, err = k.recount()
			restsUntil = time.Now().Add(max(restFactor*took, k.RecountPeriod/60))
		}
		if err != nil { // The engine has logged why. The keys that were missed are found again.
			k.deadlines.recountBy(k.Clock.Now() + clock.Of(clockCheck))
		}
		if k.Clock.HasStepped() { // If this fails, the next round tries again.
			_ = k.Update(k.ctx, func(tx *Tx) error {
				tx.saveClockStep()
				return nil
			})
		}
	}
}

func (k *Keyspace) awaitWork() {
	select {
	case <-time.After(min(k.Clock.Until(k.deadlines.next())+time.Millisecond, clockCheck-shortestRest)):
	case <-k.deadlines.sooner:
	case <-k.ctx.Done():
	}
}

func (k *Keyspace) removeDue() error {
	for now := k.Clock.Now(); ; {
		names := k.deadlines.takeDue(now, k.BatchSize())
		if err := k.remove(names); err != nil || len(names) == 0 {
			return err
		}
	}
}

// recount reads all the keys, and returns how long that took, other than to remove the expired ones.
func (k *Keyspace) recount() (took time.Duration, err error) {
	began, now := time.Now(), k.Clock.Now()
	all, err := k.beginReading(k.ctx)
	if err != nil {
		return 0, err
	}
	var expired []string
	var keys, expiring, bytes int64
	err = k.readAll(all, func(name string, record Record) error {
		if !record.ExpiredAt(now) {
			keys, expiring = keys+oneIf(record.Exists()), expiring+oneIf(record.Deadline != Never)
			bytes += sizeOf(name, &record)
			k.deadlines.replace(name, Never, record.End())
			return nil
		}
		expired = append(expired, name)
		if len(expired) < k.BatchSize() {
			return nil
		}
		paused := time.Now()
		err := k.remove(expired)
		expired, took = nil, took-time.Since(paused)
		return err
	})
	took += time.Since(began)
	if err == nil {
		err = k.remove(expired)
	}
	if err == nil && k.RecountPeriod > 0 {
		k.keys.Store(keys)
		k.bytes.Store(bytes)
		k.expiring.Store(expiring)
	}
	return took, err
}

// remove deletes those of the keys that are still expired.
func (k *Keyspace) remove(names []string) error {
	if len(names) == 0 {
		return nil
	}
	return k.Update(k.ctx, func(tx *Tx) error {
		var removed uint64
		for _, name := range names {
			if record := tx.Stored([]byte(name)); record.ExpiredAt(tx.Now()) {
				removed += uint64(oneIf(record.Exists()))
				tx.Delete([]byte(name))
			} else if end := record.End(); end != Never { // Another server may have moved it.
				tx.Engine.OnCommit(func() { k.deadlines.replace(name, Never, end) })
			}
		}
		tx.Engine.AllowSplit()
		tx.Engine.OnCommit(func() { k.removed.Add(removed) })
		return nil
	})
}

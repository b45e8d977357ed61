package keyspace

import (
	"cmp"
	"errors"
	"maps"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
)

const settlePause = 100 * time.Millisecond

// commit stores a batch, shows it in memory, and answers its callers.
func (k *Keyspace) commit(b *batch) {
	var created []Object
	for _, job := range b.jobs {
		created = append(created, job.Work.tx.created...)
	}
	applied, inDoubt := slots{}, slots(nil)
	early, err := k.workBeforeCommit(b)
	if err == nil {
		applied, inDoubt, err = k.write(b)
	}
	if early != nil && err != nil {
		err = command.Uncertain.Errorf("the transaction's filter commands ran, but its changes to keys are not confirmed: %v", err)
	}
	for _, job := range b.jobs {
		// Even a refusal may rest on an earlier change in the batch, so it shares that one's fate.
		if c := job.Work; err != nil {
			c.err = err
		} else if c.err == nil && early == nil {
			c.ticket = k.takeTicket(c.tx.steps, c.exclusive) // Before others can find a new Object.
		}
	}
	k.show(applied)
	if early != nil {
		early.release()
	}
	if inDoubt == nil {
		dropUnused(applied, created)
		k.thaw()
	} else {
		k.thawOthers(created, applied, inDoubt)
	}
	for _, job := range b.jobs {
		job.Finish()
	}
	if inDoubt != nil && k.settle(inDoubt, applied, err) {
		dropUnused(applied, created)
		k.thaw()
	}
}

// workBeforeCommit runs the later steps of a change that asks for that, and returns the ticket that it still holds.
func (k *Keyspace) workBeforeCommit(b *batch) (*ticket, error) {
	if len(b.jobs) != 1 || b.jobs[0].Work.beforeCommit == nil {
		return nil, nil
	}
	if err := b.split()[0].txn().Check(); err != nil {
		return nil, err
	}
	c := b.jobs[0].Work
	ticket := k.takeTicket(c.tx.steps, c.exclusive)
	ticket.await()
	c.guard(c.beforeCommit)
	for _, s := range c.tx.slots {
		c.err = cmp.Or(c.err, s.persistObjects())
	}
	return ticket, c.err
}

func (s *slot) persistObjects() error {
	for _, object := range []Object{s.stored.Object, s.current.Object} {
		if object != nil {
			if err := object.Persist(); err != nil {
				return err
			}
		}
	}
	return nil
}

// write returns the changes that are in the store, and those that may be.
func (k *Keyspace) write(b *batch) (applied, inDoubt slots, err error) {
	applied = slots{}
	if k.clock.hasStepped() {
		if err := k.clock.save(k.ctx, k.store); err != nil && len(b.changed) > 0 {
			return applied, nil, command.TryAgain.Errorf("storing a step of the clock: %v", err)
		}
	}
	inMemory := b.takeUnstored()
	// A filter that is made, moved or removed may stand in for another, so what is in it must last as long as that change.
	for _, s := range b.changed {
		if s.current.Object != s.stored.Object {
			if err := s.persistObjects(); err != nil {
				return applied, nil, err
			}
		}
	}
	for _, part := range b.split() {
		revision, err := k.store.Commit(k.ctx, part.txn())
		switch {
		case errors.Is(err, store.ErrUncertain):
			return applied, part, err
		case err != nil && len(applied) > 0:
			return applied, nil, command.Uncertain.Errorf("only some of the keys were changed: %v", err)
		case err != nil:
			return applied, nil, err
		}
		for name, s := range part {
			s.current.revision, applied[name] = revision, s
		}
		k.changes.Progress()
	}
	maps.Copy(applied, inMemory)
	return applied, nil, nil
}

func (changed slots) txn() (txn store.Txn) {
	for name, s := range changed {
		key := storeKey(name)
		txn.Compares = append(txn.Compares, store.Compare{Key: key, Revision: s.stored.revision})
		if s.current.Exists() {
			txn.Puts = append(txn.Puts, store.Put{Key: key, Value: s.current.encode()})
		} else {
			txn.Deletes = append(txn.Deletes, key)
		}
	}
	return txn
}

// show brings memory into line with committed changes.
func (k *Keyspace) show(applied slots) {
	for name, s := range applied {
		k.count(s.stored, s.current)
		if counter := s.current.Counter(); counter != nil {
			counter.Show(s.current.sequence, s.current.exact)
		}
		if s.current.Object != nil {
			record := s.current
			record.exact = false
			k.residents.Store(name, &record)
		}
	}
	// Removals come last, so that a renamed Object always has a name.
	for name, s := range applied {
		if s.current.Object == nil && s.stored.Object != nil {
			k.residents.Delete(name)
		}
	}
}

func dropUnused(applied slots, created []Object) {
	unused := map[Object]bool{}
	for _, object := range created {
		unused[object] = true
	}
	for _, s := range applied {
		unused[s.stored.Object] = true
	}
	for _, s := range applied {
		delete(unused, s.current.Object)
	}
	for object := range unused {
		if object != nil {
			object.Drop()
		}
	}
}

// settle finds out whether an unconfirmed commit was applied, and if so shows
// it and adds it to applied. No other change is made meanwhile, since memory
// could come to disagree with the store. It returns false if the server stops first.
func (k *Keyspace) settle(inDoubt, applied slots, cause error) bool {
	k.trouble.Store(&cause)
	defer k.trouble.Store(nil)
	for k.ctx.Err() == nil {
		revision, err := k.revisionIfApplied(inDoubt)
		if err != nil {
			time.Sleep(settlePause)
			continue
		}
		if revision >= 0 {
			for name, s := range inDoubt {
				s.current.revision, applied[name] = revision, s
			}
			k.show(inDoubt)
		}
		return true
	}
	return false
}

// revisionIfApplied returns -1 if the changes were not applied.
func (k *Keyspace) revisionIfApplied(changed slots) (int64, error) {
	// Commits are applied in order, so once another succeeds, the earlier one is decided.
	if err := k.clock.save(k.ctx, k.store); err != nil {
		return 0, err
	}
	var keys []string
	for name := range changed {
		keys = append(keys, storeKey(name))
	}
	entries, err := k.store.Get(k.ctx, keys...)
	revision := int64(-1)
	for _, entry := range entries {
		if entry.Revision != changed[nameOf(entry.Key)].stored.revision {
			revision = max(revision, entry.Revision)
		}
	}
	return revision, err
}

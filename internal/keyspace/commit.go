package keyspace

import (
	"cmp"
	"errors"
	"maps"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
)

// A commitResult is what became of a batch.
type commitResult struct {
	applied slots // the changes that hold
	inDoubt slots // those that may
	created []Object
	early   *ticket // held by a change whose later steps have run already
	err     error
}

// commit stores a batch. After a store.ErrConflict, it can be run again.
func (k *Keyspace) commit(b *batch) commitResult {
	result := commitResult{applied: slots{}}
	for _, c := range b.changes {
		result.created = append(result.created, c.tx.created...)
	}
	parts, inMemory := b.split()
	if c := b.changes[0]; c.beforeCommit != nil {
		result.early, result.err = k.workBeforeCommit(c, b, parts)
	}
	if result.err == nil {
		result.err = k.write(b, parts, &result)
	}
	if result.err == nil {
		result.add(inMemory, 0)
	} else if result.early != nil {
		result.err = command.Uncertain.Errorf("the transaction's filter commands ran, but its changes to keys are not confirmed: %v", result.err)
	}
	return result
}

// add notes changes that hold, from a commit's revision on.
func (r *commitResult) add(changes slots, revision int64) {
	for _, s := range changes {
		if s.current.revision = revision; !s.needsStoring() {
			s.current.revision = s.stored.revision
		}
	}
	maps.Copy(r.applied, changes)
}

// workBeforeCommit runs the later steps of a change, and returns the ticket that it still holds.
func (k *Keyspace) workBeforeCommit(c *change, b *batch, parts []slots) (*ticket, error) {
	for i, part := range parts {
		if err := b.txn(part, i == 0).Check(); err != nil {
			return nil, err
		}
	}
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

func (k *Keyspace) write(b *batch, parts []slots, result *commitResult) error {
	if k.clock.HasStepped() {
		if err := k.clock.Save(k.ctx, k.store); err != nil && len(b.changed) > 0 {
			return command.TryAgain.Errorf("storing a step of the clock: %v", err)
		}
	}
	// A filter that is made, moved or removed may stand in for another, so what is in it must last as long as that change.
	for _, s := range b.changed {
		if s.current.Object != s.stored.Object {
			if err := s.persistObjects(); err != nil {
				return err
			}
		}
	}
	for i, part := range parts {
		revision, err := k.store.Commit(k.ctx, b.txn(part, i == 0))
		switch {
		case errors.Is(err, store.ErrUncertain):
			result.inDoubt = part
			return err
		case err != nil && len(result.applied) > 0:
			return command.Uncertain.Errorf("only some of the keys were changed: %v", err)
		case err != nil:
			return err
		}
		result.add(part, revision)
		k.queue.Progress()
	}
	return nil
}

// finish shows a batch in memory, and answers its callers.
func (k *Keyspace) finish(b *batch, result *commitResult) {
	for _, c := range b.changes {
		// Even a refusal may rest on an earlier change in the batch, so it shares that one's fate.
		if result.err != nil {
			c.err = result.err
		} else if c.err == nil && result.early == nil {
			c.ticket = k.takeTicket(c.tx.steps, c.exclusive) // Before others can find a new Object.
		}
	}
	k.show(result.applied)
	if result.early != nil {
		result.early.release()
	}
	switch {
	case result.inDoubt == nil:
		k.release(result)
	case k.shared != nil:
		k.distrust(result)
		k.release(result)
	default:
		k.thawOthers(result)
	}
	k.queue.Finish(len(b.changes))
}

// show brings memory into line with committed changes.
func (k *Keyspace) show(applied slots) {
	for name, s := range applied {
		if !s.changed {
			continue
		}
		k.count(name, s.stored, s.current)
		s.own.show(s.current.Counter())
		if s.current.Object != nil && !k.shared.keepsInDoubt(name, s.current) {
			k.residents.Store(name, new(s.current))
		}
		k.shared.forgetRoute(name)
	}
	// Removals come last, so that a renamed Object always has a name.
	for name, s := range applied {
		if s.stored.Object != nil && s.current.Object != s.stored.Object {
			if resident := k.resident(name); resident != nil && resident.Object == s.stored.Object {
				k.residents.Delete(name)
			}
		}
	}
}

// release drops the Objects that a batch has left without a key, and lets its counters go on.
func (k *Keyspace) release(result *commitResult) {
	unused := map[Object]bool{}
	for _, object := range result.created {
		unused[object] = true
	}
	for _, s := range result.applied {
		unused[s.stored.Object] = true
	}
	for _, s := range result.applied {
		delete(unused, s.current.Object)
	}
	for object := range unused {
		if object != nil {
			object.Drop()
		}
	}
	k.thaw()
}

package collection

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/table"
)

// A Binding ties the collections of a single server or a cluster to one database. The invariants are these.
//
//   - The collections' heads stay in the server's own engine, and name the database.
//     From then on no server uses their records there.
//   - The heads name a database before it names its owner.
//     So a database is never claimed by a server that has forgotten it.
//   - Once both agree, an empty database is known to be a lost one, and is not taken for a new one.
type Binding struct {
	// Own is the server's own engine, which is its data folder or etcd.
	Own engine.Engine
	// Names are those of the collections. The first one's time is the database's.
	Names []string
	// RaiseFormat shuts out the releases that would go on using the server's own engine.
	RaiseFormat func(context.Context) error
	// AwaitsMove is for a cluster, into which the database's owner may yet be moved.
	AwaitsMove bool
	// Shifts, if set, is given the heads' at each Confirm.
	Shifts *Shifts
}

// Shifts has each collection's Shift, by name. A Transfer or an Adoption may change
// that while a server runs, so it is read again before the server uses the database.
type Shifts struct {
	byName atomic.Pointer[map[string]clock.Time]
}

func (s *Shifts) of(name string) clock.Time {
	byName := s.byName.Load()
	if byName == nil {
		return 0
	}
	return (*byName)[name]
}

func wrongStore(reason string) error { return fmt.Errorf("%w: %s", engine.ErrWrongStore, reason) }

var (
	errNotOurs = wrongStore("it belongs to another server or cluster; give this one a database of its own, " +
		"or if the other is gone for good, run `nextid postgres adopt`")
	errLost = wrongStore("it is empty, and this server's links and jobs are in another; " +
		"give that one's address, or restore it. To start afresh, run `nextid postgres adopt`")
	errNotMoved = wrongStore("there are links or jobs outside PostgreSQL; " +
		"run `nextid postgres move` with the same settings first")
	errHalfMoved = wrongStore("a move of the links and jobs has not ended; if it was cut short, run it again")
	// errAwaitingMove is no ErrWrongStore, so the server stays up, and its vote lets the move go ahead.
	errAwaitingMove = errors.New("the database belongs to another server or cluster, so links and jobs wait for " +
		"`nextid cluster move` to bring that in; if no move is planned, give this cluster a database of its own, " +
		"or if the other is gone for good, run `nextid postgres adopt`")
)

// change applies a function to each head in one commit, and returns them.
func (b Binding) change(ctx context.Context, apply func(*head) error) (heads []head, err error) {
	err = b.Own.Update(ctx, func(tx *engine.Tx) error {
		heads = make([]head, len(b.Names))
		for i, name := range b.Names {
			heads[i] = engine.Read[head](tx, engine.HeadKey(name))
		}
		for i, old := range heads {
			if err := apply(&heads[i]); err != nil {
				return err
			}
			if heads[i] != old {
				tx.Put(engine.HeadKey(b.Names[i]), heads[i].encode())
			}
		}
		return nil
	})
	return heads, err
}

// bind is change for a function that names a database. It checks before it raises the format, which cannot be undone.
func (b Binding) bind(ctx context.Context, apply func(*head) error) (table.Claim, error) {
	_, err := b.change(ctx, func(h *head) error { return apply(new(*h)) })
	if err == nil {
		err = b.RaiseFormat(ctx)
	}
	if err != nil {
		return table.Claim{}, err
	}
	heads, err := b.change(ctx, apply)
	if err != nil {
		return table.Claim{}, err
	}
	return table.Claim{ID: heads[0].Database, Shift: heads[0].Shift}, nil
}

// Claim accepts the collections' own database, or a new one while they are empty.
func (b Binding) Claim(ctx context.Context, found table.Stamp) (table.Claim, error) {
	id := uuid.NewString()
	return b.bind(ctx, func(h *head) error {
		switch {
		case h.Moving:
			return errHalfMoved
		case found.Owner != "" && *h == head{} && b.AwaitsMove:
			return errAwaitingMove
		case found.Owner != "" && found.Owner != h.Database:
			return errNotOurs
		case h.Database == "" && h.Bytes > 0:
			return errNotMoved
		case h.Database == "":
			h.Database, h.IsPending = id, true
		case found.Owner == "" && !h.IsPending:
			return errLost
		}
		return nil
	})
}

// Confirm notes that the database names its owner.
func (b Binding) Confirm(ctx context.Context) error {
	heads, err := b.change(ctx, func(h *head) error {
		h.IsPending = false
		return nil
	})
	if err != nil || b.Shifts == nil {
		return err
	}
	byName := map[string]clock.Time{}
	for i, name := range b.Names {
		byName[name] = heads[i].Shift
	}
	b.Shifts.byName.Store(&byName)
	return nil
}

// An Adoption takes a database over, whoever owned it. It gives that a new name, which shuts the last owner out.
type Adoption struct {
	Binding
	Clock *clock.Clock
}

// Claim accepts any database while the collections are empty, and keeps its time from going back.
func (a Adoption) Claim(ctx context.Context, found table.Stamp) (table.Claim, error) {
	id, shift := uuid.NewString(), max(0, found.Time-a.Clock.Now())
	return a.bind(ctx, func(h *head) error {
		if h.Moving || h.Bytes > 0 {
			return wrongStore("this server has links or jobs of its own, and two sets cannot be merged")
		}
		*h = head{Database: id, IsPending: true, Time: a.Clock.Now() + shift, Shift: shift}
		return nil
	})
}

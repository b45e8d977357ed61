// Package lock is durable locks with fencing tokens. A lock is a string key whose value is its owner.
package lock

import (
	"sync/atomic"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/syncx/waitline"
)

const (
	maxOwner = 1024
	dayMs    = 24 * 60 * 60 * 1000
)

// Locks serves the locks in a keyspace.
type Locks struct {
	space   *keyspace.Keyspace
	waiters waitline.Lines // by lock
	// resent has the same clients by lock and owner, so that a holder's other requests need not wait their turn.
	resent waitline.Lines

	grants, refusals, lapses atomic.Uint64
}

// New returns the commands.
func New(space *keyspace.Keyspace) *Locks { return &Locks{space: space} }

var (
	nameArg  = &command.Arg{Name: "name", Kind: command.Key}
	ownerArg = &command.Arg{Name: "owner"}
	tokenArg = &command.Arg{Name: "token", Kind: command.Integer}
	ttlArg   = &command.Arg{Name: "ttl-ms", Kind: command.Integer, Min: 1, Max: 365 * dayMs}
	waitArg  = &command.Arg{Name: "ms", Token: "WAIT", Kind: command.Integer, Max: 7 * dayMs}
)

// Family describes the commands.
func (l *Locks) Family() command.Family {
	return command.Family{
		Group:     "lock",
		Title:     "Locks",
		Intro:     "A lock is a string key whose value is its owner. See [Locks](locks.md).",
		InfoTitle: "Locks",
		Info:      l.serverInfo,
		Metrics:   l.metrics,
		Specs: []command.Spec{{
			Name:    "LOCK.ACQUIRE",
			Summary: "Takes a lock, and gives its token, or null if another holds it.",
			Details: "The owner must be unique to one attempt: while its grant lasts, it gets the same token again, and at least the TTL. " +
				"`WAIT` queues for up to so long, except in a transaction.",
			Args:  []*command.Arg{nameArg, ownerArg, ttlArg, waitArg},
			Flags: command.Writes | command.TakesToken,
			Run:   l.acquire,
		}, {
			Name:    "LOCK.RENEW",
			Summary: "Gives a grant a new TTL, from now, and answers OK, or an error that starts `NOTHELD`.",
			Args:    []*command.Arg{nameArg, tokenArg, ttlArg},
			Flags:   command.Writes,
			Run:     l.renew,
		}, {
			Name:    "LOCK.RELEASE",
			Summary: "Ends a grant, and gives 1, or 0 if it had ended already.",
			Args:    []*command.Arg{nameArg, tokenArg},
			Flags:   command.Writes,
			Run:     l.release,
		}, {
			Name:    "LOCK.INFO",
			Summary: "Gives a map, or null if the lock is free.",
			Details: "Fields: `owner`, `token` (null if SET made it), `ttl_ms` (-1 if it has no deadline) and `waiters` (on this server).",
			Args:    []*command.Arg{nameArg},
			Run:     l.info,
		}},
	}
}

// find fails for a key that is neither free nor a plain string.
func find(call *command.Call, tx *keyspace.Tx) (keyspace.Record, error) {
	record := tx.Get(call.Bytes(nameArg))
	if record.Exists() && record.Kind != keyspace.String {
		return record, keyspace.ErrWrongType
	}
	return record, nil
}

func isHeld(call *command.Call, tx *keyspace.Tx) bool {
	token := tx.Get(call.Bytes(nameArg)).Token
	return token != 0 && token == call.Int(tokenArg)
}

func deadline(call *command.Call, tx *keyspace.Tx) keyspace.Time {
	return tx.Now() + keyspace.Time(call.Int(ttlArg))
}

func count(call *command.Call, counter *atomic.Uint64) {
	keyspace.Afterwards(call, func() { counter.Add(1) })
}

var errNotHeld = command.NotHeld.Errorf("the lock is not held with that token: it has expired, or been released or overwritten")

func (l *Locks) renew(call *command.Call) error {
	err := l.space.Update(call, func(tx *keyspace.Tx) error {
		if !isHeld(call, tx) {
			return errNotHeld
		}
		tx.SetDeadline(call.Bytes(nameArg), deadline(call, tx))
		call.Reply.OK()
		return nil
	})
	if command.CodeOf(err) == command.NotHeld {
		count(call, &l.lapses)
	}
	return err
}

func (l *Locks) release(call *command.Call) error {
	return l.space.Update(call, func(tx *keyspace.Tx) error {
		held := isHeld(call, tx)
		if held {
			tx.Delete(call.Bytes(nameArg))
		}
		call.Reply.Flag(held)
		return nil
	})
}

func (l *Locks) info(call *command.Call) error {
	return l.space.View(call, func(tx *keyspace.Tx) error {
		record, err := find(call, tx)
		reply := call.Reply
		if err != nil || !record.Exists() {
			reply.Null()
			return err
		}
		reply.Map(4)
		reply.TextField("owner", string(record.Value))
		reply.IntOrNullField("token", record.Token)
		ttl := int64(-1)
		if record.Deadline != keyspace.Never {
			ttl = int64(max(0, record.Deadline-tx.Now()))
		}
		reply.IntField("ttl_ms", ttl)
		reply.IntField("waiters", int64(l.waiters.Len(call.Text(nameArg))))
		return nil
	})
}

func (l *Locks) serverInfo() []command.InfoField {
	return []command.InfoField{
		command.Field("lock_grants", l.grants.Load()),
		command.Field("lock_refusals", l.refusals.Load()),
		command.Field("lock_waiters", l.waiters.Total()),
	}
}

func (l *Locks) metrics() command.Metrics {
	return command.Metrics{
		command.Counter("nextid_lock_grants_total", "LOCK.ACQUIREs that got a token.", l.grants.Load),
		command.Counter("nextid_lock_refusals_total", "LOCK.ACQUIREs that found the lock held.", l.refusals.Load),
		command.Counter("nextid_lock_lapses_total", "Renewals of a grant that had ended.", l.lapses.Load),
		command.Gauge("nextid_lock_waiters", "Clients that wait for a lock.", l.waiters.Total),
	}
}

// Package lock is durable locks with fencing tokens.
//
// Its invariants are these.
//
//   - A lock is a string key whose value is its owner. A grant's token is the record's Tag,
//     so whatever overwrites, renames or deletes the key ends the grant.
//   - A grant raises its name's counter in the same commit, and no counter ever falls.
//     So a token is higher than any that the name has had, whatever the clocks do.
//   - While a grant lasts, its owner gets the same token again, and never an earlier deadline.
//   - A free lock goes to none but this server's first waiter, if it has any.
package lock

import (
	"errors"
	"sync/atomic"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/syncx/waitline"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	maxOwner = 1024
	dayMs    = 24 * 60 * 60 * 1000
)

// Options set up Locks.
type Options struct {
	Runner   *transact.Runner
	Counters Counters
	// Grace is how long a grant outlives its deadline. It must cover how far the granting server's clock may lag.
	Grace keyspace.Time
}

// Locks serves the locks in a keyspace.
type Locks struct {
	Options
	waiters waitline.Lines // by lock
	// resent has the same clients by lock and owner, so that a holder's other requests need not wait their turn.
	resent waitline.Lines

	grants, refusals, lapses atomic.Uint64
}

// New returns the commands.
func New(options Options) *Locks { return &Locks{Options: options} }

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
		Scope:     transact.KeyScope,
		InfoTitle: "Locks",
		Info:      l.serverInfo,
		Metrics:   l.metrics,
		Specs: []command.Spec{{
			Name:    "LOCK.ACQUIRE",
			Summary: "Takes a lock, and gives its token, or null if another holds it.",
			Details: "The owner must be unique to one attempt: while its grant lasts, " +
				"it gets the same token again, and at least the TTL. " +
				"`WAIT` queues for up to so long, except in a transaction.",
			Args:   []*command.Arg{nameArg, ownerArg, ttlArg, waitArg},
			Flags:  command.Writes,
			Access: command.In(category.Write | category.Slow | category.Blocking).Updates(nameArg),
			Run:    l.acquire,
		}, {
			Name:    "LOCK.RENEW",
			Summary: "Gives a grant a new TTL, from now, and answers OK, or an error that starts `NOTHELD`.",
			Args:    []*command.Arg{nameArg, tokenArg, ttlArg},
			Flags:   command.Writes,
			Access:  command.In(category.Write | category.Fast).Updates(nameArg),
			Run:     l.renew,
		}, {
			Name:    "LOCK.RELEASE",
			Summary: "Ends a grant, and gives 1, or 0 if it had ended already.",
			Args:    []*command.Arg{nameArg, tokenArg},
			Flags:   command.Writes,
			Access:  command.In(category.Write | category.Fast).Updates(nameArg),
			Run:     l.Runner.Updating(release),
		}, {
			Name:    "LOCK.INFO",
			Summary: "Gives a map, or null if the lock is free.",
			Details: "Fields: `owner`, `token` (null if SET made it), " +
				"`ttl_ms` (-1 if it has no deadline) and `waiters` (on this server).",
			Args:   []*command.Arg{nameArg},
			Access: command.In(category.Read | category.Fast).Reads(nameArg),
			Run:    l.Runner.Viewing(l.info),
		}},
	}
}

// find fails for a key that is neither free nor a plain string.
func find(call *command.Call, tx *transact.Tx) (keyspace.Record, error) {
	record := tx.Keys.Get(call.Bytes(nameArg))
	if record.Exists() && record.Kind != keyspace.String {
		return record, keyspace.ErrWrongType
	}
	return record, nil
}

// isHeld checks the kind of the key too, since a filter's mirror also has a Tag.
func isHeld(call *command.Call, tx *transact.Tx) bool {
	record := tx.Keys.Get(call.Bytes(nameArg))
	return record.Kind == keyspace.String && record.Tag != 0 && record.Tag == call.Int(tokenArg)
}

func deadline(call *command.Call, tx *transact.Tx) keyspace.Time {
	return tx.Now() + keyspace.Time(call.Int(ttlArg))
}

var errNotHeld = command.NotHeld.Errorf("the lock is not held with that token: " +
	"it has expired, or been released or overwritten")

func (l *Locks) renew(call *command.Call) error {
	err := l.Runner.Update(call, extend)
	if errors.Is(err, errNotHeld) { // A Body that fails loses its hooks, so it cannot count this itself.
		transact.Afterwards(call, func() { l.lapses.Add(1) })
	}
	return err
}

func extend(call *command.Call, tx *transact.Tx) error {
	if !isHeld(call, tx) {
		return errNotHeld
	}
	tx.Keys.SetDeadline(call.Bytes(nameArg), deadline(call, tx))
	call.Reply.OK()
	return nil
}

func release(call *command.Call, tx *transact.Tx) error {
	held := isHeld(call, tx)
	if held {
		tx.Keys.Delete(call.Bytes(nameArg))
	}
	call.Reply.Flag(held)
	return nil
}

func (l *Locks) info(call *command.Call, tx *transact.Tx) error {
	record, err := find(call, tx)
	reply := call.Reply
	if err != nil || !record.Exists() {
		reply.Null()
		return err
	}
	ttl := int64(-1)
	if record.Deadline != keyspace.Never {
		ttl = int64(max(0, record.Deadline-tx.Now()))
	}
	reply.Map(4)
	reply.TextField("owner", string(record.Value))
	reply.IntOrNullField("token", record.Tag)
	reply.IntField("ttl_ms", ttl)
	reply.IntField("waiters", int64(l.waiters.Len(call.Text(nameArg))))
	return nil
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

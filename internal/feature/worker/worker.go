// Package worker leases worker IDs to programs that make Snowflake IDs themselves.
//
// A lease is a worker ID and a span of time, and its holder stamps IDs only with times in that span.
// The spans of one worker never overlap, and that rests on no clock, but on these invariants.
//
//   - A worker's record has the end of its latest span. It is written before the span is told, and never deleted.
//   - A new span begins at or after that end, and has a new token.
//   - Only the latest token can move the end: later to renew, or earlier to hand back what was not used.
//   - No span ends far beyond the clock. So a restore can set a floor above all that it has forgotten.
//
// Each commit of a lease also writes its summary, so that a worker is chosen without reading the pool's leases.
//
// The clock only decides when a worker is free, and so how true the times in the IDs are.
package worker

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	maxName        = 256
	defaultHighest = 1023
)

var (
	poolArg    = &command.Arg{Name: "pool"}
	ownerArg   = &command.Arg{Name: "owner"}
	tokenArg   = &command.Arg{Name: "token", Kind: command.Integer, Min: 1, Max: command.MaxExact}
	ttlArg     = &command.Arg{Name: "ttl-ms", Kind: command.Integer, Min: 1, Max: maxTTL}
	highestArg = &command.Arg{Name: "n", Token: "MAX", Kind: command.Integer, Max: math.MaxInt32}
	untilArg   = &command.Arg{Name: "unix-ms", Token: "UNTIL", Kind: command.UnixMs, Min: 1, Max: clock.LastUnixMs}

	errName          = command.Errorf("a pool and an owner must each have 1 to %d bytes", maxName)
	errNoMoreTokens  = command.Errorf("the worker's tokens have reached 2^53")
	errBeforeRestore = command.TryAgain.Errorf("this server's clock is behind the time of the last restore")
	errNotHeld       = command.NotHeld.Errorf("no worker is held with that token: " +
		"it has been released, or leased again; ask for a new lease")
)

func errAllHeld(highest int64) error {
	advice := "raise MAX"
	if highest >= maxWorkers-1 {
		highest, advice = maxWorkers-1, "release one, since a pool can have no more"
	}
	return command.TryAgain.Errorf("the workers from 0 to %d are all held; wait for a lease to end, or %s",
		highest, advice)
}

// Pools serves the pools of worker IDs.
type Pools struct {
	runner *transact.Runner
	wall   func() time.Time
}

// New returns the commands. Spans are dated by wall.
func New(runner *transact.Runner, wall func() time.Time) *Pools { return &Pools{runner, wall} }

// Family describes the commands.
func (p *Pools) Family() command.Family {
	return command.Family{
		Group: "worker",
		Title: "Worker leases",
		Intro: "For programs that make Snowflake IDs themselves. " +
			"A lease is a map of `worker`, `token`, `from_ms` and `until_ms`. " +
			"Its holder may stamp IDs with times from `from_ms` up to, but not including, `until_ms`. " +
			"See [Worker leases](workers.md).",
		Scope: transact.KeyScope,
		Specs: []command.Spec{{
			Name:    "WORKER.LEASE",
			Summary: "Leases a worker ID from a pool, for up to an hour.",
			Details: "`MAX` is the highest worker ID that may be given, 1023 by default. " +
				"An owner gets its last worker again, with a new token and a span that begins after the old one. " +
				"While all are held, the error starts `TRYAGAIN`.",
			Args:   []*command.Arg{poolArg, ownerArg, ttlArg, highestArg},
			Flags:  command.Writes,
			Access: command.In(category.Write | category.Slow).Updates(poolArg),
			Run:    p.runner.Updating(p.lease),
		}, {
			Name:    "WORKER.RENEW",
			Summary: "Extends a lease to at least the TTL from now, and gives it, or an error that starts `NOTHELD`.",
			Details: "A lease that has ended can still be renewed, until its worker is leased again.",
			Args:    []*command.Arg{poolArg, tokenArg, ttlArg},
			Flags:   command.Writes,
			Access:  command.In(category.Write | category.Fast).Updates(poolArg),
			Run:     p.runner.Updating(p.renew),
		}, {
			Name:    "WORKER.RELEASE",
			Summary: "Frees a worker, and gives 1, or 0 if the token is no longer its latest.",
			Details: "`UNTIL` promises that no ID has been or will be stamped with that time or a later one, " +
				"so the next span can begin there.",
			Args:   []*command.Arg{poolArg, tokenArg, untilArg},
			Flags:  command.Writes,
			Access: command.In(category.Write | category.Fast).Updates(poolArg),
			Run:    p.runner.Updating(p.release),
		}, {
			Name:    "WORKER.INFO",
			Summary: "Gives an array of the leases that are held in a pool, by worker.",
			Details: "Each is a map of `worker`, `owner`, `from_ms` and `until_ms`.",
			Args:    []*command.Arg{poolArg},
			Access:  command.In(category.Read | category.Slow).Reads(poolArg),
			Run:     p.runner.Viewing(p.info),
		}},
	}
}

func (p *Pools) momentOf(tx *transact.Tx) moment {
	return moment{p.wall().UnixMilli(), engine.Read[floor](tx.Tx, floorKey)}
}

func isName(name []byte) bool { return len(name) > 0 && len(name) <= maxName }

func (p *Pools) lease(call *command.Call, tx *transact.Tx) error {
	pool, owner, highest := call.Bytes(poolArg), call.Bytes(ownerArg), call.IntOr(highestArg, defaultHighest)
	if !isName(pool) || !isName(owner) {
		return errName
	}
	if err := p.runner.NeedFormat(engine.SecondFormat, "a worker lease"); err != nil {
		return err
	}
	m := p.momentOf(tx)
	for !tx.Failed() {
		all := readSummaries(tx.Tx, pool)
		worker, ok := m.choose(all, owner, highest)
		if !ok {
			return errAllHeld(highest)
		}
		key := leaseKey(pool, worker)
		last := engine.Read[lease](tx.Tx, key)
		if actual := last.summary(); actual != all.of(worker) { // It has none yet, or has just been changed.
			putSummary(tx.Tx, key, worker, actual)
			continue
		}
		granted := m.grant(last, worker, owner, call.Int(ttlArg))
		if granted.Token > command.MaxExact {
			return errNoMoreTokens
		}
		if granted.Until == granted.From {
			return errBeforeRestore
		}
		writeLease(call.Reply, granted)
		return putLease(tx.Tx, key, granted)
	}
	return nil
}

// find returns the lease that a request's token names, and its key.
func find(call *command.Call, tx *transact.Tx, m moment) (l lease, key string, isCurrent bool) {
	pool, token := call.Bytes(poolArg), call.Int(tokenArg)
	if !isName(pool) {
		return l, "", false
	}
	key = leaseKey(pool, workerOf(token))
	l = engine.Read[lease](tx.Tx, key)
	return l, key, m.isCurrent(l, token)
}

func (p *Pools) renew(call *command.Call, tx *transact.Tx) error {
	m := p.momentOf(tx)
	l, key, isCurrent := find(call, tx, m)
	if !isCurrent {
		return errNotHeld
	}
	l = m.renew(l, call.Int(ttlArg))
	writeLease(call.Reply, l)
	return putLease(tx.Tx, key, l)
}

func (p *Pools) release(call *command.Call, tx *transact.Tx) error {
	l, key, isCurrent := find(call, tx, p.momentOf(tx))
	call.Reply.Flag(isCurrent)
	if !isCurrent {
		return nil
	}
	return putLease(tx.Tx, key, l.release(call.IntOr(untilArg, l.Until)))
}

func writeLease(reply *command.Reply, l lease) {
	reply.Map(4)
	reply.IntField("worker", workerOf(l.Token))
	reply.IntField("token", l.Token)
	reply.IntField("from_ms", l.From)
	reply.IntField("until_ms", l.Until)
}

func (p *Pools) info(call *command.Call, tx *transact.Tx) error {
	if !isName(call.Bytes(poolArg)) {
		return errName
	}
	m, leases := p.momentOf(tx), readPool(tx.Tx, call.Bytes(poolArg))
	maps.DeleteFunc(leases, func(_ int64, l lease) bool { return !m.isHeld(l.summary()) })
	reply := call.Reply
	reply.Array(len(leases))
	for _, worker := range slices.Sorted(maps.Keys(leases)) {
		l := leases[worker]
		reply.Map(4)
		reply.IntField("worker", worker)
		reply.TextField("owner", string(l.Owner))
		reply.IntField("from_ms", l.From)
		reply.IntField("until_ms", l.Until)
	}
	return nil
}

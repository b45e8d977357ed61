package id

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/murmur3"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/transact"
)

// A count for each tick would take a record for each old row. So ticks share counters: a tick
// has the counter at its number modulo a prime, and each of a counter's values is one sequence
// number in that tick. The counter only rises, in the commit that gives the ID, so no pair repeats.
const (
	backfillCounters = 1_048_573
	countersPerPage  = 64
	counterSize      = 4
	// longestSpill is how much later an ID may be dated when its own tick is full.
	longestSpill = time.Second
	// backfillLead is how far in the future a time may be, since the caller's clock may be ahead.
	backfillLead = time.Minute
)

// NoBackfill is the Node of a Backfill that has been given no node ID.
const NoBackfill = -1

var errNoBackfill = command.Errorf("AT needs a node ID of its own; start the server with --backfill-node-id")

// Backfill gives IDs with past times, under a node ID that no generator uses.
type Backfill struct {
	Runner *transact.Runner
	// Node may be NoBackfill.
	Node int64
	// MinID is the generator's, at or below which another system may have issued IDs.
	MinID int64
	// AfterRestore is the time of a restore, before which the operator knows that Node was never used.
	AfterRestore time.Time
	// SetAside keeps other servers from using the Node. It fails if one has.
	SetAside func(tx *engine.Tx, node int64) error
}

// UseBackfill sets up the option AT. It must be called before the commands are served.
func (ids *IDs) UseBackfill(b Backfill) { ids.backfill = b }

// nextAt is NEXTID or NEXTIDS with AT.
func (ids *IDs) nextAt(call *command.Call, shardBits int64) error {
	b, count := &ids.backfill, int(call.IntOr(countArg, 1))
	if b.Node == NoBackfill {
		return errNoBackfill
	}
	if count > chunk {
		return command.Errorf("with AT, count must be from 1 to %d", chunk)
	}
	at, err := ids.pastTime(call.Text(atArg))
	if err != nil {
		return command.Errorf("AT: %w", err)
	}
	return b.Runner.Update(call, func(call *command.Call, tx *transact.Tx) error {
		if err := b.claim(tx.Tx); err != nil && !tx.IsPrefetch() {
			return err
		}
		taken, err := b.take(tx.Tx, ids.layout, at, count)
		if err != nil {
			return err
		}
		if call.Has(countArg) {
			call.Reply.Array(count)
		}
		for _, id := range taken {
			formatOf(call).write(call.Reply, id|shardBits)
		}
		return nil
	})
}

func (ids *IDs) pastTime(text string) (time.Time, error) {
	at, err := generator.ParseTime(text)
	if err != nil {
		return at, err
	}
	first, err := ids.layout.FirstID(at)
	switch minID := ids.backfill.MinID; {
	case err != nil:
	case at.After(ids.ordered.wall().Add(backfillLead)):
		err = fmt.Errorf("%s is in the future", at.Format(timeFormat))
	case minID > 0 && first <= minID:
		err = fmt.Errorf("the IDs of %s are not above --min-id, so they could repeat another generator's",
			at.Format(timeFormat))
	}
	return at, err
}

// take gives so many IDs, in order, from the tick of a time and, once that is full, from the ticks after it.
func (b *Backfill) take(tx *engine.Tx, layout generator.Layout, at time.Time, count int) (taken []int64, err error) {
	perTick := min(layout.IDsPerTick(), math.MaxUint32)
	for t := at; t.Sub(at) < longestSpill && t.Before(layout.End()); t = t.Add(layout.Tick()) {
		tick := (t.UnixMilli() - layout.Epoch().UnixMilli()) / layout.Tick().Milliseconds()
		used, added := b.raiseCounter(tx, tick%backfillCounters, int64(count-len(taken)), perTick)
		// Each tick starts at a place of its own, so that id % n is as even as for other IDs.
		offset := int64(murmur3.Sum32(binary.BigEndian.AppendUint64(nil, uint64(tick))))
		for n := used; n < used+added; n++ {
			id, err := layout.Encode(generator.Parts{Time: t, Node: b.Node, Seq: (n + offset) % layout.IDsPerTick()})
			if err != nil {
				return nil, err
			}
			taken = append(taken, id)
		}
		if len(taken) == count {
			slices.Sort(taken)
			return taken, nil
		}
	}
	return nil, command.Errorf("node %d has too few IDs left in the second from %s; "+
		"spread the rows over more times, or use another --backfill-node-id", b.Node, at.Format(timeFormat))
}

// raiseCounter adds as much of what is wanted as the limit allows.
func (b *Backfill) raiseCounter(tx *engine.Tx, counter, wanted, limit int64) (used, added int64) {
	key := pageKey(b.Node, counter/countersPerPage)
	page, err := decodePage(tx.Get(key))
	tx.Fail(err)
	cell := page[counter%countersPerPage*counterSize:]
	used = int64(binary.BigEndian.Uint32(cell))
	added = max(0, min(wanted, limit-used))
	if added > 0 {
		binary.BigEndian.PutUint32(cell, uint32(used+added))
		tx.Put(key, page)
	}
	return used, added
}

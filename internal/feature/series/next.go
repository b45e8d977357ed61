package series

import (
	"math"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/ranges"
	"github.com/nextid-project/nextid/internal/transact"
)

func (all *Series) next(call *command.Call) error {
	count := call.IntOr(countArg, 1)
	if call.Has(countArg) {
		if err := call.Reserve(int(1+count) * command.BulkSize(maxNumber)); err != nil {
			return err
		}
	}
	if isServed, err := all.serveFromMemory(call, count); isServed || err != nil {
		return err
	}
	return all.Runner.Update(call, all.nextBody)
}

// serveFromMemory answers from a loaded counter. It need not check the scope's text: only a valid one has a counter.
func (all *Series) serveFromMemory(call *command.Call, count int64) (isServed bool, err error) {
	name, n := call.Bytes(nameArg), number{scope: call.Bytes(scopeArg)}
	s := all.cache.get(name)
	if s == nil || s.IsLedger || len(n.scope) > maxScope || call.Has(scopeArg) != s.template.hasScope {
		return false, nil
	}
	n.period = s.periodAt(all.Wall())
	var space [maxCountKey]byte
	taken, err := all.counters.Take(call, appendCountKey(space[:0], name, n), count, !call.Has(countArg))
	if !taken.IsTaken {
		return false, err
	}
	for later := taken.Repeats; later >= 0; later-- {
		n.count = taken.Last - later
		s.writeNumbers(call, n, count)
	}
	return true, nil
}

// writeNumbers writes the reply for so many numbers, of which it is given the last.
func (s *series) writeNumbers(call *command.Call, last number, count int64) {
	if call.Has(countArg) {
		call.Reply.Array(int(count))
	}
	for n := last; count > 0; count-- {
		n.count = last.count - (count - 1)
		s.writeNumber(call.Reply, n)
	}
}

func (all *Series) nextInTx(call *command.Call, tx *transact.Tx) error {
	name, count := call.Bytes(nameArg), call.IntOr(countArg, 1)
	s, err := all.mustFind(tx.Tx, name)
	if err != nil {
		return err
	}
	n := number{scope: scopeOf(call), period: s.periodAt(all.Wall())}
	if err := s.checkScope(n.scope); err != nil {
		return err
	}
	if isUsed, err := s.replayLedger(call, tx.Tx, n, count); isUsed {
		return err
	}
	if n.period.part(year) > s.template.lastYear {
		return command.Errorf("the template's year ends at %d, and the clock says %d",
			s.template.lastYear, n.period.part(year))
	}
	if all.cache.get(name) != s {
		kept := string(name)
		tx.OnCommit(func() { all.cache.put(kept, s) })
	}
	advance := all.advanceRange
	if s.IsLedger {
		advance = all.advanceLedger
	}
	n.count, err = advance(call, tx.Tx, s, n, count)
	if err == nil {
		s.writeNumbers(call, n, count)
	}
	return err
}

// advanceRange gives so many counts of this server's range, and returns the last.
func (all *Series) advanceRange(call *command.Call, tx *engine.Tx, s *series, n number, count int64) (int64, error) {
	name := call.Bytes(nameArg)
	key := countKey(name, n)
	record := tx.Get(key)
	stored, err := s.decodeCount(record, n.period)
	if err != nil {
		return 0, err
	}
	if err := tx.Writable(); err != nil {
		return 0, err
	}
	if !record.Exists() && all.records.IsFull() {
		return 0, errFull
	}
	c := all.counters.Hold(tx, []byte(key), true)
	after, err := c.Give(uint64(count), stored, s.isServedBy(c, record), tx.Now())
	if err != nil {
		return 0, s.errTooFew(stored)
	}
	if c != nil {
		c.Incarnation, c.Lease = s.incarnation(), all.leaseAt(tx.Now())
	}
	if after.Stored != stored {
		all.storeCount(tx, key, record, s.encodeCount(after.Stored))
	}
	if d, hasChanged := s.withPeriod(n.period); hasChanged {
		tx.Put(definitionKey(name), engine.Encode(d))
	}
	return after.Own.Last, nil
}

func (all *Series) storeCount(tx *engine.Tx, key string, old engine.Entry, value []byte) {
	if old.Exists() {
		tx.Put(key, value)
	} else {
		all.records.Put(tx, key, value)
	}
}

func (s *series) errTooFew(stored ranges.State) error {
	lack := "has used up"
	if stored.Left() > 0 {
		lack = "has too few for this COUNT in"
	}
	return command.Errorf("the series %s %v: it has %s left for this date and scope",
		lack, s.template.count, command.Counted(stored.Left(), "number", "numbers"))
}

// isServedBy reports whether a counter, which may be nil, has a range of a count's record.
func (s *series) isServedBy(c *ranges.Counter, record engine.Entry) bool {
	return c != nil && c.IsLoaded() && c.Incarnation == s.incarnation() && record.Exists()
}

func (all *Series) leaseAt(now clock.Time) ranges.Lease {
	if all.Lease == 0 {
		return ranges.Lease{RenewAt: math.MaxInt64, Until: math.MaxInt64}
	}
	return ranges.Lease{RenewAt: now + all.Lease/3, Until: now + all.Lease}
}

// scopeOf is nil only if the request has no scope.
func scopeOf(call *command.Call) []byte {
	if scope := call.Bytes(scopeArg); scope != nil || !call.Has(scopeArg) {
		return scope
	}
	return []byte{}
}

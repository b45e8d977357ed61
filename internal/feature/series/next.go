package series

import (
	"bytes"
	"context"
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

// serveFromMemory need not check the scope: only a sound one has a counter.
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
		return 0, s.errUsedUp(stored)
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

func (s *series) errUsedUp(stored ranges.State) error {
	return command.Errorf("the series has used up %v: it has %d numbers left for this date and scope",
		s.template.count, stored.Left())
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

// A countVisitor is shown a count's record, and its state.
type countVisitor func(tx *engine.Tx, s *series, record engine.Entry, stored ranges.State)

// onCounts makes the background work on some counters one transaction.
func (all *Series) onCounts(visit countVisitor) func(context.Context, []string) error {
	return func(ctx context.Context, keys []string) error {
		return all.Runner.Keys.Engine.Update(ctx, func(tx *engine.Tx) error {
			tx.Prefetch(keys...)
			for _, key := range keys {
				tx.Fail(all.onCount(tx, key, visit))
			}
			return nil
		})
	}
}

func (all *Series) onCount(tx *engine.Tx, key string, visit countVisitor) error {
	name, n, err := parseKey(key)
	if err != nil {
		return err
	}
	s, err := all.find(tx, name)
	if err != nil || tx.Failed() {
		return err
	}
	if s == nil { // etcd has been restored to before the series was made.
		all.counters.Drop(tx, []byte(key))
		return nil
	}
	record := tx.Get(key)
	stored, err := s.decodeCount(record, n.period)
	if err == nil {
		record.Key = key
		visit(tx, s, record, stored)
	}
	return err
}

func (all *Series) refill(tx *engine.Tx, s *series, record engine.Entry, stored ranges.State) {
	after := stored
	all.counters.Refill(tx, record.Key, func(c *ranges.Counter) *ranges.Extension {
		if !s.isServedBy(c, record) {
			return nil
		}
		by := &ranges.Extension{Lease: all.leaseAt(tx.Now())}
		after, by.Added = c.TopUp(stored, tx.Now())
		return by
	})
	if after != stored {
		tx.Put(record.Key, s.encodeCount(after))
	}
}

func (all *Series) handBack(tx *engine.Tx, s *series, record engine.Entry, stored ranges.State) {
	c := all.counters.Drop(tx, []byte(record.Key))
	if !s.isServedBy(&c, record) {
		return
	}
	if after := c.HandBack(stored); after != stored {
		tx.Put(record.Key, s.encodeCount(after))
	}
}

// newJudge finds the counts of periods that have been given up. The definitions come first.
func newJudge() func(engine.Entry) bool {
	oldest := map[string]period{}
	return func(record engine.Entry) bool {
		name, n, err := parseKey(record.Key)
		if definitionRange.Has(record.Key) {
			d, _ := engine.Decode[definition](record) // A damaged series keeps its counts.
			if !d.IsLedger {
				oldest[string(name)] = d.Oldest
			}
		}
		return err == nil && countRange.Has(record.Key) && n.period < oldest[string(name)]
	}
}

// find gives nil if there is no such series.
func (all *Series) find(tx *engine.Tx, name []byte) (*series, error) {
	if len(name) > maxName {
		return nil, errName
	}
	record, cached := tx.Get(definitionKey(name)), all.cache.get(name)
	switch {
	case cached != nil && (tx.IsPrefetch() && !record.Exists() || bytes.Equal(cached.stored, record.Value)):
		return cached, nil // In a prefetch it leads to the keys that will be needed.
	case !record.Exists():
		return nil, nil
	}
	return load(record)
}

func (all *Series) mustFind(tx *engine.Tx, name []byte) (*series, error) {
	s, err := all.find(tx, name)
	if s == nil && err == nil {
		err = command.Errorf("no such series; make it with SERIES.CREATE")
	}
	return s, err
}

// scopeOf is nil only if the request has no scope.
func scopeOf(call *command.Call) []byte {
	if scope := call.Bytes(scopeArg); scope != nil || !call.Has(scopeArg) {
		return scope
	}
	return []byte{}
}

// Package series is SERIES.*: numbers that people read, such as SO-20261226-000001.
//
// Its invariants are these.
//
//   - A number is a period, a scope and a count, and no two numbers have one text. [parseTemplate] sees to that.
//   - Each period and scope has a count of its own, whose record is a high-water mark. So uniqueness rests on no
//     clock. Servers reserve ranges of it, as they do of a sequence. A ledger reserves nothing, and commits each
//     number.
//   - Only a flush deletes a series, and its settings never change, since its records are all that keeps a number from
//     coming again. A count's record goes only once the definition says that its period is never to be used again.
//   - A restore cannot know which counts have moved or begun. It is noted in the definition, and each count skips
//     when it is next read.
//   - Nor can it know which series were made. One that is made after it is taken for one that it has lost.
package series

import (
	"cmp"
	"crypto/rand"
	"strconv"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/ranges"
	"github.com/nextid-project/nextid/internal/sweep"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	maxName    = 128
	secretSize = 16
	// sweepPeriod is how often old periods' counts are removed, and other servers' records counted.
	sweepPeriod = time.Minute
)

var (
	errName = command.Errorf(
		"a series' name must be 1 to %d bytes of printable UTF-8, with no blank at either end", maxName)
	errFull = command.OutOfMemory.Errorf("the series have used their space in etcd; raise --etcd-series-space")
)

// Options set up Series.
type Options struct {
	Runner *transact.Runner
	// Wall dates the numbers.
	Wall func() time.Time
	// Lease is how long a range may be served without a look at the engine, which an operator may have restored. 0 is
	// for ever.
	Lease clock.Time
	// Space bounds the bytes of all the records, unless it is 0.
	Space int64
}

// Series serves all the series.
type Series struct {
	Options
	cache    cache
	counters *ranges.Table
	records  *sweep.Sweeper
	nextBody transact.Body // nextInTx, bound once
}

// Start begins to refill the counters, and to remove old counts.
func Start(options Options) *Series {
	keys := options.Runner.Keys
	all := &Series{
		Options: options, cache: cache{byName: map[string]*series{}}, counters: ranges.NewTable(keys.Clock, 0),
	}
	all.nextBody = all.nextInTx
	swept := wholeRange
	if options.Space == 0 { // The ledgers, which may be long, are read only to be counted.
		swept = beforeEntries
	}
	all.records = sweep.Start(sweep.Options{
		Engine: keys.Engine, Range: swept, Period: sweepPeriod, Space: options.Space, NewJudge: newJudge,
	})
	all.counters.Start(ranges.Store{
		BatchSize: keys.BatchSize() / 2, // Each count is read with its definition.
		Refill:    all.onCounts(all.refill), HandBack: all.onCounts(all.handBack),
	})
	return all
}

// Close hands back all that is reserved, so that the next start leaves no gap. No command may be running.
func (all *Series) Close() error { return cmp.Or(all.records.Close(), all.counters.Close()) }

func (all *Series) metrics() command.Metrics {
	metrics := command.Metrics{
		command.Gauge("nextid_series_counts_loaded", "Counts of series that have a range in memory.",
			all.counters.Size),
		command.Gauge("nextid_series_max_used_ratio", "The largest share of its field that a count in memory has used.",
			all.mostUsed),
	}
	if all.Space > 0 {
		used := func() float64 { return float64(all.records.Used()) / float64(all.Space) }
		metrics = append(metrics, command.SpaceUsed("series", used))
	}
	return metrics
}

func (all *Series) mostUsed() (most float64) {
	for _, c := range all.counters.Loaded {
		most = max(most, c.Used())
	}
	return most
}

func (all *Series) create(call *command.Call, tx *transact.Tx) error {
	name := call.Bytes(nameArg)
	if len(name) == 0 || len(name) > maxName || !isPlainText(string(name)) {
		return errName
	}
	secret := make([]byte, secretSize)
	_, _ = rand.Read(secret) // It never fails.
	wanted, err := compile(definition{
		Template: call.Text(templateArg), Zone: zoneOf(call),
		Start: call.IntOr(startArg, 1), IsLedger: call.Has(ledgerArg),
		CreatedMs: all.Wall().UnixMilli(), Secret: secret,
	})
	if err != nil {
		return err
	}
	existing, err := all.find(tx.Tx, name)
	call.Reply.OK()
	switch {
	case err != nil:
		return err
	case existing != nil && existing.describe() != wanted.describe():
		return command.Errorf("the series exists as %s, and cannot change; give the new one another name",
			existing.describe())
	case existing != nil:
		return nil
	case all.records.IsFull():
		return errFull
	}
	d, err := all.allowForLoss(call, tx.Tx, wanted)
	if err != nil {
		return err
	}
	if err := all.Runner.NeedFormat(engine.SecondFormat, "a series"); err != nil {
		return err
	}
	all.records.Put(tx.Tx, definitionKey(name), engine.Encode(d))
	return nil
}

func zoneOf(call *command.Call) string {
	if call.Has(zoneArg) {
		return call.Text(zoneArg)
	}
	return "UTC"
}

// describe gives the settings as SERIES.CREATE takes them.
func (s *series) describe() string {
	text := strconv.Quote(s.Template) + " TZ " + s.Zone + " START " + strconv.FormatInt(s.Start, 10)
	if s.IsLedger {
		text += " LEDGER"
	}
	return text
}

func (all *Series) info(call *command.Call, tx *transact.Tx) error {
	name, reply := call.Bytes(nameArg), call.Reply
	s, err := all.find(tx.Tx, name)
	if s == nil {
		reply.Null()
		return err
	}
	n := number{scope: scopeOf(call), period: s.periodAt(all.Wall())}
	var state ranges.State
	hasCount := call.Has(scopeArg) || !s.template.hasScope
	if hasCount {
		state, err = all.currentState(tx.Tx, name, s, n)
	}
	if err != nil {
		return err
	}
	var last, left string
	n.count = state.Last
	if hasCount {
		left = strconv.FormatUint(state.Left(), 10)
	}
	if hasCount && n.count >= s.Start {
		last = string(s.appendNumber(nil, n))
	}
	reply.Map(8)
	reply.TextField("template", s.Template)
	reply.TextField("zone", s.Zone)
	reply.TextField("start", strconv.FormatInt(s.Start, 10))
	reply.FlagField("ledger", s.IsLedger)
	reply.FlagField("suspended", s.IsSuspended)
	reply.IntField("created_ms", s.CreatedMs)
	reply.TextOrNullField("last", last)
	reply.TextOrNullField("left", left)
	return nil
}

// currentState is a count's high-water mark, less what this server could hand back. That is at or above every count
// given.
func (all *Series) currentState(tx *engine.Tx, name []byte, s *series, n number) (ranges.State, error) {
	if err := s.checkScope(n.scope); err != nil {
		return ranges.State{}, err
	}
	key := countKey(name, n)
	record := tx.Get(key)
	stored, err := s.decodeCount(record, n.period)
	if err != nil || s.IsLedger {
		return stored, err
	}
	// A View's counter could be of another moment than its record.
	if err := tx.Writable(); err != nil {
		return stored, err
	}
	if c := all.counters.Hold(tx, []byte(key), false); s.isServedBy(c, record) {
		return c.HandBack(stored), nil
	}
	return stored, nil
}

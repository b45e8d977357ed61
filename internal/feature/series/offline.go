package series

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// A restore is a time at which a series forgot what it had given.
type restore struct {
	// Every count that had a record skips, and so does one that has none, unless its period is after Through.
	Skip    uint64 `json:"skip"`
	Through period `json:"through"`
	// ID tells the ranges that were reserved after it from all others.
	ID int64 `json:"id"`
}

// incarnation changes when the ranges reserved so far must end: at a restore, or if the series is flushed and made
// again.
func (s *series) incarnation() int64 {
	if len(s.Restores) == 0 {
		return int64(keyspace.HashOf(s.Secret))
	}
	return s.Restores[len(s.Restores)-1].ID
}

// A Raise moves the series of a restored engine past the numbers that it has forgotten.
// A ledger may have no gap that is not on record, so it is suspended instead.
type Raise struct {
	// Skip is how many numbers each count skips, unless Skips names its series.
	Skip  uint64
	Skips map[string]uint64
	// Now is the time, and Until is after any that the old servers' clocks can have shown.
	Now, Until time.Time
}

// Effects are what an operator must know of a Raise.
type Effects struct {
	// Exhausted are the series that the skip leaves with no number for a present count, and Suspended the ledgers.
	Exhausted, Suspended []string
}

// Check reports what Apply would do, and fails if it would. It changes nothing.
func (r Raise) Check(ctx context.Context, e engine.Engine) (effects Effects, err error) {
	raised := map[string]*series{}
	err = visitAll(ctx, e, beforeEntries, func(name string, s *series, n number, record engine.Entry) error {
		if definitionRange.Has(record.Key) {
			after, err := compile(r.raise(name, s))
			raised[name] = after
			if s.IsLedger {
				effects.Suspended = append(effects.Suspended, name)
			}
			if err != nil {
				return err
			}
			record, n.period = engine.Entry{}, s.periodAt(r.Now) // It stands for the counts that have not begun.
		}
		before, err := s.decodeCount(record, n.period)
		after, _ := raised[name].decodeCount(record, n.period)
		if before.Left() > 0 && after.Left() == 0 && n.period >= s.periodAt(r.Now) {
			effects.Exhausted = append(effects.Exhausted, name)
		}
		return err
	})
	for name := range r.Skips {
		if s := raised[name]; err == nil && (s == nil || s.IsLedger) {
			err = fmt.Errorf("--series-skip names %.80q, which is a ledger, or no series that the data has", name)
		}
	}
	slices.Sort(effects.Exhausted)
	effects.Exhausted = slices.Compact(effects.Exhausted)
	return effects, err
}

// Apply raises each series in one commit. To run it again only skips more.
func (r Raise) Apply(ctx context.Context, e engine.Engine) error {
	if err := r.noteLoss(ctx, e); err != nil {
		return err
	}
	return engine.Visit(ctx, e, definitionRange, func(listed engine.Entry) error {
		return e.Update(ctx, func(tx *engine.Tx) error {
			s, err := load(tx.Get(listed.Key))
			if err == nil {
				tx.Put(listed.Key, engine.Encode(r.raise(listed.Key[len(definitionPrefix):], s)))
			}
			return err
		})
	})
}

func (r Raise) raise(name string, s *series) definition {
	d := s.definition
	if d.IsLedger {
		d.IsSuspended = true
		return d
	}
	skip, isNamed := r.Skips[name]
	if !isNamed {
		skip = r.Skip
	}
	through := s.lastPeriodUntil(r.Until)
	d.Restores = append(slices.Clone(d.Restores), restore{Skip: skip, Through: through, ID: 1 + rand.Int64N(1<<62)})
	return d
}

// lastPeriodUntil allows for summer time that has just ended, so that a later hour has been shown already.
func (s *series) lastPeriodUntil(until time.Time) period {
	return max(s.periodAt(until), s.periodAt(until.Add(-time.Hour)))
}

// A visitor is shown a record, and what its key says.
type visitor func(name string, s *series, n number, record engine.Entry) error

// visitAll shows each record with its series. It passes over those that a move has brought ahead of their definition.
func visitAll(ctx context.Context, e engine.Engine, span engine.Range, visit visitor) error {
	byName := map[string]*series{}
	return engine.Visit(ctx, e, span, func(record engine.Entry) error {
		name, n, err := parseKey(record.Key)
		if err == nil && definitionRange.Has(record.Key) {
			byName[string(name)], err = load(record)
		}
		if s := byName[string(name)]; err == nil && s != nil {
			return visit(string(name), s, n, record)
		}
		return err
	})
}

// Verify fails if a record is damaged.
func Verify(ctx context.Context, e engine.Engine) error {
	if _, _, err := engine.Load[loss](ctx, e, lossKey); err != nil {
		return err
	}
	return visitAll(ctx, e, wholeRange, func(_ string, s *series, n number, record engine.Entry) (err error) {
		switch {
		case countRange.Has(record.Key):
			_, err = s.decodeCount(record, n.period)
		case entryRange.Has(record.Key):
			_, err = engine.Decode[entry](record)
		case tokenRange.Has(record.Key):
			_, err = engine.Decode[receipt](record)
		}
		return err
	})
}

// MovedRanges are the records in the order in which they must be moved to another engine.
// The definitions are last, so that no server can use a series that lacks its counts.
var MovedRanges = []engine.Range{lossRange, tokenRange, entryRange, countRange, definitionRange}

// CheckMove fails if the engine of tx has a series of the same name as a record's.
func CheckMove(tx *engine.Tx, record engine.Entry) error {
	if definitionRange.Has(record.Key) && tx.Get(record.Key).Exists() {
		return errClash(record.Key[len(definitionPrefix):])
	}
	return nil
}

func errClash(name string) error {
	return fmt.Errorf("the cluster already has the series %.80q, and two cannot be merged; "+
		"move into a new --etcd-prefix", name)
}

// NewCarrier returns a function that copies one of an engine's records to another. It can be repeated.
func NewCarrier(ctx context.Context, from engine.Engine) (func(*engine.Tx, engine.Entry) error, error) {
	secrets := map[string][]byte{}
	err := visitAll(ctx, from, definitionRange, func(name string, s *series, _ number, _ engine.Entry) error {
		secrets[name] = s.Secret
		return nil
	})
	return func(tx *engine.Tx, record engine.Entry) error {
		if record.Key == lossKey {
			return carryLoss(tx, record)
		}
		name, _, err := parseKey(record.Key)
		if err != nil {
			return err
		}
		there := tx.Get(definitionKey(name))
		d, err := engine.Decode[definition](there)
		switch {
		case !there.Exists():
			tx.Put(record.Key, record.Value)
		// With the same secret, all of the series has been moved, and may be in use.
		case err == nil && !bytes.Equal(d.Secret, secrets[string(name)]):
			err = errClash(string(name))
		}
		return err
	}, err
}

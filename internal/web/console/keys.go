package console

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/keyspace"
)

// These are how many keys of a kind are listed. Any other is found by its whole name.
const (
	mostListed  = 100_000
	mostFilters = 10_000
)

// Keys finds the sequences, filters and locks, by reading all the keys while a page is open.
type Keys struct {
	Keyspace *keyspace.Keyspace
	// SequenceUsage returns a way to learn what share of its values each sequence has given.
	SequenceUsage func() func(name string, record keyspace.Record) float64

	census memo[*census]
	// filters has each user's figures, since only a command can get those of another server's filter.
	mu      sync.Mutex
	filters map[string]*memo[ranking]
}

// A census is one reading of all the keys.
type census struct{ sequences, filters, locks ranking }

// An entry is a key, and the figures for its kind's columns.
type entry struct {
	name    string
	end     keyspace.Time
	figures []float64
}

// A ranking is the entries whose first figures are the highest.
type ranking struct {
	entries []entry
	isCut   bool
}

func (r *ranking) add(e entry) {
	r.entries = append(r.entries, e)
	if len(r.entries) >= 2*mostListed {
		r.trim()
	}
}

func (r *ranking) trim() {
	slices.SortFunc(r.entries, byFigure(0, -1))
	if len(r.entries) > mostListed {
		r.entries, r.isCut = r.entries[:mostListed], true
	}
}

// byFigure orders by a column, or by name alone if that is negative. The sign is -1 for the highest first.
func byFigure(column, sign int) func(a, b entry) int {
	if column < 0 {
		return func(a, b entry) int { return sign * strings.Compare(a.name, b.name) }
	}
	return func(a, b entry) int {
		return cmp.Or(sign*cmp.Compare(a.figures[column], b.figures[column]), strings.Compare(a.name, b.name))
	}
}

func (k *Keys) takeCensus(ctx context.Context) (*census, error) {
	c, usageOf := &census{}, k.SequenceUsage()
	err := k.Keyspace.Each(ctx, func(name string, record keyspace.Record) {
		switch {
		case record.Kind == keyspace.Sequence:
			c.sequences.add(entry{name, record.End(), []float64{usageOf(name, record)}})
		case record.ShownKind() == keyspace.Filter:
			c.filters.add(entry{name, record.End(), []float64{0}})
		case record.Kind == keyspace.String && record.Tag != 0:
			deadline := cmp.Or(record.Deadline, math.MaxInt64)
			c.locks.add(entry{name, record.End(), []float64{float64(deadline), float64(record.Tag)}})
		}
	})
	for _, r := range []*ranking{&c.sequences, &c.filters, &c.locks} {
		r.trim()
	}
	return c, err
}

func rankSequences(a *asker) (ranking, time.Time, error) {
	return a.ranked(func(c *census) ranking { return c.sequences })
}

func rankLocks(a *asker) (ranking, time.Time, error) {
	return a.ranked(func(c *census) ranking { return c.locks })
}

func (a *asker) ranked(pick func(*census) ranking) (ranking, time.Time, error) {
	c, at, err := a.Keys.census.get(a.ctx, a.Keys.takeCensus)
	if err != nil {
		return ranking{}, at, err
	}
	return pick(c), at, nil
}

func rankFilters(a *asker) (ranking, time.Time, error) {
	named, namedAt, err := a.ranked(func(c *census) ranking { return c.filters })
	if err != nil {
		return named, namedAt, err
	}
	measure := func(ctx context.Context) (ranking, error) {
		return (&asker{a.Source, ctx, a.login}).measureFilters(named), ctx.Err()
	}
	measured, at, err := a.Keys.filtersOf(a.login.User).get(a.ctx, measure)
	if namedAt.Before(at) {
		at = namedAt
	}
	return measured, at, err
}

func (k *Keys) filtersOf(user string) *memo[ranking] {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.filters == nil {
		k.filters = map[string]*memo[ranking]{}
	}
	if k.filters[user] == nil {
		k.filters[user] = &memo[ranking]{}
	}
	return k.filters[user]
}

func (a *asker) measureFilters(named ranking) ranking {
	entries := a.visible(named.entries, "")
	measured := ranking{entries[:min(len(entries), mostFilters)], named.isCut || len(entries) > mostFilters}
	for i, filter := range a.rows(brief, "BF.STATS", namesOf(measured.entries)) {
		var stats struct {
			Items, Capacity, Bytes float64
			Rate                   float64 `json:"false_positive_rate"`
			InSync                 float64 `json:"copies_in_sync"`
		}
		fullness := math.Inf(1) // One that does not answer needs attention most.
		if json.Unmarshal(filter.Info, &stats) == nil {
			fullness = stats.Items / max(stats.Capacity, 1)
		}
		measured.entries[i].figures = []float64{fullness, stats.Items, stats.Rate, stats.Bytes, stats.InSync}
	}
	return measured
}

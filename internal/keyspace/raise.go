package keyspace

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/sequence"
	"github.com/nextid-project/nextid/internal/store"
)

// largestTokenSkip keeps a generous Skip from using the tokens up.
const largestTokenSkip = 1 << 40

// A Raise moves sequences and tokens past values that a restored store has forgotten.
// The sequences lose their deadlines, which may have been put off since.
type Raise struct {
	// Skip is how many values each stored sequence skips.
	Skip uint64
	// Past has the highest value in use of some sequences, which the store may lack.
	Past map[string]int64
}

// Check fails if Apply would, and otherwise returns the sequences that the Skip would use up.
func (r Raise) Check(ctx context.Context, s store.Store) (exhausted []string, err error) {
	err = r.rewriteAll(ctx, s, func(name string, record Record) (Record, error) {
		raised, err := r.raise(name, record)
		if _, isGiven := r.Past[name]; err == nil && !isGiven && raised.sequence.Left() == 0 && record.sequence.Left() > 0 {
			exhausted = append(exhausted, name)
		}
		return record, err
	})
	return exhausted, err
}

// Apply returns the number of sequences that it has raised. No server may be using the store.
func (r Raise) Apply(ctx context.Context, s store.Store) (count int, err error) {
	if err := raiseTokens(ctx, s, r.Token); err != nil {
		return 0, err
	}
	err = r.rewriteAll(ctx, s, func(name string, record Record) (Record, error) {
		count++
		return r.raise(name, record)
	})
	return count, err
}

// Token is above all that a counter of tokens may have reached since it was stored.
func (r Raise) Token(stored int64) int64 {
	// After a wipe nothing says how far tokens had got, but no counter has risen by one every microsecond.
	return max(stored+int64(min(r.Skip, largestTokenSkip)), min(time.Now().UnixMicro(), command.MaxExact/2))
}

// rewriteAll visits the stored sequences and the keys in Past, each once.
func (r Raise) rewriteAll(ctx context.Context, s store.Store, change func(name string, old Record) (Record, error)) error {
	err := eachPage(ctx, s, func(r Record) bool { return r.Kind == Sequence }, func(page map[string]Record) error {
		for name := range r.Past {
			delete(page, name)
		}
		return rewrite(ctx, s, slices.Collect(maps.Keys(page)), change)
	})
	for name := range r.Past {
		if err == nil {
			err = rewrite(ctx, s, []string{name}, change)
		}
	}
	return err
}

func (r Raise) raise(name string, record Record) (Record, error) {
	past, isGiven := r.Past[name]
	stored, isInteger := command.ParseInt(record.Value)
	switch {
	case len(name) > maxName:
		return record, errNameTooLong
	case record.Kind == Sequence:
	case !isGiven: // It has been replaced meanwhile.
		return record, nil
	case record.Exists() && (record.Kind != String || !isInteger):
		return record, fmt.Errorf("the key %.80q is neither a sequence nor an integer", name)
	default:
		record = Record{Kind: Sequence, sequence: sequence.After(max(past, stored)), sharing: record.sharing}
	}
	if record.Deadline = Never; isGiven {
		return record.raised(record.sequence.ReserveThrough(past)), nil
	}
	return record.raised(record.sequence.Reserve(r.Skip)), nil
}

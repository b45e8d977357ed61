package lock

import (
	"context"
	"fmt"
	"strconv"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
)

const (
	// floorKey is the counter that every token is above, whichever other it comes from.
	floorKey     = "tokens"
	spreadPrefix = floorKey + "/"
	spreadCount  = 1 << 16
)

var errNoMoreTokens = command.Errorf("the tokens have reached 2^53")

// Counters say where the last token of a lock is stored.
type Counters interface {
	// KeyOf is the engine's key of the counter that a lock's grants raise.
	KeyOf(name []byte) string
}

// OneCounter counts all the locks' tokens together. It suits an engine with one writer.
type OneCounter struct{}

// KeyOf implements [Counters].
func (OneCounter) KeyOf([]byte) string { return floorKey }

// SpreadCounters divides the locks among many counters, so that the grants of several writers seldom conflict.
type SpreadCounters struct{}

// KeyOf implements [Counters].
func (SpreadCounters) KeyOf(name []byte) string {
	return fmt.Sprintf("%s%04x", spreadPrefix, keyspace.HashOf(name)%spreadCount)
}

// nextToken raises a counter above itself and the floor.
func nextToken(tx *engine.Tx, counter string) (int64, error) {
	last := readCounter(tx, floorKey)
	if counter != floorKey {
		last = max(last, readCounter(tx, counter))
	}
	if last >= command.MaxExact {
		return 0, errNoMoreTokens
	}
	writeCounter(tx, counter, last+1)
	return last + 1, nil
}

func readCounter(tx *engine.Tx, key string) int64 {
	last, err := decodeCounter(tx.Get(key))
	tx.Fail(err)
	return last
}

func writeCounter(tx *engine.Tx, key string, last int64) {
	tx.Put(key, strconv.AppendInt(nil, last, 10))
}

// decodeCounter spares each grant the cost of a JSON decoder.
func decodeCounter(entry engine.Entry) (int64, error) {
	if last, isPlain := command.ParseInt(entry.Value); isPlain {
		return last, nil
	}
	return engine.Decode[int64](entry)
}

// SkipTokens puts all later tokens above those that a restored engine may have forgotten. raise is given the
// highest token that the engine knows of.
func SkipTokens(ctx context.Context, e engine.Engine, raise func(highest int64) int64) error {
	highest, err := highestToken(ctx, e)
	if err != nil {
		return err
	}
	return raiseFloor(ctx, e, raise(highest))
}

// CarryTokens puts all the later tokens of one engine above those that either it or another has given.
func CarryTokens(ctx context.Context, from, to engine.Engine) error {
	carried, err := highestToken(ctx, from)
	if err != nil {
		return err
	}
	own, err := highestToken(ctx, to)
	if err != nil {
		return err
	}
	return raiseFloor(ctx, to, max(carried, own))
}

func highestToken(ctx context.Context, e engine.Engine) (int64, error) {
	highest, _, err := engine.Load[int64](ctx, e, floorKey)
	if err != nil {
		return 0, err
	}
	err = engine.Visit(ctx, e, engine.Prefix(spreadPrefix), func(entry engine.Entry) error {
		last, err := decodeCounter(entry)
		highest = max(highest, last)
		return err
	})
	return highest, err
}

func raiseFloor(ctx context.Context, e engine.Engine, floor int64) error {
	return e.Update(ctx, func(tx *engine.Tx) error {
		writeCounter(tx, floorKey, max(floor, readCounter(tx, floorKey)))
		return nil
	})
}

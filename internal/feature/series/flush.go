package series

import (
	"context"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

// Flush removes every series. The definitions go first, so that no series lives on without its counts.
func (all *Series) Flush(ctx context.Context) error {
	keys, hadCounts := all.Runner.Keys, false
	err := engine.UpdateEach(ctx, keys.Engine, definitionRange, func(tx *engine.Tx, key string) {
		all.records.Delete(tx, key)
		tx.OnCommit(func() { all.cache.remove(key[len(definitionPrefix):]) })
	})
	if err == nil {
		err = engine.UpdateEach(ctx, keys.Engine, lossRange, (*engine.Tx).Delete)
	}
	if err != nil {
		return err
	}
	rest := engine.Range{From: countRange.From, To: wholeRange.To}
	err = engine.UpdateEach(ctx, keys.Engine, rest, func(tx *engine.Tx, key string) {
		name, _, _ := parseKey(key) // A damaged key names no series, and goes too.
		all.counters.Drop(tx, []byte(key))
		if !tx.Get(definitionKey(name)).Exists() { // Otherwise it has been made again since.
			all.records.Delete(tx, key)
		}
		hadCounts = true
	})
	if err == nil && hadCounts { // Another server may serve its range until its lease has ended.
		syncx.Sleep(ctx, (all.Lease + keys.ClockSkew).Duration())
	}
	return err
}

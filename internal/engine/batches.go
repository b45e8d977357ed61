package engine

import "context"

// A batch keeps other updates from waiting long.
const (
	largestBatch      = 512
	largestBatchBytes = 1 << 20
)

// InBatches gives a function the keys of a range, as they durably are at
// one moment, in order. A batch takes up at most half of one commit.
func InBatches(ctx context.Context, e Engine, span Range, use func(keys []string) error) error {
	var keys []string
	most, bytes := min(largestBatch, e.Limits().Operations/2), 0
	err := Visit(ctx, e, span, func(entry Entry) error {
		keys, bytes = append(keys, entry.Key), bytes+len(entry.Value)
		if len(keys) < most && bytes < largestBatchBytes {
			return nil
		}
		full := keys
		keys, bytes = nil, 0
		return use(full)
	})
	if err != nil || len(keys) == 0 {
		return err
	}
	return use(keys)
}

// UpdateEach calls change for each key of a range, with a transaction for each batch. The key may have gone since.
func UpdateEach(ctx context.Context, e Engine, span Range, change func(tx *Tx, key string)) error {
	return InBatches(ctx, e, span, func(keys []string) error {
		return e.Update(ctx, func(tx *Tx) error {
			for _, key := range keys {
				change(tx, key)
			}
			return nil
		})
	})
}

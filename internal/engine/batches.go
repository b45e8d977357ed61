package engine

import "context"

// A batch keeps other updates from waiting long.
const (
	largestBatch      = 512
	largestBatchBytes = 1 << 20
)

// InPages gives a function the entries of a range, as they durably are at one moment, in order.
// A page ends with the entry at which writing it would reach one of the limits.
func InPages(ctx context.Context, e Engine, span Range, full Limits, use func(page []Entry) error) error {
	var page []Entry
	bytes := 0
	err := Visit(ctx, e, span, func(entry Entry) error {
		page, bytes = append(page, entry), bytes+Write{Entry: entry}.Size()
		if len(page) < full.Operations && bytes < full.Bytes {
			return nil
		}
		ended := page
		page, bytes = nil, 0
		return use(ended)
	})
	if err != nil || len(page) == 0 {
		return err
	}
	return use(page)
}

// InBatches is InPages for a function that changes the keys. A batch takes up at most half of one commit.
func InBatches(ctx context.Context, e Engine, span Range, use func(keys []string) error) error {
	full := Limits{Operations: min(largestBatch, e.Limits().Operations/2), Bytes: largestBatchBytes}
	return InPages(ctx, e, span, full, func(page []Entry) error {
		keys := make([]string, len(page))
		for i, entry := range page {
			keys[i] = entry.Key
		}
		return use(keys)
	})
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

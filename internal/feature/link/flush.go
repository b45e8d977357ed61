package link

import (
	"context"
	"strings"

	"github.com/nextid-project/nextid/internal/collection"
)

// recordsOfLink is the most records that a link has: its own, its visits, its place in the index and its tags.
const recordsOfLink = 3 + mostTags

// Flush removes the links, and frees the keys of those that were deleted.
func (l *Links) Flush(ctx context.Context) error {
	return l.records.UpdateEach(ctx, linkPrefix, recordsOfLink, func(tx *collection.Tx, stored string) {
		key := strings.TrimPrefix(stored, linkPrefix)
		if k := loadLink(tx, key); k.exists() {
			l.remove(tx, key, k)
		}
		if tx.Get(stored).Exists() {
			tx.Delete(stored)
			tx.Charge(0, -retiredCost)
		}
	})
}

package ledger

import (
	"slices"
	"strings"

	"github.com/nextid-project/nextid/internal/store"
)

// smallestPage lets a batch's changes share a scan.
const smallestPage = 64

// A page is all that the store has in a range.
type page struct {
	store.Range
	entries []store.Entry
}

// Scan returns the first entries in a range. It returns fewer than the limit only at the end.
func (tx *Tx) Scan(span store.Range, limit int) (found []store.Entry) {
	if tx.needHead(); !tx.hasHead {
		tx.isGuess = true
		return nil
	}
	for span.From < span.To && len(found) < limit && tx.storeErr == nil {
		p := tx.pageAt(span, limit-len(found))
		part := store.Range{From: span.From, To: min(span.To, p.To)}
		found, span.From = append(found, tx.overlay(p.entries, part, limit-len(found))...), part.To
	}
	return found
}

func (tx *Tx) pageAt(span store.Range, wanted int) page {
	for _, p := range slices.Backward(tx.pages) {
		if p.From <= span.From && span.From < p.To {
			return p
		}
	}
	limit := min(max(wanted, smallestPage), store.SurePage)
	entries, err := tx.ledger.Store.Scan(tx.ctx, span, limit)
	tx.trips, tx.storeErr = tx.trips+1, err
	p := page{span, entries}
	if store.MayHaveMore(entries, limit) {
		p.To = span.After(entries[len(entries)-1].Key).From
	}
	tx.pages = append(tx.pages, p)
	return p
}

// overlay gives the first entries of a part of a page, as the writes have left it.
func (tx *Tx) overlay(stored []store.Entry, part store.Range, limit int) (found []store.Entry) {
	for _, entry := range stored {
		if entry.Key >= part.To || len(found) == limit {
			break
		}
		if _, isWritten := tx.writes.byKey[entry.Key]; entry.Key >= part.From && !isWritten {
			found = append(found, entry)
		}
	}
	for key, w := range tx.writes.byKey {
		if !w.deletes && part.From <= key && key < part.To {
			found = append(found, w.entry(key))
		}
	}
	slices.SortFunc(found, func(a, b store.Entry) int { return strings.Compare(a.Key, b.Key) })
	return found[:min(len(found), limit)]
}

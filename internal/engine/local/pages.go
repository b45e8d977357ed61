package local

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nextid-project/nextid/internal/engine"
)

const (
	pageEntries = 256
	pageBytes   = 64 << 10
	// A page that writes have made this many times as large is cut short.
	pageGrowth = 2
	mostPages  = 256
)

// pages are the ranges that updates have lately scanned. The table has no order, so it cannot be scanned.
// A page has all the entries of its range, durable or not, and every write keeps it so. No two overlap.
type pages struct {
	sorted []*page
	uses   uint64
	// missed has the writes that a page which is being read may lack.
	missed    []engine.Entry
	isLoading bool
}

type page struct {
	engine.Range
	entries []engine.Entry
	bytes   int
	usedAt  uint64
}

// readPage reads from the start of a range. If it reaches the end, it goes on to the next
// key, so that the page also covers the gap in which a queue's next entries will come.
func readPage(s *snapshot, span engine.Range) (*page, error) {
	p := &page{Range: engine.Range{From: span.From, To: max(span.To, engine.Everything.To)}}
	err := s.scan(p.Range, func(entry engine.Entry) bool {
		if entry.Key >= span.To || len(p.entries) == pageEntries || p.bytes > pageBytes {
			p.To = entry.Key
			return false
		}
		p.entries, p.bytes = append(p.entries, entry), p.bytes+sizeOf(entry)
		return true
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

func sizeOf(entry engine.Entry) int { return len(entry.Key) + len(entry.Value) }

func (p *page) search(key string) (place int, found bool) {
	return slices.BinarySearchFunc(p.entries, key, func(entry engine.Entry, key string) int {
		return strings.Compare(entry.Key, key)
	})
}

func (p *page) apply(entry engine.Entry) {
	place, found := p.search(entry.Key)
	if found {
		p.bytes -= sizeOf(p.entries[place])
		p.entries = slices.Delete(p.entries, place, place+1)
	}
	if !entry.Deleted {
		p.entries, p.bytes = slices.Insert(p.entries, place, entry), p.bytes+sizeOf(entry)
	}
	for len(p.entries) > pageGrowth*pageEntries || p.bytes > pageGrowth*pageBytes && len(p.entries) > 1 {
		p.cut(p.entries[len(p.entries)-1].Key)
	}
}

// cut ends the page before a key.
func (p *page) cut(key string) {
	place, _ := p.search(key)
	for _, entry := range p.entries[place:] {
		p.bytes -= sizeOf(entry)
	}
	p.entries, p.To = slices.Delete(p.entries, place, len(p.entries)), min(p.To, key)
}

// find returns the page that has a key, or nil and the place of the next.
func (all *pages) find(key string) (p *page, place int) {
	place, _ = slices.BinarySearchFunc(all.sorted, key, func(p *page, key string) int {
		return cmp.Or(strings.Compare(p.To, key), -1)
	})
	if place < len(all.sorted) && all.sorted[place].From <= key {
		return all.sorted[place], place
	}
	return nil, place
}

func (all *pages) apply(entry engine.Entry) {
	if all.isLoading {
		all.missed = append(all.missed, entry)
	}
	if p, _ := all.find(entry.Key); p != nil {
		p.apply(entry)
	}
}

// scan returns the first entries of a range as far as the pages go, and the rest of the range.
func (all *pages) scan(span engine.Range, limit int) (found []engine.Entry, rest engine.Range) {
	for span.From < span.To && len(found) < limit {
		p, _ := all.find(span.From)
		if p == nil {
			break
		}
		all.uses++
		first, _ := p.search(span.From)
		end, _ := p.search(span.To)
		found = append(found, p.entries[first:first+min(end-first, limit-len(found))]...)
		p.usedAt, span.From = all.uses, p.To
	}
	return found, span
}

// startLoading reports whether no page has a key yet. The entries are those that are not durable, in order.
func (all *pages) startLoading(key string, syncing, open []engine.Entry) (isNeeded bool) {
	if p, _ := all.find(key); p != nil {
		return false
	}
	all.missed, all.isLoading = slices.Concat(syncing, open), true
	return true
}

// finishLoading adds a page, with the writes that it has missed. The page is nil if it could not be read.
func (all *pages) finishLoading(p *page) {
	missed := all.missed
	all.missed, all.isLoading = nil, false
	if p == nil {
		return
	}
	if len(all.sorted) == mostPages {
		oldest := slices.MinFunc(all.sorted, func(a, b *page) int { return cmp.Compare(a.usedAt, b.usedAt) })
		all.sorted = slices.DeleteFunc(all.sorted, func(p *page) bool { return p == oldest })
	}
	_, place := all.find(p.From)
	if place < len(all.sorted) {
		p.cut(all.sorted[place].From)
	}
	for _, entry := range missed {
		if p.Has(entry.Key) {
			p.apply(entry)
		}
	}
	p.usedAt, all.sorted = all.uses, slices.Insert(all.sorted, place, p)
}

package engine

import (
	"slices"
	"strings"

	"github.com/tidwall/btree"
)

// A Placement says where a write may go if its transaction is too large for one commit.
type Placement uint8

// The placements, in the order of their commits. A key that is written with two is Atomic.
const (
	// Before is for a write that does no harm if the rest is lost.
	Before Placement = iota
	Atomic
	// After is for a write that may be lost though the rest is not. The outcome is then unknown.
	After
)

// A Write is a put or a deletion.
type Write struct {
	Entry
	Placement Placement
	// Frees says that a put is part of a deletion.
	Frees bool
}

// Size is what a write counts for against [Limits.Bytes]. Its key may be compared too.
func (w Write) Size() int { return 2*len(w.Key) + len(w.Value) }

// fewWrites are quicker to search one by one than through a tree.
const fewWrites = 16

// Writes has the latest write of each key. The zero value is empty.
type Writes struct {
	// The log keeps replaced writes too, so that it can be rolled back.
	log          []loggedWrite
	latest       *btree.Map[string, int] // places in the log, once that has been long
	count, bytes int
}

type loggedWrite struct {
	Write
	replaces   int // a place in the log, or -1
	isReplaced bool
}

// Len counts the keys.
func (all *Writes) Len() int { return all.count }

// Bytes is the sum of the Sizes.
func (all *Writes) Bytes() int { return all.bytes }

// Find returns a key's write.
func (all *Writes) Find(key string) (w Write, found bool) {
	if place := all.placeOf(key); place >= 0 {
		return all.log[place].Write, true
	}
	return w, false
}

func (all *Writes) placeOf(key string) int {
	if all.latest != nil {
		if place, found := all.latest.Get(key); found {
			return place
		}
		return -1
	}
	for place := range slices.Backward(all.log) {
		if all.log[place].Key == key {
			return place
		}
	}
	return -1
}

// Add replaces any earlier write of the key.
func (all *Writes) Add(w Write) {
	replaces := all.placeOf(w.Key)
	if replaces >= 0 {
		if all.log[replaces].Placement != w.Placement {
			w.Placement = Atomic
		}
		all.setReplaced(replaces, true)
	}
	all.log = append(all.log, loggedWrite{Write: w, replaces: replaces})
	all.setReplaced(len(all.log)-1, false)
	if all.latest == nil && len(all.log) > fewWrites {
		all.latest = new(btree.Map[string, int])
		for place := range all.log {
			all.latest.Set(all.log[place].Key, place)
		}
	}
}

// setReplaced takes a write out of the totals, or puts it into them.
func (all *Writes) setReplaced(place int, isReplaced bool) {
	w := &all.log[place]
	w.isReplaced = isReplaced
	if isReplaced {
		all.count, all.bytes = all.count-1, all.bytes-w.Size()
		return
	}
	all.count, all.bytes = all.count+1, all.bytes+w.Size()
	if all.latest != nil {
		all.latest.Set(w.Key, place)
	}
}

// truncate undoes all but the first writes in the log.
func (all *Writes) truncate(length int) {
	for place := len(all.log) - 1; place >= length; place-- {
		all.setReplaced(place, true)
		if w := all.log[place]; w.replaces >= 0 {
			all.setReplaced(w.replaces, false)
		} else if all.latest != nil {
			all.latest.Delete(w.Key)
		}
	}
	all.log = slices.Delete(all.log, length, len(all.log))
}

// reset empties the Writes, and keeps the memory of a short log for the next run.
func (all *Writes) reset() {
	if all.latest != nil {
		all.log = nil
	}
	clear(all.log)
	*all = Writes{log: all.log[:0]}
}

// All visits the writes.
func (all *Writes) All(visit func(Write) bool) {
	for i := range all.log {
		if !all.log[i].isReplaced && !visit(all.log[i].Write) {
			return
		}
	}
}

// Over returns the first entries of a range as the writes leave it. scan reads what is beneath them.
func (all *Writes) Over(span Range, limit int, scan func(Range, int) ([]Entry, error)) (found []Entry, err error) {
	for span.From < span.To && len(found) < limit {
		wanted, part := limit-len(found), span
		beneath, err := scan(span, wanted)
		if err != nil {
			return nil, err
		}
		if len(beneath) == wanted {
			part.To = span.After(beneath[wanted-1].Key).From
		}
		found, span.From = append(found, all.merge(beneath, part, wanted)...), part.To
	}
	return found, nil
}

// merge lays the writes over stored, which must be all the entries beneath them in the range.
func (all *Writes) merge(stored []Entry, span Range, limit int) []Entry {
	merged := slices.DeleteFunc(stored, func(entry Entry) bool { return all.placeOf(entry.Key) >= 0 })
	unwritten := len(merged)
	if all.latest != nil {
		all.latest.Ascend(span.From, func(key string, place int) bool {
			if w := all.log[place]; key < span.To && !w.Deleted {
				merged = append(merged, w.Entry)
			}
			return key < span.To && len(merged)-unwritten < limit
		})
	} else {
		for w := range all.All {
			if span.Has(w.Key) && !w.Deleted {
				merged = append(merged, w.Entry)
			}
		}
	}
	if len(merged) > unwritten {
		slices.SortFunc(merged, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	}
	return merged[:min(len(merged), limit)]
}

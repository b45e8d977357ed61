package bloomcmd

import (
	"bytes"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/command"
)

// addsAhead is how many adds run in the time that another's memory takes to arrive.
const addsAhead = 3

func (b *Filters) warmAdds(call *command.Call, requests [][][]byte) int {
	f := b.largeFilter(call, requests[0])
	if f == nil || len(requests) <= addsAhead {
		return len(requests)
	}
	for _, words := range requests[addsAhead:min(2*addsAhead, len(requests))] {
		if isLike(words, requests[0]) {
			f.WarmAdd(words[2])
		}
	}
	return addsAhead
}

func (b *Filters) warmLookups(call *command.Call, requests [][][]byte) int {
	f := b.largeFilter(call, requests[0])
	if f == nil {
		return len(requests)
	}
	requests = requests[:min(len(requests), bloom.WarmBatch)]
	items := make([][]byte, 0, bloom.WarmBatch)
	for _, words := range requests {
		if isLike(words, requests[0]) {
			items = append(items, words[2])
		}
	}
	f.WarmLookups(items)
	return len(requests)
}

// bitsAhead is about as many cache misses as a processor overlaps.
const bitsAhead = 32

func (b *Filters) warmBits(call *command.Call, requests [][][]byte) int {
	f := b.catalog.FindBitmap(call, requests[0][1])
	if f == nil || !f.Bitmap.OutgrowsCache() {
		return len(requests)
	}
	requests = requests[:min(len(requests), bitsAhead)]
	bits := make([]uint32, 0, bitsAhead)
	for _, words := range requests {
		if len(words) >= 3 && bytes.Equal(words[1], requests[0][1]) {
			bit, _ := command.ParseInt(words[2]) // Fetching a wrong word does no harm.
			bits = append(bits, uint32(bit))
		}
	}
	f.Bitmap.Warm(bits)
	return len(requests)
}

func (b *Filters) largeFilter(call *command.Call, words [][]byte) *filter {
	f, _ := b.catalog.Find(call, words[1])
	if f != nil && f.OutgrowsCache() {
		return f
	}
	return nil
}

// isLike reports whether a request has one item for the same key.
func isLike(words, first [][]byte) bool { return len(words) == 3 && bytes.Equal(words[1], first[1]) }

package etcd

import (
	"math/bits"
	"sync"

	"github.com/nextid-project/nextid/internal/engine"
)

const (
	// spareCount is how many keys etcd may count in vain for about the cost of a trip.
	spareCount = 4096
	// mostStrides bounds the listings whose strides are remembered.
	mostStrides = 256
)

// A stride is how far one read of a long range reaches. Whatever its limit, etcd visits every key of a range to
// count it, and holds up writes meanwhile. So reading each page up to the range's end would be quadratic.
//
// Keys are taken as binary fractions, and a stride numbers the bit that is added to a read's first key to give its
// end. Each higher number is half as far, and 0 is all the way. A bad stride costs time, but never a key.
type stride int

// within is the part of a span that the stride reaches. It is never empty.
func (s stride) within(span engine.Range) engine.Range {
	if s == 0 {
		return span
	}
	end := make([]byte, max(len(span.From), int(s/8)+1))
	copy(end, span.From)
	carry := 0x80 >> (s % 8)
	for i := s / 8; i >= 0; i-- {
		sum := int(end[i]) + carry
		end[i], carry = byte(sum), sum>>8
	}
	if carry == 0 {
		span.To = min(span.To, string(end))
	}
	return span
}

// next is the stride to go on with, after this one has read a page of a span. It is kept while it fills pages cheaply.
func (s stride) next(span engine.Range, p page, limit int) stride {
	switch {
	case p.counted > 4*limit+spareCount: // Reach a few times as far as the page did.
		return max(s+1, sharedBits(p.entries[0].Key, p.entries[len(p.entries)-1].Key)-2)
	case p.counted >= limit:
		return s
	case p.counted > 0:
		return max(0, s-stride(min(8, bits.Len(uint(limit/p.counted))+1)))
	}
	// A gap is crossed a byte at a time, or faster if the keys are long.
	return max(0, s-max(8, (s-sharedBits(span.From, span.To))/16))
}

func sharedBits(a, b string) stride {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return stride(8*i + bits.LeadingZeros8(a[i]^b[i]))
		}
	}
	return stride(8 * min(len(a), len(b)))
}

// strides carries a listing's stride from one request to the next. A listing is known by the end of its span.
type strides struct {
	mu    sync.Mutex
	byEnd map[string]stride
}

func (all *strides) get(span engine.Range) stride {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byEnd[span.To]
}

func (all *strides) set(span engine.Range, s stride) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s == 0 {
		delete(all.byEnd, span.To)
		return
	}
	if all.byEnd == nil || len(all.byEnd) >= mostStrides {
		all.byEnd = map[string]stride{}
	}
	all.byEnd[span.To] = s
}

package bloom

import (
	"encoding/binary"
	"math/bits"
	"sync"
	"unsafe"
)

// MaxBitmapBytes is Redis's limit, which is 2^32 bits.
const MaxBitmapBytes = 512 << 20

const (
	pageSize     = 1 << 10
	pagesInGroup = 512
	groupSize    = pageSize * pagesInGroup
)

type page [pageSize]byte

// A pageGroup counts its set bits, so that counting a long range reads only the groups at its ends.
type pageGroup struct {
	pages []*page
	ones  int64
}

// A Bitmap is a string whose bits are set and cleared one by one. As in Redis, bit 0 is the high bit of the
// first byte. Only the pages that have had a bit set take memory. It may be used from any goroutine.
type Bitmap struct {
	mu     sync.Mutex
	groups []pageGroup
	length int64 // in bytes
	memory int64
}

// Len is the length of the string, in bytes.
func (b *Bitmap) Len() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.length
}

// Memory is what the pages and their index take.
func (b *Bitmap) Memory() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.memory
}

func (b *Bitmap) lengthen(length int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.length = max(b.length, length)
}

// pageAt is the page that holds a byte, or nil.
func (b *Bitmap) pageAt(offset int64) *page {
	group, index := int(offset/groupSize), int(offset%groupSize/pageSize)
	if group >= len(b.groups) || index >= len(b.groups[group].pages) {
		return nil
	}
	return b.groups[group].pages[index]
}

// Cost is how much memory Allocate would take.
func (b *Bitmap) Cost(bit uint32) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.cost(int64(bit / 8))
}

func (b *Bitmap) cost(offset int64) int64 {
	if b.pageAt(offset) != nil {
		return 0
	}
	group, pointers := int(offset/groupSize), int(offset%groupSize/pageSize)+1
	if group < len(b.groups) {
		pointers = max(0, pointers-len(b.groups[group].pages))
	}
	groups := max(0, group+1-len(b.groups))
	return int64(pageSize + pointers*int(unsafe.Sizeof(&page{})) + groups*int(unsafe.Sizeof(pageGroup{})))
}

// Allocate makes room for a bit, and changes nothing that can be read.
func (b *Bitmap) Allocate(bit uint32) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.allocate(int64(bit / 8))
}

func (b *Bitmap) allocate(offset int64) *page {
	if p := b.pageAt(offset); p != nil {
		return p
	}
	b.memory += b.cost(offset)
	group, index := int(offset/groupSize), int(offset%groupSize/pageSize)
	b.groups = withIndex(b.groups, group)
	g := &b.groups[group]
	g.pages = withIndex(g.pages, index)
	g.pages[index] = new(page)
	return g.pages[index]
}

func withIndex[T any](all []T, index int) []T {
	return append(all, make([]T, max(0, index+1-len(all)))...)
}

// BitMask picks a bit out of its byte.
func BitMask(bit uint32) byte { return 0x80 >> (bit % 8) }

// Bit reads a bit. Those past the end are clear.
func (b *Bitmap) Bit(bit uint32) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.pageAt(int64(bit / 8))
	return p != nil && p[bit/8%pageSize]&BitMask(bit) != 0
}

// SetBit gives a bit a value, and lengthens the string to hold it.
func (b *Bitmap) SetBit(bit uint32, value bool) (was, isChanged bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	offset := int64(bit / 8)
	p := b.pageAt(offset)
	was = p != nil && p[offset%pageSize]&BitMask(bit) != 0
	isChanged, b.length = was != value || offset >= b.length, max(b.length, offset+1)
	if was == value {
		return was, isChanged
	}
	b.allocate(offset)[offset%pageSize] ^= BitMask(bit)
	if value {
		b.groups[offset/groupSize].ones++
	} else {
		b.groups[offset/groupSize].ones--
	}
	return was, true
}

// or sets the bits that data has, from an offset, and lengthens the string to hold them.
func (b *Bitmap) or(offset int64, data []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.length = max(b.length, offset+int64(len(data)))
	for i, more := range data {
		if more != 0 {
			at := offset + int64(i)
			held := &b.allocate(at)[at%pageSize]
			b.groups[at/groupSize].ones += int64(bits.OnesCount8(more &^ *held))
			*held |= more
		}
	}
}

// Read copies bytes, from an offset, into data. It takes the lock for a page at a time.
func (b *Bitmap) Read(offset int64, data []byte) {
	for len(data) > 0 {
		part := data[:min(len(data), int(pageSize-offset%pageSize))]
		b.mu.Lock()
		if p := b.pageAt(offset); p != nil {
			copy(part, p[offset%pageSize:])
		} else {
			clear(part)
		}
		b.mu.Unlock()
		offset, data = offset+int64(len(part)), data[len(part):]
	}
}

// chunks calls visit with each page that has been allocated, as far as it is within the string.
func (b *Bitmap) chunks(buffer []byte, visit func(layer int, offset int64, data []byte) error) error {
	for offset, length := b.nextPage(0); offset < length; offset, length = b.nextPage(offset + pageSize) {
		data := buffer[:min(pageSize, length-offset)]
		b.Read(offset, data)
		if err := visit(0, offset, data); err != nil {
			return err
		}
	}
	return nil
}

// nextPage finds the first allocated page from an offset on. If there is none, it is not below the length.
func (b *Bitmap) nextPage(offset int64) (found, length int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for offset < b.length && b.pageAt(offset) == nil {
		if group := offset / groupSize; group >= int64(len(b.groups)) || b.groups[group].pages == nil {
			offset = (group + 1) * groupSize
		} else {
			offset += pageSize
		}
	}
	return offset, b.length
}

// Count counts the set bits from one bit up to, but not including, another.
func (b *Bitmap) Count(from, to int64) (ones int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	const pageBits, groupBits = 8 * pageSize, 8 * groupSize
	if to >= 8*b.length { // No bit is set past the end, so the last group counts whole.
		to = MaxBitmapBytes * 8
	}
	for to = min(to, int64(len(b.groups))*groupBits); from < to; {
		if from%groupBits == 0 && to-from >= groupBits {
			ones, from = ones+b.groups[from/groupBits].ones, from+groupBits
			continue
		}
		start := from - from%pageBits
		if p := b.pageAt(from / 8); p != nil {
			ones += CountBits(p[:], from-start, min(to-start, pageBits))
		}
		from = start + pageBits
	}
	return ones
}

// CountBits is [Bitmap.Count] for a plain string, which must hold the range.
func CountBits(text []byte, from, to int64) int64 {
	if from >= to {
		return 0
	}
	text = text[from/8 : (to+7)/8]
	before, after := text[0]&^(0xff>>(from%8)), text[len(text)-1]&(0xff>>((to-1)%8+1))
	ones := -bits.OnesCount8(before) - bits.OnesCount8(after)
	for ; len(text) >= 8; text = text[8:] {
		ones += bits.OnesCount64(binary.LittleEndian.Uint64(text))
	}
	for _, last := range text {
		ones += bits.OnesCount8(last)
	}
	return int64(ones)
}

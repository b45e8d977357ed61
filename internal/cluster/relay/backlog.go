package relay

import (
	"slices"
	"sort"

	"github.com/nextid-project/nextid/internal/pubsub"
)

const (
	// maxBacklog bounds the memory of the messages that some server has not yet confirmed.
	maxBacklog = 32 << 20
	// chunkSize bounds one request, unless it is a single larger message.
	chunkSize = 128 << 10
)

// A backlog is the end of the stream of a server's messages. Offsets count the stream's bytes.
type backlog struct {
	chunks []chunk
	end    int64
	memory int
}

// A chunk holds whole messages. Its bytes never change, so they may be sent while more are added.
type chunk struct {
	offset int64
	data   []byte
}

func (c chunk) end() int64 { return c.offset + int64(len(c.data)) }

// add makes room by dropping the oldest messages.
func (b *backlog) add(m pubsub.Message) {
	size, last := sizeOf(m), len(b.chunks)-1
	if last < 0 || size > cap(b.chunks[last].data)-len(b.chunks[last].data) {
		b.chunks, last = append(b.chunks, chunk{b.end, make([]byte, 0, max(size, chunkSize))}), last+1
		b.memory += max(size, chunkSize)
	}
	b.chunks[last].data = appendMessage(b.chunks[last].data, m)
	b.end += int64(size)
	for b.memory > maxBacklog {
		b.dropOldest()
	}
}

// skip counts a message without keeping it, for when there is no other server to send it to.
func (b *backlog) skip(m pubsub.Message) { *b = backlog{end: b.end + int64(sizeOf(m))} }

// from returns the next messages at or after an offset, or none at the end.
func (b *backlog) from(offset int64) chunk {
	i := sort.Search(len(b.chunks), func(i int) bool { return b.chunks[i].end() > offset })
	if i == len(b.chunks) {
		return chunk{offset: b.end}
	}
	c := b.chunks[i]
	offset = max(offset, c.offset)
	return chunk{offset, c.data[offset-c.offset:]}
}

// trim drops what lies before an offset. It keeps a last chunk that has room for more.
func (b *backlog) trim(offset int64) {
	for len(b.chunks) > 0 && b.chunks[0].end() <= offset && (len(b.chunks) > 1 || b.memory > chunkSize) {
		b.dropOldest()
	}
}

func (b *backlog) dropOldest() {
	b.memory -= cap(b.chunks[0].data)
	b.chunks = slices.Delete(b.chunks, 0, 1)
}

package server

import (
	"sync"
	"sync/atomic"

	"github.com/nextid-project/nextid/internal/command"
)

// smallBuffer is the size of the pooled buffers. One that size is never
// refused, so small requests are served whatever other clients hold.
const smallBuffer = 32 * kib

var errOverBudget = command.OutOfMemory.Errorf("the connections' buffers are over their shared limit, --client-buffers")

var smallBuffers = sync.Pool{New: func() any { return new([smallBuffer]byte) }}

func getBuffer() []byte { return smallBuffers.Get().(*[smallBuffer]byte)[:0] }

func putBuffer(buffer []byte) {
	if cap(buffer) == smallBuffer {
		smallBuffers.Put((*[smallBuffer]byte)(buffer[:smallBuffer]))
	}
}

// budget is the memory that all connections' larger buffers share.
type budget struct {
	limit int64
	used  atomic.Int64
}

// halfSpent tells optional buffering to stop, and leave the rest for requests that need it.
func (b *budget) halfSpent() bool { return b.used.Load() >= b.limit/2 }

// A charge is one buffer's part of the budget.
type charge struct{ bytes int64 }

// set changes the charge to cover a buffer of the given size, if the budget allows.
func (c *charge) set(b *budget, size int) bool {
	growth := int64(max(0, size-smallBuffer)) - c.bytes
	if growth == 0 {
		return true
	}
	if b.used.Add(growth) > b.limit && growth > 0 {
		b.used.Add(-growth)
		return false
	}
	c.bytes += growth
	return true
}

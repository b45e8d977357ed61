package peer

import (
	"sync"
	"sync/atomic"

	"github.com/google/uuid"
	"github.com/tidwall/redcon"

	"github.com/nextid-project/nextid/internal/command"
)

// largestKept bounds the buffers of a batch that is used again.
const largestKept = 64 << 10

// A batch is the requests that one client has relayed in a turn. It is a [command.Relay].
type batch struct {
	// These belong to the client until the batch is queued.
	trunk    *trunk
	requests []byte
	count    int
	writes   bool
	isQueued bool

	// These belong to the trunk until the batch is done.
	replies []byte
	ends    []int // of each reply
	failure error // of the requests that have no reply
	isDone  atomic.Bool

	mu    sync.Mutex
	done  func()
	taken int
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// Relay sends the call's request to a folder's server, on a connection that all clients share, and holds its reply.
// It does nothing, and reports false, where it would have to wait or would overtake the client's earlier commands.
func (p *Pool) Relay(call *command.Call, folder uuid.UUID) bool {
	b, _ := call.Relay.(*batch)
	switch {
	case b == nil && call.FollowsWrites:
		return false
	case b == nil:
		t := p.trunkTo(folder, call.Reply.RESP3)
		if t == nil {
			return false
		}
		b = batches.Get().(*batch)
		b.trunk = t
	case b.isQueued || b.trunk.folder != folder || b.trunk.resp3 != call.Reply.RESP3:
		return false
	}
	b.requests = redcon.AppendArray(b.requests, len(call.Words))
	for _, word := range call.Words {
		b.requests = redcon.AppendBulk(b.requests, word)
	}
	b.count, b.writes = b.count+1, b.writes || call.Command.Flags.Has(command.Writes)
	p.forwarded.Add(1)
	call.After(b, 0)
	return true
}

// queue is left until the client's turn is over, which is when its driver first asks about the replies.
func (b *batch) queue() {
	if !b.isQueued {
		b.isQueued = true
		b.trunk.add(b)
	}
}

func (b *batch) IsQuick(uint64) bool {
	b.queue()
	return b.isDone.Load()
}

func (b *batch) Notify(_ uint64, done func()) {
	b.queue()
	b.mu.Lock()
	isDone := b.isDone.Load()
	if !isDone {
		b.done = done
	}
	b.mu.Unlock()
	if isDone {
		done()
	}
}

func (b *batch) Flush(position uint64) error {
	if !b.IsQuick(position) {
		done := make(chan struct{})
		b.Notify(position, func() { close(done) })
		<-done
	}
	return nil
}

// finish is the trunk's last use of the batch.
func (b *batch) finish(failure error) {
	b.mu.Lock()
	done := b.done
	b.done, b.failure = nil, failure
	b.isDone.Store(true)
	b.mu.Unlock()
	if done != nil {
		done()
	}
}

func (b *batch) AppendReplies(to []byte, count int) []byte {
	first, last := min(b.taken, len(b.ends)), min(b.taken+count, len(b.ends))
	reply := command.Reply{Buffer: append(to, b.replies[b.startOf(first):b.startOf(last)]...)}
	for range count - (last - first) {
		reply.Error(b.failure)
	}
	b.taken += count
	if b.taken == b.count && b.failure == nil && cap(b.requests)+cap(b.replies) <= largestKept {
		b.trunk, b.requests, b.replies, b.ends = nil, b.requests[:0], b.replies[:0], b.ends[:0]
		b.count, b.taken, b.writes, b.isQueued = 0, 0, false, false
		b.isDone.Store(false)
		batches.Put(b)
	}
	return reply.Buffer
}

func (b *batch) startOf(reply int) int {
	if reply == 0 {
		return 0
	}
	return b.ends[reply-1]
}

// Package relay takes each server's published messages to the subscribers on all the others.
//
// A server's messages are one stream, which it sends to each of the others. Its invariants are these.
//
//   - Each request says where in the stream it starts, and a receiver delivers no part of a stream twice. So a request
//     that may have been lost is sent again, and one that arrives late changes nothing.
//   - A publisher never waits for another server. If one falls too far behind, or loses its lease, part of
//     the stream is not sent to it.
//   - A receiver that finds such a gap cuts its subscribers off, before it delivers anything that follows the gap.
package relay

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/pubsub"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	retryPause = 100 * time.Millisecond
	// quietFailure is how long requests fail before that is logged. A server that is starting takes none yet.
	quietFailure = 5 * time.Second
	// flushPatience bounds the wait for a server that has just gone silent.
	flushPatience = time.Second
	flushPoll     = time.Millisecond
	// mostStreams is far above the number of servers. Each start of one begins a new stream.
	mostStreams = 4096
)

// A Relay is one server's end of all the streams.
type Relay struct {
	broker *pubsub.Broker
	log    *slog.Logger
	name   string // of this process's stream

	mu      sync.Mutex
	backlog backlog
	readers map[*reader]struct{}

	receiving    sync.Mutex
	received     map[string]*place // by stream
	hasForgotten bool              // some stream
}

// A place is how far another server's stream is delivered.
type place struct {
	offset  int64
	heardAt time.Time
}

// A reader is another server's place in this one's stream.
type reader struct {
	offset    int64
	isFailing bool
	hasMore   syncx.Signal
}

// A sendFunc passes part of a stream to another server's [Relay.Receive].
type sendFunc func(ctx context.Context, stream string, offset int64, messages []byte) error

// New returns a Relay that delivers to a broker.
func New(broker *pubsub.Broker, log *slog.Logger) *Relay {
	return &Relay{
		broker: broker, log: log, name: rand.Text(),
		readers: map[*reader]struct{}{}, received: map[string]*place{},
	}
}

// Send adds a message to the stream.
func (r *Relay) Send(message pubsub.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.readers) == 0 {
		r.backlog.skip(message)
		return
	}
	end := r.backlog.end
	r.backlog.add(message)
	for each := range r.readers {
		if each.offset == end { // The others are busy, and will look again.
			each.hasMore.Send()
		}
	}
}

// Meet is a [peer.Meeting]. The server is sent the messages from now on.
func (r *Relay) Meet(link *peer.Link) func(context.Context) {
	return r.meet(link.Address, func(ctx context.Context, stream string, offset int64, messages []byte) error {
		_, err := link.Ask(ctx, []byte("PEER.PUBLISH"), []byte(stream), strconv.AppendInt(nil, offset, 10), messages)
		if errors.Is(err, peer.ErrUnknownCommand) { // That release has no subscribers.
			return nil
		}
		return err
	})
}

func (r *Relay) meet(address string, send sendFunc) func(context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	to := &reader{offset: r.backlog.end, hasMore: syncx.NewSignal()}
	r.readers[to] = struct{}{}
	return func(ctx context.Context) {
		r.feed(ctx, to, address, send)
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.readers, to)
		r.trim()
	}
}

func (r *Relay) feed(ctx context.Context, to *reader, address string, send sendFunc) {
	var warnAt time.Time // zero unless requests are failing, and that has yet to be logged
	for hasAnswered := false; ctx.Err() == nil; {
		next := chunk{offset: to.offset} // The first request has no messages. It only shows where the stream stands.
		if hasAnswered {
			next = r.next(to)
		}
		if hasAnswered && len(next.data) == 0 {
			select {
			case <-to.hasMore:
			case <-ctx.Done():
			}
			continue
		}
		err := send(ctx, r.name, next.offset, next.data)
		isNews := r.note(to, next, err)
		switch {
		case isNews:
			warnAt = time.Now().Add(quietFailure)
		case err == nil:
			warnAt = time.Time{}
		case !warnAt.IsZero() && time.Now().After(warnAt) && ctx.Err() == nil:
			warnAt = time.Time{}
			r.log.Warn("cannot pass messages to another server, and trying again", "address", address, "error", err)
		}
		if err != nil {
			syncx.Sleep(ctx, retryPause)
			continue
		}
		hasAnswered = true
	}
}

func (r *Relay) next(to *reader) chunk {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.backlog.from(to.offset)
}

// note records how a request went, and reports whether it was the first to fail.
func (r *Relay) note(to *reader, sent chunk, err error) (isNews bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	isNews, to.isFailing = err != nil && !to.isFailing, err != nil
	if err == nil {
		to.offset = sent.end()
		r.trim()
	}
	return isNews
}

// trim needs mu.
func (r *Relay) trim() {
	slowest := r.backlog.end
	for each := range r.readers {
		slowest = min(slowest, each.offset)
	}
	r.backlog.trim(slowest)
}

// Flush waits until the servers that answer have all the messages so far.
func (r *Relay) Flush(ctx context.Context) {
	r.mu.Lock()
	end := r.backlog.end
	r.mu.Unlock()
	syncx.Poll(ctx, flushPoll, flushPatience, func() bool { return !r.isSending(end) })
}

func (r *Relay) isSending(end int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for each := range r.readers {
		if each.offset < end && !each.isFailing {
			return true
		}
	}
	return false
}

// Receive delivers the part of another server's stream that is new.
func (r *Relay) Receive(stream string, offset int64, messages []byte) error {
	r.receiving.Lock()
	defer r.receiving.Unlock()
	at, isKnown := r.received[stream]
	if !isKnown {
		at = r.addStream(stream)
	}
	delivered := at.offset
	if (isKnown || r.hasForgotten) && offset > delivered {
		r.broker.CutOffAll("messages from another server were lost")
	}
	at.offset, at.heardAt = max(delivered, offset), time.Now()
	for len(messages) > 0 {
		message, err := firstMessage(messages)
		if err != nil {
			return err
		}
		messages, offset = messages[sizeOf(message):], offset+int64(sizeOf(message))
		if offset > delivered {
			r.broker.Publish(message)
			at.offset = offset
		}
	}
	return nil
}

// addStream needs receiving. It makes room by forgetting the stream that has been silent longest.
func (r *Relay) addStream(stream string) *place {
	if len(r.received) >= mostStreams {
		oldest := slices.MinFunc(slices.Collect(maps.Keys(r.received)), func(a, b string) int {
			return r.received[a].heardAt.Compare(r.received[b].heardAt)
		})
		delete(r.received, oldest)
		r.hasForgotten = true
	}
	r.received[stream] = new(place)
	return r.received[stream]
}

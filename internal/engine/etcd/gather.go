package etcd

import (
	"context"
	"sync"

	"github.com/nextid-project/nextid/internal/engine"
)

// readsAtOnce is low so that reads have time to gather. A request costs etcd far more than a key in it does.
const readsAtOnce = 2

// A gatherer lets the reads that wait for their turn share one request.
type gatherer struct {
	turns chan struct{}
	mu    sync.Mutex
	open  *gathering // it has not been sent, so it will see all that was acknowledged before now
}

type gathering struct {
	keys   []string
	places map[string]int
	done   chan struct{}
	reading
	err error
}

// A readFunc reads keys at etcd's latest revision.
type readFunc func(ctx context.Context, keys []string) (reading, error)

// get reads keys along with those of other callers. They must fit in one request.
func (g *gatherer) get(ctx context.Context, keys []string, read readFunc) (reading, error) {
	shared, isFirst := g.join(keys)
	if isFirst {
		g.send(context.WithoutCancel(ctx), shared, read)
	}
	<-shared.done
	if shared.err != nil {
		return reading{}, shared.err
	}
	entries := make([]engine.Entry, len(keys))
	for i, key := range keys {
		entries[i] = shared.entries[shared.places[key]]
	}
	return reading{entries, shared.revision}, nil
}

func (g *gatherer) join(keys []string) (shared *gathering, isFirst bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	isFirst = g.open == nil || len(g.open.keys)+len(keys) > maxOperations
	if isFirst {
		g.open = &gathering{places: map[string]int{}, done: make(chan struct{})}
	}
	for _, key := range keys {
		if _, listed := g.open.places[key]; !listed {
			g.open.places[key], g.open.keys = len(g.open.keys), append(g.open.keys, key)
		}
	}
	return g.open, isFirst
}

func (g *gatherer) send(ctx context.Context, shared *gathering, read readFunc) {
	defer close(shared.done)
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	select {
	case g.turns <- struct{}{}:
		defer func() { <-g.turns }()
	case <-ctx.Done(): // The read then fails at once.
	}
	g.mu.Lock()
	if g.open == shared {
		g.open = nil
	}
	g.mu.Unlock()
	shared.reading, shared.err = read(ctx, shared.keys)
}

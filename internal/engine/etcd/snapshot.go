package etcd

import (
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/engine"
)

// etcd counts all the rest of a range at each read.
// So the keys are listed in long strides, and their values are read in short ones.
const (
	keysAtOnce   = 16384
	valuesAtOnce = 128
)

// Snapshot implements [engine.Engine]. It lasts until etcd compacts its revision.
func (r *remote) Snapshot(ctx context.Context, span engine.Range) (engine.Snapshot, error) {
	response, err := r.read(ctx, clientv3.OpGet(span.From))
	if err != nil {
		return nil, err
	}
	return snapshot{r, ctx, span, clientv3.WithRev(response.Header.Revision)}, nil
}

type snapshot struct {
	*remote
	ctx  context.Context
	span engine.Range
	at   clientv3.OpOption
}

func (s snapshot) All(visit func(engine.Entry, error) bool) {
	for from := s.span.From; ; {
		nextKeys := clientv3.OpGet(from,
			s.at, clientv3.WithRange(s.span.To), clientv3.WithKeysOnly(), clientv3.WithLimit(keysAtOnce))
		listed, err := s.read(s.ctx, nextKeys)
		if err != nil {
			visit(engine.Entry{}, err)
			return
		}
		keys := Found(listed, 0)
		for some := range slices.Chunk(keys, valuesAtOnce) {
			from = string(some[len(some)-1].Key) + "\x00"
			page, err := s.read(s.ctx, clientv3.OpGet(string(some[0].Key), s.at, clientv3.WithRange(from)))
			if err != nil {
				visit(engine.Entry{}, err)
				return
			}
			for _, found := range Found(page, 0) {
				if !visit(EntryOf(found), nil) {
					return
				}
			}
		}
		if len(keys) < keysAtOnce {
			return
		}
	}
}

func (snapshot) Close() error { return nil }

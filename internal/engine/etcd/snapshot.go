package etcd

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/engine"
)

const (
	// etcd cannot limit an answer by its size, so a snapshot's pages are sized for pageBytes by the page before.
	// Even mostEntries of the largest values, which are jobs' payloads, fit in a message of gRPC.
	pageBytes                                = 2 << 20
	fewestEntries, firstEntries, mostEntries = 8, 128, 2048
	// pageRetries is how often a page that has failed is read again.
	pageRetries = 4
)

// Snapshot implements [engine.Engine]. It lasts until etcd compacts its revision.
func (r *remote) Snapshot(ctx context.Context, span engine.Range) (engine.Snapshot, error) {
	response, err := r.read(ctx, clientv3.OpGet(span.From))
	if err != nil {
		return nil, err
	}
	return snapshot{r, ctx, span, response.Header.Revision}, nil
}

type snapshot struct {
	*remote
	ctx      context.Context
	span     engine.Range
	revision int64
}

func (s snapshot) All(visit func(engine.Entry, error) bool) {
	// It begins with a 256th of a prefix, so that etcd never has to count all the keys, which are spread by a hash.
	reach, limit := stride(8*len(s.span.From)+7), firstEntries
	retries := 0 // until there is work to lose
	for span := s.span; span.From < span.To; {
		p, err := s.scan(s.ctx, reach.within(span), limit, s.revision)
		if err != nil && retries > 0 && s.ctx.Err() == nil && !isAny(err, finalErrors) {
			retries, limit = retries-1, max(limit/8, fewestEntries) // The page may have been too large.
			continue
		}
		if err != nil {
			visit(engine.Entry{}, err)
			return
		}
		for _, entry := range p.entries {
			if !visit(entry, nil) {
				return
			}
		}
		if len(p.entries) > 0 {
			retries = pageRetries
		}
		reach, limit, span.From = reach.next(span, p, limit), nextLimit(p, limit), p.To
	}
}

// nextLimit grows by steps, since a few small values say little about the next.
func nextLimit(p page, limit int) int {
	size := 0
	for _, entry := range p.entries {
		size += len(entry.Key) + len(entry.Value)
	}
	if size == 0 {
		return limit
	}
	fitting := pageBytes / (size / len(p.entries))
	return max(fewestEntries, min(fitting, max(limit, 4*len(p.entries)), mostEntries))
}

func (snapshot) Close() error { return nil }

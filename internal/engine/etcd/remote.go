package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/engine"
)

// ErrConflict means that a compare did not hold, so nothing was written.
var ErrConflict = errors.New("the key has changed")

var errUntrusted = fmt.Errorf("%w: etcd has changed under this server, which is checking why", engine.ErrUnavailable)

// A remote makes the engine's requests to etcd. A revision of 0 asks for the latest.
type remote struct {
	client  *Client
	guard   Guard
	recheck func(context.Context) // may be nil
	reads   gatherer
	strides strides
	// mostBytes bounds what one fetch holds in memory.
	mostBytes int
	// tripwires has a token for each open stream.
	tripwires chan struct{}
}

func newRemote(client *Client, guard Guard) *remote {
	if guard == nil {
		guard = func() ([]clientv3.Cmp, error) { return nil, nil }
	}
	return &remote{
		client: client, guard: guard, mostBytes: engine.MaxReadBytes,
		reads: gatherer{turns: make(chan struct{}, readsAtOnce)}, tripwires: make(chan struct{}, mostTripwires),
	}
}

// A reading is some entries, and the revision at which they were read.
type reading struct {
	entries  []engine.Entry
	revision int64
}

func (r *remote) get(ctx context.Context, keys []string, revision int64) (reading, error) {
	if revision == 0 && len(keys) <= maxOperations {
		return r.reads.get(ctx, keys, r.getLatest)
	}
	return r.getAt(ctx, keys, revision)
}

func (r *remote) getLatest(ctx context.Context, keys []string) (reading, error) {
	return r.getAt(ctx, keys, 0)
}

func (r *remote) getAt(ctx context.Context, keys []string, revision int64) (reading, error) {
	got, size := reading{make([]engine.Entry, 0, len(keys)), revision}, 0
	for some := range slices.Chunk(keys, maxOperations) {
		if size > r.mostBytes { // One request is never refused, since several transactions may share it.
			return got, engine.ErrReadTooLarge
		}
		reads := make([]clientv3.Op, len(some))
		for i, key := range some {
			reads[i] = clientv3.OpGet(key, clientv3.WithRev(got.revision))
		}
		response, err := r.read(ctx, reads...)
		if err != nil {
			return got, err
		}
		if got.revision == 0 {
			got.revision = response.Header.Revision
		}
		for i, key := range some {
			entry := engine.Entry{Key: key}
			if found := Found(response, i); len(found) > 0 {
				entry = EntryOf(found[0])
			}
			got.entries, size = append(got.entries, entry), size+len(entry.Value)
		}
	}
	return got, nil
}

// A page is all that etcd has in a range.
type page struct {
	engine.Range
	reading
	// counted is how many keys etcd visited for it.
	counted int
}

// scan reads the first page of a span.
func (r *remote) scan(ctx context.Context, span engine.Range, limit int, revision int64) (page, error) {
	first := clientv3.OpGet(span.From,
		clientv3.WithRange(span.To), clientv3.WithLimit(int64(limit)), clientv3.WithRev(revision))
	response, err := r.read(ctx, first)
	if err != nil {
		return page{}, err
	}
	p := page{Range: span, counted: int(response.Responses[0].GetResponseRange().GetCount())}
	p.revision = cmp.Or(revision, response.Header.Revision)
	for _, found := range Found(response, 0) {
		p.entries = append(p.entries, EntryOf(found))
	}
	if len(p.entries) == limit {
		p.To = span.After(p.entries[limit-1].Key).From
	}
	return p, nil
}

func (r *remote) read(ctx context.Context, reads ...clientv3.Op) (*clientv3.TxnResponse, error) {
	response, err := r.readGuarded(ctx, reads)
	if errors.Is(err, errUntrusted) && r.recheck != nil {
		r.recheck(ctx)
		return r.readGuarded(ctx, reads)
	}
	return response, err
}

func (r *remote) readGuarded(ctx context.Context, reads []clientv3.Op) (*clientv3.TxnResponse, error) {
	conditions, err := r.guard()
	if err != nil {
		return nil, err
	}
	response, err := r.client.Read(ctx, conditions, reads...)
	if err == nil && (!response.Succeeded || r.client.WentBack()) {
		return nil, errUntrusted
	}
	return response, err
}

// send makes the writes if the conditions hold, and returns the new revision.
func (r *remote) send(ctx context.Context, conditions []clientv3.Cmp, writes []engine.Entry) (int64, error) {
	var changes []clientv3.Op
	for _, w := range writes {
		if w.Deleted {
			changes = append(changes, clientv3.OpDelete(w.Key))
		} else {
			changes = append(changes, clientv3.OpPut(w.Key, string(w.Value)))
		}
	}
	response, err := r.client.Write(ctx, conditions, changes)
	if err != nil {
		return 0, err
	}
	if !response.Succeeded {
		return 0, ErrConflict
	}
	return response.Header.Revision, nil
}

// AtRevision holds if a key was last put at a revision, or for 0 if it is absent.
func AtRevision(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(key), "=", revision)
}

// Found is what one of a transaction's operations read.
func Found(response *clientv3.TxnResponse, operation int) []*mvccpb.KeyValue {
	return response.Responses[operation].GetResponseRange().GetKvs()
}

// EntryOf converts one of etcd's keys and its value.
func EntryOf(found *mvccpb.KeyValue) engine.Entry {
	return engine.Entry{Key: string(found.Key), Value: found.Value, Revision: found.ModRevision}
}

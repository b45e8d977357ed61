package filterowner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// joinTimeout is how long a backup waits for a server, before it goes on without.
const joinTimeout = 3 * time.Second

var errNoExport = errors.New("the backup has been given up")

// A Backup collects the filters that a snapshot of the keys refers to. From its start, the servers keep the filters
// that are deleted, and it reads each group after the snapshot. So each filter has at least what it had at that moment.
type Backup struct {
	// Groups are those that it has, and Missing counts the filters of the others, which no server could give.
	Groups  []uuid.UUID
	Missing int

	o       *Owner
	token   string
	servers map[uuid.UUID]source
	sources []source // of the Groups
}

// A source is Export on one server.
type source func(ctx context.Context, group uuid.UUID) ([]byte, error)

// BeginBackup comes before the snapshot of the keys. The Backup lasts as long as the context.
func (o *Owner) BeginBackup(ctx context.Context) (*Backup, error) {
	v, err := o.refresh(ctx)
	if err != nil {
		return nil, err
	}
	b := &Backup{o: o, token: uuid.NewString(), servers: map[uuid.UUID]source{}}
	for folder, contact := range v.servers {
		from := b.sourceAt(ctx, folder, contact)
		joining, cancel := context.WithTimeout(ctx, joinTimeout)
		if _, err := from(joining, uuid.Nil); err == nil { // Otherwise it is dead, or runs the first release.
			b.servers[folder] = from
		}
		cancel()
	}
	return b, nil
}

func (b *Backup) sourceAt(ctx context.Context, folder uuid.UUID, contact peer.Contact) source {
	if folder == b.o.Folder {
		return func(_ context.Context, group uuid.UUID) ([]byte, error) { return b.o.Export(ctx, b.token, group) }
	}
	link := b.o.Peers.Connect(ctx, contact)
	return func(ctx context.Context, group uuid.UUID) ([]byte, error) {
		records, err := link.Ask(ctx, []byte("PEER.BACKUP"), []byte(b.token), []byte(group.String()))
		return []byte(records), err
	}
}

// Cover chooses a server that is in sync for each group that the snapshot refers to.
func (b *Backup) Cover(ctx context.Context, snapshot engine.Snapshot) error {
	filters := map[uuid.UUID]int{}
	err := engine.VisitAll(ctx, snapshot, func(entry engine.Entry) error {
		if !keyspace.Range.Has(entry.Key) {
			return nil
		}
		record, err := keyspace.Decode(entry)
		if record.Kind == keyspace.Filter {
			filters[groupOf(record)]++
		}
		return err
	})
	if err != nil {
		return err
	}
	v, err := b.o.refresh(ctx)
	if err != nil {
		return err
	}
	for id, count := range filters {
		inSync := v.group(id).InSync
		if i := slices.IndexFunc(inSync, func(h holder) bool { return b.servers[h.Folder] != nil }); i >= 0 {
			b.Groups, b.sources = append(b.Groups, id), append(b.sources, b.servers[inSync[i].Folder])
		} else {
			b.Missing += count
		}
	}
	return nil
}

// Write writes one snapshot of all the Groups.
func (b *Backup) Write(ctx context.Context, to io.Writer) error {
	return wal.WriteSnapshot(to, func(use func(records []byte) error) error {
		for i := 0; i < len(b.Groups); {
			records, err := b.sources[i](ctx, b.Groups[i])
			if len(records) == 0 {
				i++
			} else if err == nil {
				err = use(records)
			}
			if err != nil {
				return fmt.Errorf("reading the filters: %w", err)
			}
		}
		return nil
	})
}

// An export is this server's part in a Backup.
type export struct {
	mu       sync.Mutex
	retained *catalog.Retention // nil once it has ended
	next     func() ([]byte, error, bool)
	stop     func()
}

// Export is this server's part in the Backup that has the token. With uuid.Nil it joins the Backup, until the context
// ends. With a group it gives that group's next records, and none at their end.
func (o *Owner) Export(ctx context.Context, token string, group uuid.UUID) ([]byte, error) {
	if group == uuid.Nil {
		e := &export{retained: o.catalog.Load().Retain(), stop: func() {}}
		o.exports.Store(token, e)
		context.AfterFunc(ctx, func() {
			o.exports.Delete(token)
			e.end()
		})
		return nil, nil
	}
	found, exists := o.exports.Load(token)
	if !exists {
		return nil, errNoExport
	}
	return found.(*export).read(ctx, o.holding(group))
}

func (e *export) end() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stop()
	e.retained.End()
	e.retained = nil
}

func (e *export) read(ctx context.Context, h *holding) ([]byte, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.retained == nil {
		return nil, errNoExport
	}
	if e.next == nil && h == nil {
		return nil, errNoReplica
	}
	if e.next == nil {
		h.mu.Lock()
		r, isWhole := h.replica.Load(), h.isWhole
		h.mu.Unlock()
		if !isWhole {
			return nil, errNoReplica
		}
		e.next, e.stop = iter.Pull2(pieces(ctx, e.retained.Filters(r.Group)))
	}
	records, err, hasMore := e.next()
	if !hasMore {
		e.next = nil
	}
	return records, err
}

func pieces(ctx context.Context, filters []*wal.Filter) iter.Seq2[[]byte, error] {
	return func(visit func([]byte, error) bool) {
		err := wal.Records(ctx, filters, func(records []byte) error {
			if !visit(records, nil) {
				return errNoExport
			}
			return nil
		})
		if err != nil && !errors.Is(err, errNoExport) {
			visit(nil, err)
		}
	}
}

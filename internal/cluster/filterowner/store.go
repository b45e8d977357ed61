package filterowner

import (
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/cluster/replica"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// The group that is named after the data folder starts in the filters' own folder, as in the first release. Every
// other replica has a folder below that, named after its group. Two empty files say which are to be believed.
const (
	// wholeName is in the folder of a replica that has been built to the end.
	wholeName = "whole"
	// retiredName is in the filters' own folder once its replica has been given up.
	retiredName = "retired"
)

// A store is the replicas' files.
type store struct {
	options wal.Options
	first   *wal.WAL
}

func (s store) dirOf(id uuid.UUID) string { return s.options.FS.PathJoin(s.options.Dir, id.String()) }

func (s store) has(dir, name string) (bool, error) {
	_, err := s.options.FS.Stat(s.options.FS.PathJoin(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (s store) createEmpty(dir, name string) error {
	file, err := s.options.FS.Create(s.options.FS.PathJoin(dir, name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close(), wal.SyncFolder(s.options.FS, dir))
}

// remove deletes the file wholeName first, so that a crash cannot leave a part that passes for the whole.
func (s store) remove(id uuid.UUID) error {
	disk, dir := s.options.FS, s.dirOf(id)
	isWhole, err := s.has(dir, wholeName)
	if isWhole {
		err = errors.Join(disk.Remove(disk.PathJoin(dir, wholeName)), wal.SyncFolder(disk, dir))
	}
	if err != nil {
		return err
	}
	return disk.RemoveAll(dir)
}

// list gives the replicas below the filters' own folder.
func (s store) list() (whole, unfinished []uuid.UUID, err error) {
	names, err := s.options.FS.List(s.options.Dir)
	for _, name := range names {
		id, notOurs := uuid.Parse(name)
		if notOurs != nil {
			continue
		}
		isWhole, failure := s.has(s.dirOf(id), wholeName)
		if isWhole {
			whole = append(whole, id)
		} else if failure == nil {
			unfinished = append(unfinished, id)
		}
		err = errors.Join(err, failure)
	}
	return whole, unfinished, err
}

// Check reads all the files of the whole replicas below a filters' folder that is at rest. It changes nothing.
func Check(options wal.Options) error {
	s := store{options: options}
	ids, _, err := s.list()
	for _, id := range ids {
		options.Dir = s.dirOf(id)
		err = errors.Join(err, wal.Check(options))
	}
	return err
}

// Open implements [catalog.Owner].
func (o *Owner) Open(c *catalog.Catalog, options wal.Options, live wal.Live) (*wal.WAL, error) {
	o.catalog.Store(c)
	o.store.options = options
	live = o.awaited(live)
	if err := o.openFirst(live); err != nil {
		return nil, err
	}
	groups, unfinished, err := o.store.list()
	for _, id := range unfinished {
		err = errors.Join(err, o.store.remove(id))
	}
	for i := 0; i < len(groups) && err == nil; i++ {
		err = o.reopen(groups[i], live)
	}
	if err != nil {
		c.WAL = o.store.first
		return nil, errors.Join(err, c.Close())
	}
	return o.store.first, nil
}

// awaited is a Live that always waits, so only a folder that has filters holds up the start. If the reading of the
// keys fails, as when etcd compacts its revision, it begins again. Any revision will do, since nothing is served yet.
func (o *Owner) awaited(live wal.Live) wal.Live {
	const mostRereads = 3
	find := sync.OnceValues(func() (map[wal.ID]bool, error) {
		ids, err := live(true)
		for i := 0; i < mostRereads && errors.Is(err, engine.ErrUnavailable); i++ {
			ids, err = o.readLive()
		}
		return ids, err
	})
	return func(bool) (map[wal.ID]bool, error) { return find() }
}

func (o *Owner) readLive() (map[wal.ID]bool, error) {
	ids := map[wal.ID]bool{}
	err := engine.Visit(o.ctx, o.Keys.Engine, keyspace.Range, func(entry engine.Entry) error {
		record, err := keyspace.Decode(entry)
		if record.Kind == keyspace.Filter {
			ids[catalog.IDOf(record)] = true
		}
		return err
	})
	return ids, err
}

func (o *Owner) openFirst(live wal.Live) (err error) {
	h := o.newHolding(o.Folder)
	(*o.holdings.Load())[h.id] = h
	isRetired, err := o.store.has(o.store.options.Dir, retiredName)
	if err != nil {
		return err
	}
	if isRetired {
		o.store.first, err = wal.Open(o.store.options, wal.Only())
		return err
	}
	if err := h.openReplica(o.store.options, live); err != nil {
		return err
	}
	o.store.first, h.isWhole = h.replica.Load().Group.WAL, true
	return nil
}

func (o *Owner) reopen(id uuid.UUID, live wal.Live) error {
	h := o.newHolding(id)
	(*o.holdings.Load())[id], h.isWhole = h, true
	return h.openReplica(o.store.optionsOf(id), live)
}

func (s store) optionsOf(id uuid.UUID) wal.Options {
	options := s.options
	options.Dir, options.Beside = s.dirOf(id), s.first
	return options
}

func (h *holding) openReplica(options wal.Options, live wal.Live) (err error) {
	c := h.o.catalog.Load()
	r := replica.New(replica.Options{Catalog: c, Sharing: h.id[:], TrustLeft: h.o.trustLeft, Placement: h.placement})
	options.Tap = r.Record
	r.Group.WAL, err = wal.Open(options, live)
	if err != nil {
		return err
	}
	c.AddGroup(r.Group)
	h.replica.Store(r)
	h.heardAt = time.Now()
	return nil
}

// renew needs mu. It puts an empty replica in the place of any that there is.
func (h *holding) renew() error {
	if err := h.discard(); err != nil {
		return err
	}
	return h.openReplica(h.o.store.optionsOf(h.id), wal.Only())
}

// seal makes the replica durable, and records that it is whole. It needs mu.
func (h *holding) seal() error {
	err := h.replica.Load().Group.WAL.Log().Persist()
	if err == nil && !h.isWhole {
		err = h.o.store.createEmpty(h.o.store.dirOf(h.id), wholeName)
		h.isWhole = err == nil
	}
	return err
}

// discard needs mu. Commands that are using the replica's filters may go on.
func (h *holding) discard() error {
	s, r := h.o.store, h.replica.Load()
	isFirst := r != nil && r.Group.WAL == s.first
	if isFirst {
		if err := s.createEmpty(s.options.Dir, retiredName); err != nil {
			return err
		}
	}
	h.isWhole = false
	h.replica.Store(nil)
	if r != nil {
		r.Close()
		h.o.catalog.Load().RemoveGroup(r.Group)
	}
	if r != nil && !isFirst {
		_ = r.Group.WAL.Close() // What it could not write is not wanted.
	}
	return s.remove(h.id)
}

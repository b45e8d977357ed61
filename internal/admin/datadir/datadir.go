// Package datadir owns the data folder: its lock, its format version, and the
// rule that a folder which once held data never passes for a new one.
package datadir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/diskspace"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/local"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// FormatVersion is the latest version of the folder that this build reads. A folder starts at 1; see [Dir.RaiseFormat].
const FormatVersion = 2

const (
	lockName   = "LOCK"
	formatName = "FORMAT"
	// draftName is the format file while the folder is being made, when nothing has been issued from it.
	draftName = "FORMAT.new"
	// fillingName is there while a restore is under way.
	fillingName = "RESTORING"
	storeName   = "store"
	filtersName = "filters"
	etcdName    = "etcd"

	// commitTimeout is how long a client waits for a disk that is failing.
	commitTimeout = 3 * time.Second
)

// The ways out for a folder that is in use.
const (
	adviceToServer  = "stop that one first; a second server needs its own --dir and --node-id"
	adviceToCommand = "stop the server, and run this again"
)

// errNewer is the way out for a folder that is sound, but from a later release.
var errNewer = errors.New("upgrade nextid")

// essential are the records without which a server cannot start or issue IDs.
var essential = []engine.Range{engine.Prefix("ids/"), engine.Prefix("cluster/"), engine.Only(clock.Key)}

// Options set up a folder's engine.
type Options struct {
	// KeyMemory bounds the entries that are kept in memory, in bytes.
	KeyMemory int64
	// BlockCache bounds the cache of the store's files, in bytes.
	BlockCache int64
	Clock      *clock.Clock
	Logger     *slog.Logger
}

// A Dir is an open data folder.
type Dir struct {
	Engine *local.Engine
	// ID tells this folder from all others.
	ID uuid.UUID
	// IsNew is set if Open made the folder.
	IsNew bool

	disk *guardedFS
	path string
	lock io.Closer
	log  *slog.Logger

	version atomic.Int64
	raising sync.Mutex
}

type format struct {
	Version int       `json:"nextid_format"`
	ID      uuid.UUID `json:"id"`
}

// Open locks the folder and opens its engine, making both if the folder is new.
func Open(disk vfs.FS, path string, options Options) (*Dir, error) {
	return lockAndOpen(disk, path, options, adviceToServer)
}

func lockAndOpen(disk vfs.FS, path string, options Options, adviceIfInUse string) (*Dir, error) {
	d, err := lock(disk, path, adviceIfInUse)
	if err != nil {
		return nil, err
	}
	if err := d.openUnlessFilling(options); err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	return d, nil
}

// openUnlessFilling tells the operator the way out of each failure.
func (d *Dir) openUnlessFilling(options Options) error {
	if _, err := d.disk.Stat(d.file(fillingName)); err == nil {
		return fmt.Errorf("a restore into %s did not finish; run it again, or to give it up, remove the folder", d.path)
	}
	switch err := d.open(options); {
	case err == nil:
		return nil
	case errors.Is(err, errNewer):
		return fmt.Errorf("the data folder %s cannot be used: %w", d.path, err)
	case diskspace.IsFull(err):
		return fmt.Errorf("the disk of %s is full: %w; nothing is lost: free some space, and start again", d.path, err)
	default:
		return fmt.Errorf("the data folder %s cannot be used: %w; restore a backup, or "+
			"to give it up, start with a new --dir, and --min-id set to the largest ID in use", d.path, err)
	}
}

// OpenExisting is Open for a subcommand, which needs a folder that a server has used.
func OpenExisting(disk vfs.FS, path string, options Options) (*Dir, error) {
	if names, err := disk.List(path); err != nil || !slices.ContainsFunc(names, isOurs) {
		return nil, fmt.Errorf("%s is not a data folder; name one with --dir", path)
	}
	return lockAndOpen(disk, path, options, adviceToCommand)
}

// IsEmpty reports whether a folder is absent, or has nothing that a server or a restore has put there.
func IsEmpty(disk vfs.FS, path string) bool {
	names, err := disk.List(path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && !slices.ContainsFunc(names, isOurs)
}

func lock(disk vfs.FS, path, adviceIfInUse string) (*Dir, error) {
	if err := disk.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("making the data folder: %w; choose another with --dir", err)
	}
	d := &Dir{disk: &guardedFS{FS: disk}, path: path}
	var err error
	if d.lock, err = disk.Lock(d.file(lockName)); err != nil {
		if _, cannotOpen := errors.AsType[*fs.PathError](err); cannotOpen {
			return nil, fmt.Errorf("using the data folder: %w; choose another with --dir", err)
		}
		return nil, fmt.Errorf("the data folder %s is in use by another nextid; %s", path, adviceIfInUse)
	}
	return d, nil
}

func (d *Dir) open(options Options) error {
	d.log = options.Logger
	names, err := d.disk.List(d.path)
	if err != nil {
		return err
	}
	d.IsNew = !slices.Contains(names, formatName)
	switch {
	case !d.IsNew:
		err = d.readFormat()
	case slices.Contains(names, filtersName), slices.Contains(names, storeName) && !slices.Contains(names, draftName):
		err = fmt.Errorf("it has data but no %s file", formatName)
	default:
		d.ID = uuid.New()
		d.version.Store(1)
		err = d.writeDraft(1)
	}
	if err != nil {
		return err
	}

	opened, err := local.Open(local.Options{
		FS: d.disk, Dir: d.file(storeName), Create: d.IsNew, Timeout: commitTimeout,
		Memory: options.KeyMemory, BlockCache: options.BlockCache, Favored: keyspace.Range, Essential: essential,
		Clock: options.Clock, Logger: options.Logger,
	})
	if err != nil {
		return fmt.Errorf("its store does not open: %w", err)
	}
	d.Engine = opened
	if d.IsNew {
		if err := d.publishDraft(); err != nil {
			return errors.Join(err, opened.Close())
		}
	}
	return nil
}

func (d *Dir) readFormat() error {
	file, err := d.disk.Open(d.file(formatName))
	if err != nil {
		return err
	}
	defer file.Close()
	var found format
	if err := json.NewDecoder(io.LimitReader(file, 4096)).Decode(&found); err != nil || found.Version < 1 {
		return fmt.Errorf("its %s file is damaged", formatName)
	}
	if found.Version > FormatVersion {
		return fmt.Errorf("it has format %d, from a newer nextid; this one reads up to format %d, so %w",
			found.Version, FormatVersion, errNewer)
	}
	d.ID = found.ID
	d.version.Store(int64(found.Version))
	return nil
}

// Format is the folder's version.
func (d *Dir) Format() int { return int(d.version.Load()) }

// RaiseFormat comes before a record that older releases would misread, and shuts them out.
func (d *Dir) RaiseFormat(_ context.Context, version int) error {
	d.raising.Lock()
	defer d.raising.Unlock()
	if version <= d.Format() {
		return nil
	}
	if err := d.writeDraft(version); err != nil {
		return err
	}
	if err := d.publishDraft(); err != nil {
		return err
	}
	d.version.Store(int64(version))
	d.log.Info("the data folder's format has risen, so earlier releases cannot open it", "format", version)
	return nil
}

func (d *Dir) writeDraft(version int) error {
	file, err := d.disk.Create(d.file(draftName), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	err = json.NewEncoder(file).Encode(format{version, d.ID})
	return errors.Join(err, file.Sync(), file.Close(), d.syncFolders())
}

// publishDraft durably puts the draft in the place of the format file.
func (d *Dir) publishDraft() error {
	return errors.Join(d.disk.Rename(d.file(draftName), d.file(formatName)), d.syncFolders())
}

// syncFolders makes the folder's entries durable, and its own entry where the parent can be read.
func (d *Dir) syncFolders() error {
	for _, path := range []string{d.path, d.disk.PathDir(d.path)} {
		folder, err := d.disk.OpenDir(path)
		if err == nil {
			err = errors.Join(folder.Sync(), folder.Close())
		}
		if err != nil && path == d.path {
			return err
		}
	}
	return nil
}

// Disk is the file system for all that is written to the folder. See [Dir.Watch].
func (d *Dir) Disk() vfs.FS { return d.disk }

// FiltersPath is the folder for the filters' own files.
func (d *Dir) FiltersPath() string { return d.file(filtersName) }

// EtcdPath is the folder for the server's member of etcd, in a cluster that runs its own.
func (d *Dir) EtcdPath() string { return d.file(etcdName) }

func (d *Dir) file(name string) string { return d.disk.PathJoin(d.path, name) }

// Close closes the engine and unlocks the folder.
func (d *Dir) Close() error {
	if err := d.Engine.Close(); err != nil {
		return err // It may still be writing, so the lock must last as long as the process.
	}
	return d.lock.Close()
}

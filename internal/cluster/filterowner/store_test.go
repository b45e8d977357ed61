package filterowner

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/syncx"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestOnlyAStartRemovesWhatACrashLeft(t *testing.T) {
	withCopy(t, func(t *testing.T, a, b *node) {
		disk := b.disk.AfterPowerCut(0, 1)
		s, unfinished := store{options: wal.Options{FS: disk, Dir: "/filters", Logger: testkit.Quiet}}, uuid.New()
		testkit.Must(t, errors.Join(
			disk.MkdirAll(s.dirOf(unfinished), 0o700), s.createEmpty(s.dirOf(a.owner.Folder), "000009.snapshot.new")))
		before := disk.String()
		testkit.Must(t, errors.Join(wal.Check(s.options), Check(s.options)))
		if wal.Check(s.optionsOf(uuid.New())) == nil {
			t.Error("a folder that is missing passes the check")
		}
		testkit.Equal(t, disk.String(), before)

		b.kill()
		b.startOn(b.owner.Folder, disk)
		testkit.Equal(t, strings.Contains(disk.String(), unfinished.String()), false)
	})
}

// troubled makes some readings of all the keys fail, each after a minute.
type troubled struct {
	engine.Engine
	failures atomic.Int32
}

type failingSnapshot struct{ ctx context.Context }

func (e *troubled) Snapshot(ctx context.Context, span engine.Range) (engine.Snapshot, error) {
	if span == keyspace.Range && e.failures.Add(-1) >= 0 {
		return failingSnapshot{ctx}, nil
	}
	return e.Engine.Snapshot(ctx, span)
}

func (s failingSnapshot) All(visit func(engine.Entry, error) bool) {
	syncx.Sleep(s.ctx, time.Minute)
	visit(engine.Entry{}, engine.ErrUnavailable)
}

func (failingSnapshot) Close() error { return nil }

func TestAStartWaitsForTheKeysOnlyIfItHasFilters(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		e := &troubled{Engine: w.options.Engine}
		w.options.Engine = e
		e.failures.Store(1)
		began := time.Now()
		a := w.start()
		testkit.Equal(t, time.Since(began) < time.Minute, true)
		a.Script("BF.ADD f x -> :1")
		time.Sleep(time.Minute)

		disk := a.disk.AfterPowerCut(0, 1)
		a.kill()
		e.failures.Store(2)
		w.startOn(a.owner.Folder, disk).Script("BF.EXISTS f x -> :1")
	})
}

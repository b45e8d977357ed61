package filterowner

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/bloomcmd"
	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/kv"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/transact"
	"github.com/nextid-project/nextid/internal/transact/transacttest"
)

// A node is a server whose lease is the test's to end. All share one engine, as a cluster's servers share etcd.
type node struct {
	*testkit.Conn
	t      *testing.T
	owner  *Owner
	engine engine.Engine
	others *node

	epoch, fences atomic.Uint64
	isDown        atomic.Bool
}

func (n *node) Epoch() (uint64, time.Time) {
	if n.isDown.Load() {
		return n.epoch.Load(), time.Time{}
	}
	return n.epoch.Load(), time.Now().Add(time.Second)
}

func (n *node) Fence(ctx context.Context) error {
	n.fences.Add(1)
	return engine.Save(ctx, n.engine, peer.Key(n.owner.Folder), "contact")
}

func (*node) IsSelf(contact engine.Entry) bool { return contact.Exists() }

func (*node) Forward(*command.Call, uuid.UUID, []command.Step, bool) error {
	return errors.New("forwarded")
}

func (n *node) Tell(ctx context.Context, folder uuid.UUID, requests [][]string) (int64, error) {
	contact, err := engine.Get(ctx, n.engine, peer.Key(folder))
	for _, words := range requests {
		revision, _ := strconv.ParseInt(words[2], 10, 64)
		err = errors.Join(err, n.others.owner.Invalidate([]byte(words[1]), revision, words[3], words[4]))
	}
	return contact.Revision, err
}

func (n *node) enrol() {
	testkit.Must(n.t, engine.Save(n.t.Context(), n.engine, peer.Key(n.owner.Folder), "contact"))
	n.epoch.Add(1)
	n.isDown.Store(false)
	n.review()
}

func (n *node) loseLease() {
	n.isDown.Store(true)
	n.review()
	testkit.Must(n.t, n.engine.Update(n.t.Context(), func(tx *engine.Tx) error {
		tx.Delete(peer.Key(n.owner.Folder))
		return nil
	}))
}

func (*node) review() { time.Sleep(2 * reviewPeriod) }

func (n *node) record(name string) keyspace.Record {
	entry, err := engine.Get(n.t.Context(), n.engine, keyspace.KeyOf(name))
	testkit.Must(n.t, err)
	record, err := keyspace.Decode(entry)
	testkit.Must(n.t, err)
	return record
}

// expect checks whether a name is served without a look at its record, and how many filters are in memory.
func (n *node) expect(name string, isListed bool, filters string) {
	n.t.Helper()
	f, _ := n.owner.catalog.Load().Find(&command.Call{Now: time.Now()}, []byte(name))
	if got := n.Info("filters"); (f != nil) != isListed || got != filters {
		n.t.Errorf("%s is listed: %v, and there are %s filters", name, f != nil, got)
	}
}

func inCluster(t *testing.T, test func(t *testing.T, a, b *node)) {
	synctest.Test(t, func(t *testing.T) {
		options := transacttest.New(t).Runner.Keys.Options
		options.ClockSkew = clock.MaxLag
		a, b := startNode(t, options), startNode(t, options)
		a.others, b.others = b, a
		a.Script("BF.ADD f x -> :1")
		a.expect("f", true, "1")
		test(t, a, b)
	})
}

func startNode(t *testing.T, options keyspace.Options) *node {
	n, keys := &node{t: t, engine: options.Engine}, keyspace.New(options)
	n.owner = New(Options{Keys: keys, Folder: uuid.New(), Member: n, Peers: n})
	s := transacttest.On(t, transact.New(transact.Options{Keys: keys, Router: n.owner}))
	log := wal.Options{FS: testkit.NewDisk(), Dir: "/filters", MaxMemory: 1 << 30, Logger: testkit.Quiet}
	filters, err := bloomcmd.Open(s.Runner, catalog.Options{WAL: log, Owner: n.owner})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, errors.Join(n.owner.Close(), filters.Close())) })
	s.Serve(filters.Family(), kv.New(s.Runner).Family())
	n.owner.Start()
	n.Conn = s.Dial()
	n.enrol()
	return n
}

func TestAnOwnerSeesAnotherServersChangeAtOnce(t *testing.T) {
	inCluster(t, func(_ *testing.T, a, b *node) {
		b.Script("BF.EXISTS f x -> -ERR forwarded\nRENAME f g -> +OK")
		a.Script("BF.EXISTS f x -> :0\nBF.EXISTS g x -> :1")
		a.review()
		a.expect("g", true, "1")
		b.Script("DEL g -> :1")
		a.Script("BF.EXISTS g x -> :0")
		a.review()
		a.expect("g", false, "0")
	})
}

func TestAChangeThatNeverLandsIsFencedOffBeforeTheFilterIsListed(t *testing.T) {
	inCluster(t, func(t *testing.T, a, _ *node) {
		record := a.record("f")
		testkit.Must(t, a.owner.Invalidate(record.Value, record.Revision, "f", "g"))
		time.Sleep(longestCommit.Duration() - reviewPeriod)
		a.expect("f", false, "1")
		a.Script("BF.EXISTS f x -> :1\nBF.ADD f y -> :1")
		time.Sleep(time.Second)
		if a.expect("f", true, "1"); a.fences.Load() != 1 {
			t.Errorf("there were %d fences", a.fences.Load())
		}
	})
}

func TestAnInvalidationDoesNotOutlastAFence(t *testing.T) {
	inCluster(t, func(t *testing.T, a, b *node) {
		record := a.record("f")
		contact, err := engine.Get(t.Context(), a.engine, peer.Key(a.owner.Folder))
		testkit.Must(t, errors.Join(err, a.Fence(t.Context())))
		b.owner.told.Store(invalidation{string(record.Value), record.Revision, "f", "f"}, contact.Revision)
		b.Script("DEL f -> :1")
		a.Script("BF.EXISTS f x -> :0")
	})
}

func TestAFilterThatMayYetBeCreatedIsKeptUntilTheFence(t *testing.T) {
	inCluster(t, func(t *testing.T, a, _ *node) {
		record := a.record("f")
		testkit.Must(t, a.engine.Update(t.Context(), func(tx *engine.Tx) error {
			tx.Delete(keyspace.KeyOf("f"))
			return nil
		}))
		a.owner.Ended([]catalog.Move{{ID: catalog.IDOf(record), New: catalog.Key{Name: "f", Record: record}}}, engine.Unknown)
		a.review()
		a.expect("f", false, "1")
		time.Sleep(longestCommit.Duration() + time.Second)
		a.expect("f", false, "0")
	})
}

func TestAnOwnerWithoutALeaseTrustsNothingThatItKnew(t *testing.T) {
	inCluster(t, func(_ *testing.T, a, b *node) {
		a.Script("BF.ADD kept x -> :1")
		a.loseLease()
		a.Script("DEL f -> -TRYAGAIN this server's lease…")
		b.Script("RENAME f g -> -TRYAGAIN the filter's…\nDEL f -> :1")
		a.Script("BF.EXISTS f x -> :0")
		a.enrol()
		a.expect("f", false, "1")
		a.expect("kept", true, "1")
	})
}

func TestAFilterWhoseExpiredKeyAnotherServerRemovesIsFreed(t *testing.T) {
	inCluster(t, func(_ *testing.T, a, b *node) {
		a.Script("PEXPIRE f 1000 -> :1")
		time.Sleep(800 * time.Millisecond)
		a.expect("f", false, "1") // Its deadline is near.
		testkit.Must(a.t, a.owner.Keys.Close())
		time.Sleep(201 * time.Millisecond)
		b.Script("EXISTS f -> :0")
		time.Sleep((periodsToTidy + 1) * reviewPeriod)
		a.expect("f", false, "0")
	})
}

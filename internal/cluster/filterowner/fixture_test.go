package filterowner

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"sync"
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

const forwarded = "-ERR forwarded"

var errCut = errors.New("the network is cut")

// A world is servers that share one engine, as a cluster's servers share etcd.
type world struct {
	t       *testing.T
	options keyspace.Options
	copies  int
	nodes   sync.Map // by their passwords
	isOld   atomic.Bool
	format  atomic.Int64
}

// A node is a server whose lease and network are the test's to end.
// It forwards no command, unless the test sets forward.
type node struct {
	*testkit.Conn
	*world
	owner  *Owner
	server *transacttest.Server
	disk   *testkit.Disk
	engine engine.Engine

	forward func(to uuid.UUID, steps []command.Step) error

	epoch, fences       atomic.Uint64
	isDown, cannotFence atomic.Bool
	// isDeaf loses the other servers' requests, and isBlind keeps it from etcd.
	isDeaf, isBlind atomic.Bool
}

func inWorld(t *testing.T, copies int, test func(t *testing.T, w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, options: transacttest.New(t).Runner.Keys.Options, copies: copies}
		w.options.ClockSkew = clock.MaxLag
		test(t, w)
	})
}

// inCluster gives a the filter f, of which b has no copy.
func inCluster(t *testing.T, test func(t *testing.T, a, b *node)) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		a, b := w.start(), w.start()
		a.Script("BF.ADD f x -> :1")
		a.expect("f", true, "1")
		test(t, a, b)
	})
}

func (w *world) start() *node { return w.startOn(uuid.New(), testkit.NewDisk()) }

func (w *world) startOn(folder uuid.UUID, disk *testkit.Disk) *node {
	t, n, options := w.t, &node{world: w, disk: disk, engine: w.options.Engine}, w.options
	options.Engine = blindable{options.Engine, &n.isBlind}
	keys, contact := keyspace.New(options), peer.Contact{Address: folder.String(), Password: rand.Text()}
	n.owner = New(Options{
		Keys: keys, Engine: options.Engine, Folder: folder, Contact: contact, Copies: w.copies,
		Member: n, Peers: n, Logger: testkit.Quiet,
	})
	w.nodes.Store(contact.Password, n)
	n.server = transacttest.On(t, transact.New(transact.Options{Keys: keys, Router: n.owner}))
	log := wal.Options{FS: disk, Dir: "/filters", MaxMemory: 64 << 20, Logger: testkit.Quiet}
	filters, err := bloomcmd.Open(n.server.Runner, catalog.Options{WAL: log, Owner: n.owner})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, errors.Join(n.owner.Close(), filters.Close())) })
	n.server.Serve(filters.Family(), filters.BitmapFamily(), kv.New(n.server.Runner).Family())
	n.owner.Start()
	n.Conn = n.server.Dial()
	n.enrol()
	return n
}

type blindable struct {
	engine.Engine
	isBlind *atomic.Bool
}

func (e blindable) View(ctx context.Context, fn engine.Func) error {
	if e.isBlind.Load() {
		return engine.ErrUnavailable
	}
	return e.Engine.View(ctx, fn)
}

func (e blindable) Update(ctx context.Context, fn engine.Func) error {
	if e.isBlind.Load() {
		return engine.ErrUnavailable
	}
	return e.Engine.Update(ctx, fn)
}

func (blindable) Try(engine.Mode, engine.Func) (engine.Commit, error) {
	return engine.Commit{}, engine.ErrWouldBlock
}

func (w *world) Format() int { return max(1, int(w.format.Load())) }

func (w *world) RaiseFormat(_ context.Context, version int) error {
	if w.isOld.Load() {
		return errors.New("a server runs an older nextid")
	}
	w.format.Store(int64(version))
	return nil
}

func (n *node) Epoch() (uint64, time.Time) {
	if n.isDown.Load() {
		return n.epoch.Load(), time.Time{}
	}
	return n.epoch.Load(), time.Now().Add(5 * time.Second)
}

func (n *node) Fence(ctx context.Context) error {
	n.fences.Add(1)
	return n.owner.Engine.Update(ctx, func(tx *engine.Tx) error {
		if !isRunning(tx, n.owner.self) || n.cannotFence.Load() {
			return errCut
		}
		tx.Put(peer.Key(n.owner.Folder), engine.Encode(n.owner.Contact))
		return nil
	})
}

func (*node) Relay(*command.Call, uuid.UUID) bool { return false }

func (n *node) Forward(_ *command.Call, to uuid.UUID, steps []command.Step, _ bool) error {
	if n.forward != nil {
		return n.forward(to, steps)
	}
	return errors.New("forwarded")
}

func (n *node) Tell(ctx context.Context, folder uuid.UUID, requests [][]string) (int64, error) {
	entry, err := engine.Get(ctx, n.engine, peer.Key(folder))
	contact, _ := engine.Decode[peer.Contact](entry)
	to := n.Connect(ctx, contact).(wire).to
	for _, words := range requests {
		revision, _ := strconv.ParseInt(words[2], 10, 64)
		group, epoch := uuid.Nil, uint64(0)
		if len(words) > 5 {
			group = uuid.MustParse(words[6])
			epoch, _ = strconv.ParseUint(words[8], 10, 64)
		}
		err = errors.Join(err, to.owner.Invalidate(ctx, group, epoch, []byte(words[1]), revision, words[3], words[4]))
	}
	return entry.Revision, err
}

func (n *node) Connect(_ context.Context, to peer.Contact) peer.Asker {
	found, _ := n.nodes.Load(to.Password)
	other, _ := found.(*node)
	return wire{other}
}

type wire struct{ to *node }

func (w wire) Ask(ctx context.Context, words ...[]byte) (string, error) {
	if w.to == nil || w.to.isDeaf.Load() {
		<-ctx.Done()
		return "", errCut
	}
	switch o := w.to.owner; string(words[0]) {
	case "PEER.COPY":
		receipt, err := o.Receive(ctx, uuid.MustParse(string(words[1])), words[2], words[3])
		return string(receipt), err
	case "PEER.HANDOVER":
		return "OK", o.HandOver(ctx, uuid.MustParse(string(words[1])), uuid.MustParse(string(words[2])))
	case "PEER.BACKUP": // A connection lasts longer than one request.
		records, err := o.Export(w.to.t.Context(), string(words[1]), uuid.MustParse(string(words[2])))
		return string(records), err
	default:
		return "OK", o.Refresh(ctx)
	}
}

func (n *node) enrol() {
	testkit.Must(n.t, engine.Save(n.t.Context(), n.engine, peer.Key(n.owner.Folder), n.owner.Contact))
	n.epoch.Add(1)
	n.isDown.Store(false)
	n.review()
}

func (n *node) loseLease() {
	n.isDown.Store(true)
	n.review()
	n.revoke()
}

// revoke ends the lease in etcd, and the node does not learn of it.
func (n *node) revoke() {
	testkit.Must(n.t, n.engine.Update(n.t.Context(), func(tx *engine.Tx) error {
		tx.Delete(peer.Key(n.owner.Folder))
		return nil
	}))
}

// kill leaves the lease as it is.
func (n *node) kill() {
	n.isDeaf.Store(true)
	testkit.Must(n.t, n.owner.Close())
}

// afterPowerCut kills the node, and starts another on what its disk had synced.
func (n *node) afterPowerCut() *node {
	disk := n.disk.AfterPowerCut(0, 1)
	n.kill()
	return n.startOn(n.owner.Folder, disk)
}

func (*node) review() { time.Sleep(2 * reviewPeriod) }

func (n *node) record(name string) keyspace.Record {
	entry, err := engine.Get(n.t.Context(), n.engine, keyspace.KeyOf(name))
	testkit.Must(n.t, err)
	record, err := keyspace.Decode(entry)
	testkit.Must(n.t, err)
	return record
}

// expect checks whether a name is served without a look at its record, and how many filters the node owns.
func (n *node) expect(name string, isListed bool, filters string) {
	n.t.Helper()
	f, _ := n.owner.catalog.Load().Find(&command.Call{Command: new(command.Command), Now: time.Now()}, []byte(name))
	if got := n.Info("filters"); (f != nil) != isListed || got != filters {
		n.t.Errorf("%s is listed: %v, and there are %s filters", name, f != nil, got)
	}
}

// expectInSync checks the servers that etcd lists for f, the owner first.
func (w *world) expectInSync(want ...*node) {
	w.t.Helper()
	v, err := readView(w.t.Context(), w.options.Engine)
	testkit.Must(w.t, err)
	g := v.group(groupOf(want[0].record("f")))
	isSame := len(g.InSync) == len(want) && g.owner().is(want[0].owner.self)
	for _, n := range want {
		isSame = isSame && g.has(n.owner.Folder)
	}
	if !isSame {
		w.t.Fatalf("etcd has %+v", g)
	}
}

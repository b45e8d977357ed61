// Package nodeid gives a server in a cluster a node ID, and a generator that never repeats that node's IDs.
//
// Uniqueness rests on neither leases nor clocks, but on these invariants.
//
//   - Each node ID has a ceiling in etcd, which is above every ID that any server has issued under it.
//     A generator issues an ID only once etcd has acknowledged a ceiling above it.
//   - A server claims a node ID by creating its owner key under a lease, and reads the ceiling in the
//     same transaction. Its generator starts above that ceiling, and above the cluster's floor.
//   - A ceiling is written only if the owner key is the one that was created, and the ceiling and
//     the cluster config are as last seen. So a server that has lost its lease can go on only up to
//     a ceiling that its successor starts above.
//   - A server's IDs go on above those of its earlier generators, whatever their node IDs were.
package nodeid

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

// None stands for no node ID.
const None = -1

// ErrNotOwner means that the server holds no node ID now.
var ErrNotOwner = errors.New("this server's lease on its node ID has ended")

// An Issuer serves IDs from one generator after another.
type Issuer interface {
	// Use replaces the generator, whose node ID is given.
	Use(g *generator.Generator, node int64)
	// Explain says why the generator is about to be closed.
	Explain(reason error)
}

// Standing is the server's place in the cluster at one moment.
type Standing struct {
	Lease          clientv3.LeaseID
	ConfigRevision int64
	// LastNode is that of the data folder's last ceiling, or None, and LastClock is what the wall clock said then.
	LastNode  int64
	LastClock time.Time
}

// Options set up a Holder.
type Options struct {
	Client *etcd.Client
	// Generator lacks its Store. Its Node counts only if IsFixed.
	Generator generator.Config
	IsFixed   bool
	// SetAside are node IDs that it must not take, though etcd may not say so yet.
	SetAside []int64
	Issuer   Issuer
	// Address tells an operator who holds a node ID.
	Address string
	// HighWater is above all the IDs that the data folder's earlier processes issued.
	HighWater time.Time

	// Standing gives the latest, on any goroutine.
	Standing func() Standing
	// Recheck asks for the Standing to be brought up to date soon.
	Recheck func()
	// BeforeStart comes before each new generator, and may refuse it.
	BeforeStart func(context.Context) error
	// Written rises whenever the server commits anything but its ceiling and heartbeat.
	Written func() int64
	// OnCeiling hears of each ceiling that etcd has acknowledged, on any goroutine.
	OnCeiling func(node, revision int64, mark generator.Mark)
}

// A Holder keeps a server supplied with a node ID. Only one goroutine may use it at a time.
type Holder struct {
	options   Options
	process   uuid.UUID
	claim     *claim
	issuing   *issuing
	highWater time.Time
}

// issuing is a generator, and what it was started under.
type issuing struct {
	generator *generator.Generator
	ceilings  *ceilingStore
	node      int64
	floor     cluster.Floor
}

// New returns a Holder that has no node ID until Keep is called.
func New(options Options) *Holder {
	return &Holder{options: options, process: uuid.New(), highWater: options.HighWater}
}

// Keep makes sure that the server has a node ID, and a generator that is above all its earlier use.
func (h *Holder) Keep(ctx context.Context, floor cluster.Floor) error {
	if h.claim == nil || h.issuing != nil && h.issuing.ceilings.claim.Load() == nil {
		if err := h.reclaim(ctx); err != nil {
			return err
		}
	}
	switch {
	case h.issuing == nil:
		return h.start(ctx, floor)
	case floor.MinID > h.issuing.floor.MinID:
		_ = h.Stop(errors.New("this server is moving its IDs above the cluster's new floor"))
		h.claim = nil // The ceiling must be read again.
		return h.Keep(ctx, floor)
	}
	return nil
}

func (h *Holder) reclaim(ctx context.Context) (err error) {
	h.claim, err = h.claimNode(ctx)
	if err != nil {
		h.claim = nil
		return err
	}
	// If nobody has used the node ID meanwhile, IDs need not jump to the ceiling.
	if i := h.issuing; i != nil && i.node == h.claim.node && h.claim.ceiling.Value.By == h.process {
		i.ceilings.claim.Store(h.claim)
	} else {
		_ = h.Stop(errors.New("this server is changing its node ID"))
	}
	return nil
}

func (h *Holder) start(ctx context.Context, floor cluster.Floor) error {
	if err := h.options.BeforeStart(ctx); err != nil {
		return err
	}
	ceilings := &ceilingStore{
		holder: h,
		start:  cluster.Later(h.claim.ceiling.Value.Time, h.highWater),
		clock:  h.options.Standing().LastClock,
	}
	ceilings.claim.Store(h.claim)
	config := h.options.Generator
	config.Node, config.MinID, config.Store = h.claim.node, max(config.MinID, floor.MinID), ceilings
	g, err := generator.New(ctx, config)
	if err != nil {
		h.claim = nil
		return err
	}
	h.issuing = &issuing{g, ceilings, config.Node, floor}
	h.options.Issuer.Use(g, config.Node)
	return nil
}

// Disown stops relying on the claim. IDs go on, up to their ceiling.
func (h *Holder) Disown() {
	h.claim = nil
	if h.issuing != nil {
		h.issuing.ceilings.claim.Store(nil)
	}
}

// Stop closes the generator. It fails only if the unused part of the ceiling is not handed back.
func (h *Holder) Stop(reason error) error {
	h.options.Issuer.Explain(reason)
	if h.issuing == nil {
		return nil
	}
	err := h.issuing.generator.Close()
	h.highWater, h.issuing = h.issuing.ceilings.last, nil
	return err
}

// IsIssuing reports whether there is a generator.
func (h *Holder) IsIssuing() bool { return h.issuing != nil }

// HighWater is above all that the data folder's closed generators issued.
func (h *Holder) HighWater() time.Time { return h.highWater }

// Package member makes a server one of several that share an etcd: it holds a
// lease, keeps the cluster's time, and notices an etcd that has lost data.
//
// Its invariants are these.
//
//   - One goroutine at a time runs rounds. Each round inspects etcd first, and only then renews
//     or regains the lease, the node ID and the heartbeat, in that order.
//   - While the last round has failed its inspection or has no lease, the Engine reads nothing.
//   - Every read of the Engine also checks that the cluster config is the one that was inspected, and that
//     this server's ceiling is no older than acknowledged. So an etcd that goes back between rounds is not believed.
package member

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/nodeid"
	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/etcd"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	retryPause = 100 * time.Millisecond
	// joinPatience is how long a start waits for etcd, beyond the lease that a dead server may still hold.
	joinPatience = 5 * time.Second
)

// Options set up a Member.
type Options struct {
	Etcd  etcd.Options
	Lease time.Duration
	// Collections are those of the Engine.
	Collections []string
	// Folder is the data folder's engine, and FolderID its name.
	Folder   engine.Engine
	FolderID uuid.UUID
	Contact  peer.Contact
	Dialer   peer.Dialer
	Version  string
	// Generator lacks its Store. Its Node counts only if NodeIsFixed.
	Generator     generator.Config
	NodeIsFixed   bool
	NodesSetAside []int64
	Issuer        nodeid.Issuer
	// HasFilters reports whether an old copy of the folder could do harm.
	HasFilters func() bool
	Clock      *clock.Clock
	Logger     *slog.Logger
	// OnWait, if set, makes Join wait with no limit, even while the cluster is blocked, and hears why. A server
	// that runs a member of etcd must stay, since without a majority there can be no repair.
	OnWait func(reason error)
	// OnlyJoins forbids making a new cluster where etcd has none.
	OnlyJoins bool
	// BeforeCreate, if set, puts that off for as long as it fails. It needs OnWait.
	BeforeCreate func(context.Context) error
}

// A Member is this server's place in a cluster.
type Member struct {
	Options
	client    *etcd.Client
	engine    *etcd.Engine
	unguarded *etcd.Engine // for the inspection's own changes
	space     *etcd.Space
	peers     *peer.Pool
	period    time.Duration

	mu               sync.Mutex
	standing         standing
	savingCheckpoint sync.Mutex

	// These belong to whoever runs rounds.
	joined    bool
	enrolled  bool // in this generation
	node      *nodeid.Holder
	published publication

	hasTime                  atomic.Bool
	isOwed                   atomic.Bool    // another server needs to hear the time
	heard                    atomic.Int64   // the revision of the latest heartbeat
	heartbeats               chan heartbeat // for a server that is asking the time
	leaseEnds                atomic.Uint64
	rechecks                 syncx.Signal
	roundsBegun, roundsEnded atomic.Uint64
	stopRounds               context.CancelFunc
	workers                  sync.WaitGroup
}

// standing is what other goroutines need to know of the rounds.
type standing struct {
	checkpoint     Checkpoint
	configRevision int64
	format         int
	lease          clientv3.LeaseID
	epoch          leaseEpoch
	err            error // why etcd is not to be used
}

func (m *Member) current() standing {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.standing
}

func (m *Member) change(apply func(*standing)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	apply(&m.standing)
}

// Join returns once the Issuer has a generator, and the Clock is set. Call Leave when done.
func Join(ctx context.Context, options Options) (*Member, error) {
	checkpoint, _, err := LoadCheckpoint(ctx, options.Folder)
	if err != nil {
		return nil, err
	}
	if checkpoint.Moving {
		return nil, errors.New("the data folder is only partly moved into the cluster; run `nextid cluster move` again")
	}
	m := newMember(options, checkpoint)
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	m.stopRounds = stop
	m.workers.Go(func() { m.listen(background) })
	if err := m.join(ctx); err != nil {
		_ = m.Leave() // What it cannot give back ends with the lease.
		return nil, err
	}
	m.joined = true
	m.workers.Go(func() { m.warnOfKnownFaults(background) })
	_ = m.space.Measure(ctx) // watchSpace reports it, if it goes on failing.
	m.workers.Go(func() { m.watchSpace(background) })
	m.workers.Go(func() { m.keepUp(background) })
	m.workers.Go(func() { m.keepCheckpoint(background) })
	return m, nil
}

func newMember(options Options, checkpoint Checkpoint) *Member {
	m := &Member{
		Options: options, client: etcd.NewClient(options.Etcd), period: min(time.Second, options.Lease/4),
		standing: standing{checkpoint: checkpoint}, heartbeats: make(chan heartbeat, maxServers),
		rechecks: syncx.NewSignal(),
	}
	m.space = etcd.NewSpace(m.client)
	m.engine = etcd.New(m.client, etcd.EngineOptions{
		Guard: m.guard, Recheck: m.recheck, Space: m.space, Clock: m.Clock, Collections: m.Collections,
	})
	m.unguarded = etcd.New(m.client, etcd.EngineOptions{Clock: m.Clock})
	m.peers = peer.NewPool(m.engine, m.Dialer)
	m.node = nodeid.New(nodeid.Options{
		Client: m.client, Generator: m.Generator, IsFixed: m.NodeIsFixed, Issuer: m.Issuer, Address: m.Contact.Address,
		HighWater: checkpoint.Ceiling, Standing: m.nodeStanding, BeforeStart: m.bindFolder, OnCeiling: m.noteCeiling,
		Written: m.space.Written, SetAside: m.NodesSetAside, Recheck: m.rechecks.Send,
	})
	return m
}

func (m *Member) nodeStanding() nodeid.Standing {
	s := m.current()
	return nodeid.Standing{
		Lease: s.lease, ConfigRevision: s.configRevision, LastNode: s.checkpoint.Node, LastClock: s.checkpoint.Clock,
	}
}

func (m *Member) join(ctx context.Context) error {
	began, warned, wasBlocked := time.Now(), false, false
	for {
		err := m.round(ctx)
		mayPass := isOutage(err) || errors.Is(err, cluster.ErrNotYet)
		needsOthers := errors.Is(err, nodeid.ErrNotOwner) || errors.Is(err, errNotCreated)
		switch {
		case m.OnWait != nil && (mayPass || isBlocked(err) || needsOthers):
			m.OnWait(err)
		case !mayPass || etcd.IsDenial(err) || time.Since(began) > m.Lease+joinPatience:
			return err
		}
		if isBlocked(err) && !wasBlocked {
			m.Logger.Error("waiting for a repair, "+
				"or if this data folder has come from --etcd, for `nextid cluster move`", "error", err)
			wasBlocked, warned = true, true
		}
		if !syncx.Sleep(ctx, retryPause) {
			return err
		}
		if !warned && time.Since(began) > time.Second {
			m.Logger.Warn("cannot join the cluster yet", "error", err)
			warned = true
		}
	}
}

func isOutage(err error) bool {
	return errors.Is(err, engine.ErrUnavailable) || errors.Is(err, engine.ErrUncertain)
}

func isBlocked(err error) bool { return errors.Is(err, cluster.ErrBlocked) }

func (m *Member) keepUp(ctx context.Context) {
	var lastErr error
	for wait := m.period; m.awaitRound(ctx, wait); {
		m.roundsBegun.Add(1)
		err := m.round(ctx)
		m.roundsEnded.Add(1)
		switch {
		case ctx.Err() != nil:
		case err == nil && lastErr != nil:
			m.Logger.Info("back in the cluster")
		case err != nil && (lastErr == nil || isBlocked(err) != isBlocked(lastErr)):
			m.Logger.Error("out of the cluster, and trying to get back", "error", err)
		}
		lastErr, wait = err, m.period
		if isOutage(err) && !etcd.IsDenial(err) { // Each login costs etcd a password hash.
			wait = retryPause
		}
	}
}

func (m *Member) awaitRound(ctx context.Context, wait time.Duration) bool {
	select {
	case <-time.After(wait):
	case <-m.rechecks:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// recheck starts a round now, and waits a while for its end. That is why clients see no error when
// the format is raised.
func (m *Member) recheck(ctx context.Context) {
	before := m.roundsBegun.Load()
	m.rechecks.Send()
	syncx.Poll(ctx, time.Millisecond, 2*m.period, func() bool { return m.roundsEnded.Load() > before })
}

// round checks etcd, and then renews or regains all that the server holds there.
func (m *Member) round(ctx context.Context) error {
	seen, err := m.inspect(ctx)
	if err == nil {
		err = m.keepLease(ctx, seen.contact, seen.asked)
	}
	// A round that a stop has cut short says nothing of etcd, and must not keep Leave from using it.
	if ctx.Err() != nil && isOutage(err) && !isBlocked(err) {
		return err
	}
	m.change(func(s *standing) { s.err = err })
	if isBlocked(err) {
		m.endEpoch()
		_ = m.node.Stop(err)
	}
	if err != nil {
		return err
	}
	if err := m.node.Keep(ctx, seen.floor); err != nil {
		return err
	}
	if !m.hasTime.Load() {
		return m.learnTime(ctx)
	}
	return m.keepHeartbeat(ctx)
}

// Leave hands back the unused part of the ceiling, and the node ID. It closes the Engine and its forks.
func (m *Member) Leave() error {
	m.stopRounds()
	m.workers.Wait()
	err := errors.Join(m.engine.Close(), m.unguarded.Close())
	m.peers.Close()
	ctx := context.Background()
	if m.current().err != nil { // Waiting for etcd would only slow the stop.
		m.endEpoch()
	}
	if m.node.IsIssuing() {
		err = errors.Join(err, m.node.Stop(generator.ErrClosed))
		ceiling := m.node.HighWater()
		m.change(func(s *standing) { s.checkpoint.Ceiling = ceiling })
		err = errors.Join(err, m.saveCheckpoint(ctx))
	}
	m.dropTerm(ctx)
	return errors.Join(err, m.revoke(ctx, m.current().lease), m.client.Close())
}

// Engine is the cluster's. It refuses to read an etcd that is blocked, or behind this server's checkpoint.
func (m *Member) Engine() *etcd.Engine { return m.engine }

// Peers reaches the other servers.
func (m *Member) Peers() *peer.Pool { return m.peers }

// HighWaterMark is above all the IDs that the cluster has issued.
func (m *Member) HighWaterMark(ctx context.Context) (generator.Mark, error) {
	return nodeid.HighWaterMark(ctx, m.client, m.Generator.Layout)
}

// guard gives the conditions under which the Engine may believe a read.
func (m *Member) guard() ([]clientv3.Cmp, error) {
	s := m.current()
	if s.err != nil && !errors.Is(s.err, engine.ErrUnavailable) {
		// The cause is not wrapped, since a round's unknown commit is not the caller's.
		return nil, fmt.Errorf("%w: %s", engine.ErrUnavailable, s.err.Error())
	}
	return []clientv3.Cmp{
		etcd.AtRevision(cluster.ConfigKey, s.configRevision),
		clientv3.Compare(clientv3.ModRevision(nodeid.CeilingKey(s.checkpoint.Node)), ">", s.checkpoint.Revision-1),
	}, s.err
}

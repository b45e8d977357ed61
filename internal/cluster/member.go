// Package cluster makes a server one of several that share an etcd: it leases a
// node ID, keeps the cluster's time, reaches the other servers, and notices an
// etcd that has lost data.
//
// Uniqueness rests on neither leases nor clocks, but on each node ID's ceiling.
package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"

	"github.com/google/uuid"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/store/etcdstore"
)

const (
	retryPause = 100 * time.Millisecond
	// joinPatience is how long a start waits for etcd, beyond the lease that a dead server may still hold.
	joinPatience = 5 * time.Second
)

// An Issuer serves IDs from one generator after another.
type Issuer interface {
	Use(g *generator.Generator, node int64)
	// Explain says why the generator is about to be closed.
	Explain(reason error)
}

// Options set up a Member.
type Options struct {
	Etcd  etcdstore.Options
	Lease time.Duration
	// Folder is the data folder's store, and FolderID its name.
	Folder   store.Store
	FolderID uuid.UUID
	Contact  Contact
	// Certificate is shown to a server that asks for one.
	Certificate *tls.Certificate
	Version     string
	// Generator lacks its Store. Its Node counts only if NodeIsFixed.
	Generator   generator.Config
	NodeIsFixed bool
	Issuer      Issuer
	// HasFilters reports whether an old copy of the folder could do harm.
	HasFilters func() bool
	Clock      *clock.Clock
	Logger     *slog.Logger
}

// A Member is this server's place in a cluster.
type Member struct {
	Options
	client  *etcdstore.Client
	store   store.Store
	period  time.Duration
	process uuid.UUID
	peers   peers

	mu            sync.Mutex
	standing      standing
	savingWitness sync.Mutex

	// These belong to whoever runs rounds.
	joined   bool
	enrolled bool // in this era
	claim    *claim
	issuing  *issuing
	lastID   time.Time // above all that this folder's earlier generators issued

	hasTime    atomic.Bool
	heard      atomic.Int64 // the revision of the latest beat
	beats      chan beat    // for a server that is asking the time
	leaseEnds  atomic.Uint64
	forwarded  atomic.Uint64
	stopRounds context.CancelFunc
	workers    sync.WaitGroup
}

// standing is what other goroutines need to know of the rounds.
type standing struct {
	witness witness
	charter int64 // its revision
	lease   clientv3.LeaseID
	tenure  keyspace.Tenure
	err     error // why etcd is not to be used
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
	w, _, err := loadWitness(ctx, options.Folder)
	if err != nil {
		return nil, err
	}
	if w.Moving {
		return nil, errors.New("the data folder is only partly moved into the cluster; run `nextid cluster move` again")
	}
	m := &Member{
		Options: options, client: etcdstore.NewClient(options.Etcd), period: min(time.Second, options.Lease/4),
		process: uuid.New(), standing: standing{witness: w}, lastID: w.Ceiling, beats: make(chan beat, maxServers),
	}
	m.store = etcdstore.New(m.client, m.guard)
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	m.stopRounds = stop
	m.workers.Go(func() { m.listen(background) })
	if err := m.join(ctx); err != nil {
		_ = m.Leave() // What it cannot give back ends with the lease.
		return nil, err
	}
	m.joined = true
	m.workers.Go(func() { m.keepUp(background) })
	m.workers.Go(func() { m.keepWitness(background) })
	return m, nil
}

func (m *Member) join(ctx context.Context) error {
	for began, warned := time.Now(), false; ; {
		err := m.round(ctx)
		mayPass := errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrUncertain) || errors.Is(err, errNotYet)
		if !mayPass || etcdstore.IsDenial(err) || time.Since(began) > m.Lease+joinPatience || !syncx.Sleep(ctx, retryPause) {
			return err
		}
		if !warned && time.Since(began) > time.Second {
			m.Logger.Warn("cannot join the cluster yet", "error", err)
			warned = true
		}
	}
}

// errNotYet marks what a start waits for.
var errNotYet = errors.New("gave up waiting")

func (m *Member) keepUp(ctx context.Context) {
	var lastErr error
	for wait := m.period; syncx.Sleep(ctx, wait); {
		err := m.round(ctx)
		switch {
		case ctx.Err() != nil:
		case err == nil && lastErr != nil:
			m.Logger.Info("back in the cluster")
		case err != nil && (lastErr == nil || errors.Is(err, errBlocked) != errors.Is(lastErr, errBlocked)):
			m.Logger.Error("out of the cluster, and trying to get back", "error", err)
		}
		if lastErr, wait = err, m.period; errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrUncertain) {
			wait = retryPause
		}
	}
}

// round checks etcd, and then renews or regains all that the server holds there.
func (m *Member) round(ctx context.Context) error {
	seen, err := m.inspect(ctx)
	if err == nil {
		err = m.keepLease(ctx, seen.home)
	}
	m.change(func(s *standing) { s.err = err })
	if errors.Is(err, errBlocked) {
		m.endTenure()
		_ = m.stopIssuing(err)
	}
	if err != nil {
		return err
	}
	if err := m.keepIssuing(ctx, seen.floor); err != nil {
		return err
	}
	if !m.hasTime.Load() {
		return m.learnTime(ctx)
	}
	_, err = m.beat(ctx)
	return err
}

// Leave hands back the unused part of the ceiling, and the node ID.
func (m *Member) Leave() error {
	m.stopRounds()
	m.workers.Wait()
	m.peers.close()
	ctx := context.Background()
	if m.current().err != nil { // Waiting for etcd would only slow the stop.
		m.endTenure()
	}
	var err error
	if m.issuing != nil {
		err = m.stopIssuing(generator.ErrClosed)
		w := m.current().witness
		w.Ceiling = m.lastID
		err = errors.Join(err, m.saveWitness(ctx, w))
	}
	return errors.Join(err, m.revoke(ctx, m.current().lease), m.client.Close())
}

// Store is the cluster's. It refuses to read an etcd that is blocked, or behind this server's marks.
func (m *Member) Store() store.Store { return m.store }

func (m *Member) guard() ([]clientv3.Cmp, error) {
	s := m.current()
	if s.err != nil && !errors.Is(s.err, store.ErrUnavailable) {
		return nil, fmt.Errorf("%w: %s", store.ErrUnavailable, s.err.Error()) // A round's own doubt is not the caller's.
	}
	return []clientv3.Cmp{
		etcdstore.AtRevision(charterKey, s.charter),
		clientv3.Compare(clientv3.ModRevision(ceilingKey(s.witness.Node)), ">", s.witness.Revision-1),
	}, s.err
}

func (m *Member) read(ctx context.Context, reads ...clientv3.Op) (*reply, error) {
	response, err := m.client.Read(ctx, nil, reads...)
	return &reply{TxnResponse: response}, err
}

// Package peer reaches the other servers of a cluster, each by the data folder that it runs on.
//
// Its invariants are these.
//
//   - A folder is up for as long as its contact record, which has its server's lease, is in etcd.
//   - A request reaches only the process that published the contact, since no other knows its password.
//   - A request is sent at most once. One that may have written, and got no answer, is reported as uncertain.
package peer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/nextid-project/nextid/internal/engine"
)

var errRetired = errors.New("its lease has ended")

// A Pool has connections to the servers that this one has needed.
type Pool struct {
	engine    engine.Engine
	dialer    Dialer
	forwarded atomic.Uint64

	mu    sync.Mutex
	known map[uuid.UUID]*peer
}

// A peer is the connections to one process.
type peer struct {
	Contact
	revision     int64 // of the record in which the Contact was first read
	resp2, resp3 *redis.Client
	failed       atomic.Bool     // and has not answered since, so its Contact may be out of date
	trunks       map[bool]*trunk // by whether they speak RESP3; guarded by Pool.mu
	ctx          context.Context // of the trunks
	end          context.CancelCauseFunc
}

// NewPool finds contacts in an engine.
func NewPool(e engine.Engine, dialer Dialer) *Pool {
	return &Pool{engine: e, dialer: dialer, known: map[uuid.UUID]*peer{}}
}

// lookUp reads a folder's contact record afresh. It returns nil and 0 if the folder is down.
func (p *Pool) lookUp(ctx context.Context, folder uuid.UUID) (to *peer, revision int64, err error) {
	before := p.find(folder)
	entry, err := engine.Get(ctx, p.engine, Key(folder))
	if err != nil || !entry.Exists() {
		return nil, 0, err
	}
	contact, err := engine.Decode[Contact](entry)
	if err != nil {
		return nil, 0, err
	}
	return p.meet(folder, contact, entry.Revision, before), entry.Revision, nil
}

func (p *Pool) find(folder uuid.UUID) *peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.known[folder]
}

// meet keeps the connections that a folder has, unless it is now another process.
//
// A slow read must not replace what a later one has found. But the peer that was known before the read
// always gives way, whatever its revision, since a restore of etcd takes revisions back.
func (p *Pool) meet(folder uuid.UUID, contact Contact, revision int64, before *peer) *peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := p.known[folder]
	isOvertaken := old != nil && old != before && old.revision > revision
	if isOvertaken || old != nil && old.Password == contact.Password {
		return old
	}
	old.close()
	met := &peer{
		Contact: contact, revision: revision, trunks: map[bool]*trunk{},
		resp2: contact.connect(2, p.dialer), resp3: contact.connect(3, p.dialer),
	}
	met.ctx, met.end = context.WithCancelCause(context.Background())
	p.known[folder] = met
	return met
}

// Forget drops the connections to a folder whose lease has ended. Their requests fail, and can then go to a new owner.
func (p *Pool) Forget(folder uuid.UUID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.known[folder].close()
	delete(p.known, folder)
}

// Forwarded counts the commands that Forward and Relay have sent.
func (p *Pool) Forwarded() uint64 { return p.forwarded.Load() }

// Close ends the connections.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, known := range p.known {
		known.close()
	}
}

// close does nothing on nil.
func (p *peer) close() {
	if p != nil {
		p.end(errRetired)
		_, _ = p.resp2.Close(), p.resp3.Close()
	}
}

package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/generator"
)

var errNotOwner = errors.New("this server's lease on its node ID has ended")

// issuing is a generator, and what it was started under.
type issuing struct {
	generator *generator.Generator
	ceilings  *ceilingStore
	node      int64
	floor     floor
}

// keepIssuing makes sure that the server has a node ID, and a generator that is above all its earlier use.
func (m *Member) keepIssuing(ctx context.Context, f floor) (err error) {
	if m.claim == nil || m.issuing != nil && m.issuing.ceilings.claim.Load() == nil {
		if m.claim, err = m.claimNode(ctx); err != nil {
			m.claim = nil
			return err
		}
		// If nobody has used the node ID meanwhile, IDs need not jump to the ceiling.
		if i := m.issuing; i != nil && i.node == m.claim.node && m.claim.ceiling.value.By == m.process {
			i.ceilings.claim.Store(m.claim)
		} else {
			_ = m.stopIssuing(errors.New("this server is changing its node ID"))
		}
	}
	if m.issuing != nil && f.MinID > m.issuing.floor.MinID {
		_ = m.stopIssuing(errors.New("this server is moving its IDs above the cluster's new floor"))
		m.claim = nil // The ceiling must be read again.
		return m.keepIssuing(ctx, f)
	}
	if m.issuing == nil {
		return m.startIssuing(ctx, f)
	}
	return nil
}

func (m *Member) startIssuing(ctx context.Context, f floor) error {
	w := m.current().witness
	if err := m.saveWitness(ctx, w); err != nil && !m.joined {
		return fmt.Errorf("marking the data folder as the cluster's: %w", err)
	}
	ceilings := &ceilingStore{m: m, start: latest(m.claim.ceiling.value.Time, m.lastID), clock: w.Clock}
	ceilings.claim.Store(m.claim)
	config := m.Generator
	config.Node, config.MinID, config.Store = m.claim.node, max(config.MinID, f.MinID), ceilings
	g, err := generator.New(ctx, config)
	if err != nil {
		m.claim = nil
		return err
	}
	m.issuing = &issuing{g, ceilings, config.Node, f}
	m.Issuer.Use(g, config.Node)
	return nil
}

// stopIssuing fails only if the unused part of the ceiling is not handed back.
func (m *Member) stopIssuing(reason error) error {
	if m.Issuer.Explain(reason); m.issuing == nil {
		return nil
	}
	err := m.issuing.generator.Close()
	m.lastID, m.issuing = m.issuing.ceilings.last, nil
	return err
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// A ceilingStore keeps a generator's ceiling under its node ID, for as long as this server owns that.
type ceilingStore struct {
	m            *Member
	claim        atomic.Pointer[claim] // nil while the node ID is not held
	start, clock time.Time
	last         time.Time // the last ceiling that it was given, saved or not
}

func (s *ceilingStore) disown() { s.claim.Store(nil) }

func (s *ceilingStore) Load(context.Context) (generator.Mark, error) {
	if s.start.IsZero() {
		return generator.Mark{}, nil
	}
	layout := s.m.Generator.Layout
	return generator.Mark{Layout: layout.String(), Epoch: layout.Epoch(), Ceiling: s.start, Clock: s.clock}, nil
}

func (s *ceilingStore) Save(ctx context.Context, mark generator.Mark) error {
	s.last = mark.Ceiling
	for held := s.claim.Load(); held != nil; held = s.claim.Load() {
		key := ceilingKey(held.node)
		response, err := s.m.client.Write(ctx, held.holds(),
			[]clientv3.Op{put(key, ceiling{mark.Ceiling, s.m.process, s.m.Generator.Window}, clientv3.NoLease)},
			clientv3.OpGet(ownerKey(held.node)), clientv3.OpGet(key))
		if err != nil {
			return err
		}
		next := *held
		if response.Succeeded {
			next.ceiling.revision = response.Header.Revision
			s.claim.CompareAndSwap(held, &next)
			s.m.change(func(standing *standing) { standing.witness.note(next, mark) })
			return nil
		}
		// While the owner is the same, only a save of ours whose reply was lost can have moved the ceiling on.
		r := &reply{TxnResponse: response}
		if next.ceiling = one[ceiling](r, 1); one[owner](r, 0).created != held.created || next.ceiling.revision <= held.ceiling.revision {
			s.claim.CompareAndSwap(held, nil)
			break
		}
		s.claim.CompareAndSwap(held, &next)
	}
	return errNotOwner
}

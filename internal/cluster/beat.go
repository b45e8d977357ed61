package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/store"
)

// Deadlines are in the cluster's own time. Each server follows its monotonic
// clock, and catches up with any later time that it hears in a beat. A server
// that starts asks the others, so wall clocks count only when none answers.

// silence is how long a server that starts waits for others that may be dead.
const silence = 2 * time.Second

// beat publishes this server's state, and returns the revision at which it did.
func (m *Member) beat(ctx context.Context, reads ...clientv3.Op) (*reply, error) {
	s := m.current()
	if s.lease == clientv3.NoLease {
		return nil, errNotOwner
	}
	b := beat{
		Home: m.FolderID, Node: s.witness.Node, Address: m.Contact.Address, Version: m.Version,
		Ceiling: s.witness.Ceiling, Heard: m.heard.Load(),
	}
	if m.hasTime.Load() {
		b.Clock, b.Drift = new(m.Clock.Read()), m.Clock.Drift()
		reads = append(reads, put(clock.Key, b.Clock, clientv3.NoLease))
	}
	if m.HasFilters() {
		reads = append(reads, put(folderKey(m.FolderID), s.witness.Saves, clientv3.NoLease))
	}
	response, err := m.client.Write(ctx, nil, append(reads, put(beatKey(m.FolderID), b, s.lease)))
	if err == nil && b.Clock != nil {
		m.Clock.Stored(*b.Clock)
		m.change(func(s *standing) { s.witness.Time = b.Clock })
	}
	return &reply{TxnResponse: response}, err
}

// listen hears the other servers' beats.
func (m *Member) listen(ctx context.Context) {
	m.client.Watch(ctx, store.Prefix(beatsPrefix), func(event *clientv3.Event) {
		home, err := uuid.Parse(strings.TrimPrefix(string(event.GetKv().GetKey()), beatsPrefix))
		if err != nil || home == m.FolderID {
			return
		}
		if event.Type == clientv3.EventTypeDelete {
			m.peers.forget(home)
		} else if b, err := decode[beat](event.Kv); err == nil {
			m.hear(ctx, b)
		}
	})
}

func (m *Member) hear(ctx context.Context, b stored[beat]) {
	m.heard.Store(b.revision)
	switch hasTime := m.hasTime.Load(); {
	case b.value.Clock != nil && hasTime:
		m.Clock.CatchUp(b.value.Clock.Time)
	case b.value.Clock != nil:
		select {
		case m.beats <- b.value:
		default:
		}
	case hasTime:
		_, _ = m.beat(ctx) // The other server asks until it has an answer.
	}
}

// learnTime sets the clock of a server that is starting.
func (m *Member) learnTime(ctx context.Context) error {
	heardAny := false
	for began := time.Now(); !m.hasTime.Load(); {
		answerBy := time.Now().Add(clock.MaxLag.Duration())
		r, err := m.beat(ctx, getAll(beatsPrefix), clientv3.OpGet(clock.Key))
		if err != nil {
			return err
		}
		othersRun, last := false, one[clock.Reading](r, 1).value
		for _, b := range all[beat](r, 0, beatsPrefix) {
			othersRun = othersRun || b.value.Clock != nil
		}
		if own := m.current().witness.Time; own != nil { // The last to beat may have had another wall clock.
			last.Offset = min(last.Offset, m.Clock.Rebased(*own).Offset)
		}
		// Others that hold leases were running lately, so a wall clock that says otherwise is wrong.
		seemDead := !heardAny && time.Since(began) > silence && m.Clock.Since(last) < clock.Of(m.Lease+2*silence)
		switch {
		case r.err != nil:
			return r.err
		case !othersRun || seemDead:
			m.Clock.Resume(last)
			m.hasTime.Store(true)
		case time.Since(began) > m.Lease+silence:
			return fmt.Errorf("%w for another server to tell the time within %v", errNotYet, clock.MaxLag.Duration())
		default:
			heardAny = m.awaitTime(r.Header.Revision, answerBy) || heardAny
		}
	}
	_, err := m.beat(ctx)
	return err
}

// awaitTime takes the time from a beat that answers the one at a revision. Coming soon enough, it cannot be far behind.
func (m *Member) awaitTime(asked int64, answerBy time.Time) (heardAny bool) {
	for {
		select {
		case b := <-m.beats:
			if heardAny = true; b.Heard >= asked && time.Now().Before(answerBy) {
				m.Clock.CatchUp(b.Clock.Time)
				m.Clock.Stored(*b.Clock)
				m.hasTime.Store(true)
				return true
			}
		case <-time.After(time.Until(answerBy)):
			return heardAny
		}
	}
}

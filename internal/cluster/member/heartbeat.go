package member

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/nodeid"
	"github.com/nextid-project/nextid/internal/engine"
)

// Deadlines are in the cluster's own time, which the heartbeats carry. Its invariants are these.
//
//   - Each server follows its monotonic clock, and catches up with any later time that it hears. None goes back.
//   - A server that starts asks the others. It takes the time only from a heartbeat that was made after
//     its question, and that came within clock.MaxLag, so it is never further behind than that.
//   - Wall clocks count only when no other server answers, and then only to measure the downtime.

const heartbeatsPrefix = "cluster/beats/"

func heartbeatKey(folder uuid.UUID) string { return heartbeatsPrefix + folder.String() }

// A heartbeat is a server's latest word on itself. Its record has a lease.
type heartbeat struct {
	Folder  uuid.UUID `json:"home"`
	Node    int64     `json:"node_id"`
	Address string    `json:"address"`
	Version string    `json:"version"`
	Ceiling time.Time `json:"ceiling"`
	// Format is the latest version of the records that the server reads. The first release leaves it out.
	Format int `json:"format,omitempty"`
	// Clock is nil while the server asks for the time. It was read after the server had heard the revision Heard.
	Clock *clock.Reading `json:"clock,omitempty"`
	Drift int64          `json:"drift_ms"`
	Heard int64          `json:"heard"`
}

// silence is how long a server that starts waits for others that may be dead.
const silence = 2 * time.Second

// longestIdle is the most time between the heartbeats of a server that has no news, if its lease is no shorter.
const longestIdle = 10 * time.Second

// A publication is when a round last sent a heartbeat, and how things stood.
type publication struct {
	at   time.Time
	news news
}

// news is what calls for a heartbeat when it changes.
type news struct {
	lease         clientv3.LeaseID
	node, written int64
}

// keepHeartbeat sends a heartbeat if one is due. An idle server sends few, since etcd keeps each until it is compacted,
// and the lease does not need them.
func (m *Member) keepHeartbeat(ctx context.Context) (err error) {
	s := m.current()
	latest := publication{time.Now(), news{s.lease, s.checkpoint.Node, m.space.Written()}}
	hasIdled := latest.at.Sub(m.published.at) >= min(longestIdle, m.Lease)-m.period
	isDue := m.isOwed.Swap(false) || m.Clock.HasStepped() || hasIdled
	switch {
	case isDue || latest.news != m.published.news:
		_, err = m.sendHeartbeat(ctx)
		if err != nil {
			latest = publication{}
		}
		m.published = latest
	case m.HasFilters(): // Adds do not pass through etcd, so a copy of the folder may be getting old.
		_, err = m.client.Write(ctx, nil, []clientv3.Op{m.putSaves(s.checkpoint)})
	}
	return err
}

// putSaves tells etcd how often the folder's checkpoint has been saved.
func (m *Member) putSaves(local Checkpoint) clientv3.Op {
	return cluster.Put(savesKey(m.FolderID), local.Saves, clientv3.NoLease)
}

// sendHeartbeat publishes this server's state, and runs some more operations in the same transaction.
func (m *Member) sendHeartbeat(ctx context.Context, ops ...clientv3.Op) (*cluster.Reply, error) {
	s := m.current()
	if s.lease == clientv3.NoLease {
		return nil, nodeid.ErrNotOwner
	}
	b := heartbeat{
		Folder: m.FolderID, Node: s.checkpoint.Node, Address: m.Contact.Address, Version: m.Version,
		Ceiling: s.checkpoint.Ceiling, Heard: m.heard.Load(), Format: cluster.FormatVersion,
	}
	if m.hasTime.Load() {
		b.Clock, b.Drift = new(m.Clock.Read()), m.Clock.Drift()
		ops = append(ops, cluster.Put(clock.Key, b.Clock, clientv3.NoLease))
	}
	if m.HasFilters() {
		ops = append(ops, m.putSaves(s.checkpoint))
	}
	ops = append(ops, cluster.Put(heartbeatKey(m.FolderID), b, s.lease))
	r, err := cluster.ReplyOf(m.client.Write(ctx, nil, ops))
	if err == nil && b.Clock != nil {
		m.Clock.Stored(*b.Clock)
		m.change(func(s *standing) { s.checkpoint.Time = b.Clock })
	}
	return r, err
}

// node describes the server that sent the heartbeat.
func (b heartbeat) node() Node {
	return Node{ID: b.Node, Address: b.Address, Version: b.Version, Folder: b.Folder, Ceiling: b.Ceiling}
}

// listen hears the other servers' heartbeats.
func (m *Member) listen(ctx context.Context) {
	m.client.Watch(ctx, engine.Prefix(heartbeatsPrefix), func(event *clientv3.Event) {
		folder, err := uuid.Parse(strings.TrimPrefix(string(event.GetKv().GetKey()), heartbeatsPrefix))
		if err != nil || folder == m.FolderID {
			return
		}
		if event.Type == clientv3.EventTypeDelete {
			m.peers.Forget(folder)
		} else if b, err := cluster.Decode[heartbeat](event.Kv); err == nil {
			m.hear(ctx, b)
		}
	})
}

func (m *Member) hear(ctx context.Context, b cluster.Stored[heartbeat]) {
	m.heard.Store(b.Revision)
	switch hasTime := m.hasTime.Load(); {
	case b.Value.Clock != nil && hasTime:
		m.Clock.CatchUp(b.Value.Clock.Time)
		if m.Clock.Now()-b.Value.Clock.Time > clock.MaxLag { // Its machine may have been suspended.
			m.isOwed.Store(true)
		}
	case b.Value.Clock != nil:
		select {
		case m.heartbeats <- b.Value:
		default:
		}
	case hasTime:
		_, _ = m.sendHeartbeat(ctx) // The other server asks until it has an answer.
	}
}

// learnTime sets the clock of a server that is starting.
func (m *Member) learnTime(ctx context.Context) error {
	heardAny := false
	for began := time.Now(); !m.hasTime.Load(); {
		answerBy := time.Now().Add(clock.MaxLag.Duration())
		r, err := m.sendHeartbeat(ctx, cluster.GetAll(heartbeatsPrefix), clientv3.OpGet(clock.Key))
		if err != nil {
			return err
		}
		othersRun, last := false, cluster.One[clock.Reading](r, 1).Value
		for _, b := range cluster.All[heartbeat](r, 0, heartbeatsPrefix) {
			othersRun = othersRun || b.Value.Clock != nil
		}
		// The last to send a heartbeat may have had another wall clock.
		if own := m.current().checkpoint.Time; own != nil {
			last.Offset = min(last.Offset, m.Clock.Rebased(*own).Offset)
		}
		// Others that hold leases were running lately, so a wall clock that says otherwise is wrong.
		seemDead := !heardAny && time.Since(began) > silence && m.Clock.Since(last) < clock.Of(m.Lease+2*silence)
		switch {
		case r.Err != nil:
			return r.Err
		case !othersRun || seemDead:
			m.Clock.Resume(last)
			m.hasTime.Store(true)
		case time.Since(began) > m.Lease+silence:
			return fmt.Errorf("%w for another server to tell the time within %v",
				cluster.ErrNotYet, clock.MaxLag.Duration())
		default:
			heardAny = m.awaitTime(r.Header.Revision, answerBy) || heardAny
		}
	}
	_, err := m.sendHeartbeat(ctx)
	return err
}

// awaitTime takes the time from a heartbeat that answers the one at the revision asked. An answer that comes soon
// enough cannot be far behind.
func (m *Member) awaitTime(asked int64, answerBy time.Time) (heardAny bool) {
	for {
		select {
		case b := <-m.heartbeats:
			heardAny = true
			if b.Heard >= asked && time.Now().Before(answerBy) {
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

package keyspace

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
)

// A Home is a data folder, in which some of a cluster's filters live.
type Home = uuid.UUID

// A Cluster is the other servers that use the store.
type Cluster interface {
	// Home is this server's.
	Home() Home
	Tenure() Tenure
	// Fence gives the Tenure a new Fence, so that commits which rest on the old one fail.
	Fence(ctx context.Context) error
	// Recall passes recalls to a home's [Keyspace.Recalled], unless it is known to be down.
	// It returns a compare that holds for as long as that home remembers them, or stays down.
	Recall(ctx context.Context, home Home, recalls []Recall) (store.Compare, error)
	// Forward runs steps on a home, as a transaction if isolated, and fills in their replies.
	Forward(call *command.Call, home Home, steps []command.Step, isolated bool) error
}

// A Tenure is an unbroken time during which other servers know that a home is up.
type Tenure struct {
	Number uint64
	// Until is the earliest that it can end.
	Until time.Time
	Fence store.Compare
}

// shared is what a Keyspace has only in a cluster. Some methods do nothing on nil.
type shared struct {
	Cluster
	id       int64 // tells this process from the others among a sequence's holders
	renewals chan *lease
	routes   sync.Map // name to Home, for other homes' filters that were used lately

	tenure       uint64       // the one in which the resident filters were read
	trustedUntil atomic.Int64 // its Until, as a Time

	doubts    map[string]*doubt // the writer's, by the filter's Value
	hasDoubts atomic.Bool
}

func newShared(cluster Cluster) *shared {
	return &shared{
		Cluster: cluster, id: newIncarnation(), renewals: make(chan *lease, mostPending),
		tenure: cluster.Tenure().Number, doubts: map[string]*doubt{},
	}
}

func (s *shared) server() int64 {
	if s == nil {
		return 0
	}
	return s.id
}

// trusts reports whether a resident may be used without a look at the store.
func (s *shared) trusts(resident *Record, now Time) bool {
	if resident.Deadline != Never && now >= resident.Deadline-clock.MaxLag { // Another server may find it expired.
		return false
	}
	if resident.Kind == Filter {
		return int64(now) < s.trustedUntil.Load()
	}
	l := resident.lease
	if l == nil || now >= l.until {
		return false
	}
	if l.isDue(now) {
		s.askToRenew(l)
	}
	return true
}

// attach gives a record that the writer has just read its Object, if that is in this server's memory.
func (k *Keyspace) attach(name string, record *Record) {
	resident := k.resident(name)
	if resident != nil && resident.isSameValueAs(record) {
		record.Object, record.lease = resident.Object, resident.lease
		return
	}
	if resident != nil {
		k.evict(name, resident)
	}
	if d := k.shared.doubts[string(record.Value)]; d != nil && k.isHomeOf(*record) {
		record.Object, d.names[name] = d.object, true
	}
}

func (r *Record) isSameValueAs(other *Record) bool {
	return r.Kind == other.Kind && bytes.Equal(r.Value, other.Value) &&
		r.sharing.home == other.sharing.home && r.sharing.holders.incarnation == other.sharing.holders.incarnation
}

// evict removes a resident that may not be as in the store.
func (k *Keyspace) evict(name string, resident *Record) {
	k.residents.Delete(name)
	if resident.Kind == Filter {
		k.shared.doubt(*resident, name)
	} else {
		resident.Object.Drop()
	}
}

// footprint visits the slots that a commit must hold: those changed, and in a cluster those that the changes rest on.
func (tx *Tx) footprint(visit func(name string, s *slot) bool) {
	comparesReads := tx.k.shared != nil && tx.writes()
	for name, s := range tx.slots {
		// Filters are isolated only one at a time.
		if (s.changed || comparesReads && !s.loose && s.stored.Kind != Filter) && !visit(name, s) {
			return
		}
	}
}

// writes reports whether the Tx's outcome rests on its batch's commit.
func (tx *Tx) writes() bool {
	for _, s := range tx.slots {
		if s.changed && s.needsStoring() {
			return true
		}
	}
	return tx.sawChange
}

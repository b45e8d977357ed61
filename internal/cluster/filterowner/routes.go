package filterowner

import (
	"context"
	"errors"
	"time"
	"unsafe"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

// changePatience is how long a command waits for a group that is passing to or from this server.
const changePatience = 3 * time.Second

var (
	errPrefetch = errors.New("the group's record has yet to be read")
	errPassing  = command.TryAgain.Errorf("the filter is passing from one server to another")
)

// A server is another owner.
type server struct {
	self   *Owner
	folder uuid.UUID
}

// Locate implements [catalog.Owner].
func (o *Owner) Locate(tx *transact.Tx, name []byte, record keyspace.Record) (*catalog.Group, error) {
	id := groupOf(record)
	h := o.holding(id)
	r := h.served()
	if r == nil || !r.Trusts(time.Now(), true) {
		g := readGroup(tx.Tx, id)
		tx.Rely(groupKey(id), engine.OnlyIfWritten)
		r = h.serving(g.Epoch)
		switch {
		case tx.IsPrefetch():
			return nil, errPrefetch
		case g.owner().Folder != o.Folder:
			return o.locateElsewhere(tx, name, record, g)
		case r == nil:
			return nil, passing{o, id}
		}
	}
	if record.Revision != engine.Uncommitted { // A filter that is being made can be made anywhere.
		_ = tx.RunAt(transact.Place{Group: id})
	}
	return r.Group, nil
}

// locateElsewhere lets a copy answer a lookup while its owner is silent, since etcd has just said that it is in sync.
// It leaves a filter that it has no listing of to the owner, where a MULTI may still be filling that.
func (o *Owner) locateElsewhere(tx *transact.Tx, name []byte, record keyspace.Record, g group) (*catalog.Group, error) {
	id := groupOf(record)
	o.routes.Store(string(name), id)
	if tx.IsLookup() && o.catalog.Load().Lists(name, record) {
		if copied := o.orphan(id, g); copied != nil {
			return copied, nil
		}
	}
	return nil, tx.RunAt(transact.Place{Server: server{o, g.owner().Folder}, Group: id})
}

// orphan is this process's copy of a group, if that is in sync but has no grant from the owner.
func (o *Owner) orphan(id uuid.UUID, g group) *catalog.Group {
	h := o.holding(id)
	if h == nil || !g.lists(o.self) {
		return nil
	}
	if r := h.replica.Load(); r != nil && r.IsOrphan(time.Now()) {
		return r.Group
	}
	return nil
}

// passing is the [transact.Precondition] of a command on a group that etcd gives to this server,
// but that it does not serve yet.
type passing struct {
	self *Owner
	id   uuid.UUID
}

func (passing) Error() string { return errPassing.Error() }

func (p passing) Meet(ctx context.Context) error {
	o := p.self
	if _, err := o.refresh(ctx); err != nil {
		return err
	}
	hasPassed := await(ctx, changePatience, func() bool {
		g := o.view.Load().group(p.id)
		return g.owner().Folder != o.Folder || o.holding(p.id).serving(g.Epoch) != nil
	})
	if !hasPassed {
		return errPassing
	}
	return nil
}

// Route implements [transact.Router]. A stale route does no harm, since any server can run any command.
func (o *Owner) Route(name []byte, isLookup bool) transact.Server {
	found, isKnown := o.routes.Load(unsafe.String(unsafe.SliceData(name), len(name)))
	if !isKnown {
		return nil
	}
	id, v := found.(uuid.UUID), o.view.Load()
	g := v.group(id)
	if isLookup && o.orphan(id, g) != nil {
		return nil
	}
	return v.others[g.owner().Folder]
}

func (s server) Relay(call *command.Call) bool { return s.self.Peers.Relay(call, s.folder) }

func (s server) Forward(call *command.Call, steps []command.Step, isolated bool) error {
	err := s.self.Peers.Forward(call, s.folder, steps, isolated)
	if err == nil {
		return nil
	}
	for _, step := range steps {
		for _, name := range step.Command.Keys(step.Words) {
			s.self.routes.Delete(string(name))
		}
	}
	if _, isUnreachable := errors.AsType[peer.Unreachable](err); isUnreachable {
		return s.fallBack(call, steps, isolated, err)
	}
	return err
}

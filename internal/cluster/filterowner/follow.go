package filterowner

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/cluster/replica"
	"github.com/nextid-project/nextid/internal/command"
)

var (
	errOldSession = errors.New("a later owner or session has taken this one's place")
	errInSync     = errors.New("this server's copy is in sync, and must not be emptied")
	errNoReplica  = errors.New("this server has no copy of those filters")
)

// A session is one owner's attempt to keep a copy up to date.
type session struct{ epoch, number uint64 }

// Receive takes a [replica.Message] from a group's owner, and gives its Receipt.
func (o *Owner) Receive(ctx context.Context, id uuid.UUID, header, entries []byte) ([]byte, error) {
	decoded, err := replica.Decode[replica.Header](header)
	if err != nil {
		return nil, err
	}
	receipt, err := o.hold(id).receive(ctx, replica.Message{Header: decoded, Entries: entries})
	return replica.Encode(receipt), err
}

func (h *holding) receive(ctx context.Context, m replica.Message) (receipt replica.Receipt, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch r := h.replica.Load(); {
	case h.o.isStopping.Load() || h.o.ctx.Err() != nil:
		if r != nil {
			r.GiveUpGrant()
		}
		return replica.Receipt{IsStopping: true}, nil
	case h.isDropped: // The owner opens another session, which finds another holding.
		err = errOldSession
	case m.Kind == replica.Open:
		err = h.openSession(ctx, session{m.Epoch, m.Session})
	case h.session != session{m.Epoch, m.Session}:
		err = errOldSession
	case m.Kind == replica.Reset:
		err = h.reset(ctx, m.Memory)
	case r == nil:
		err = errNoReplica
	case m.Kind == replica.Seal:
		err = h.seal()
	default:
		err = r.Receive(m)
	}
	if r := h.replica.Load(); r != nil && err == nil {
		receipt, h.heardAt = r.Receipt(), time.Now()
	}
	return receipt, err
}

// readOwned needs mu. It fails unless etcd now has another server as the owner in an epoch.
func (h *holding) readOwned(ctx context.Context, epoch uint64) (group, error) {
	v, err := h.o.refresh(ctx)
	if err != nil {
		return group{}, err
	}
	g := v.group(h.id)
	if g.Epoch != epoch || g.owner().Folder == h.o.Folder || !v.isRunning(g.owner()) {
		return g, errOldSession
	}
	return g, nil
}

// openSession needs mu.
func (h *holding) openSession(ctx context.Context, s session) error {
	if s.epoch == h.session.epoch && s.number <= h.session.number {
		return errOldSession
	}
	g, err := h.readOwned(ctx, s.epoch)
	if err != nil {
		return err
	}
	h.stepDownUnless(g)
	if r := h.replica.Load(); r != nil {
		r.SetDeaf(false)
	}
	h.session, h.heardAt = s, time.Now()
	return nil
}

// reset needs mu.
func (h *holding) reset(ctx context.Context, needed int64) error {
	g, err := h.readOwned(ctx, h.session.epoch)
	if err != nil {
		return err
	}
	if g.has(h.o.Folder) {
		return errInSync
	}
	if err := h.discard(); err != nil {
		return err
	}
	if _, free := h.o.store.first.Memory(); needed > max(free, 0) {
		return command.OutOfMemory.Errorf("a copy of the filters needs %d bytes, and %d of maxmemory are free",
			needed, max(free, 0))
	}
	if err := h.renew(); err != nil {
		return err
	}
	h.replica.Load().Build()
	return nil
}

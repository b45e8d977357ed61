package filterowner

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/cluster/replica"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// rebuildRate bounds the bytes a second that a server sends to all the copies that it is building.
	rebuildRate  = 128 << 20
	rebuildBurst = 2 << 20
	redialPause  = 50 * time.Millisecond
)

// A link is the owner's stream to one copy.
type link struct {
	holder
	*replica.Copy
	address string
	stop    context.CancelFunc
	failure atomic.Pointer[error] // set once it has ended

	// isListed is set before etcd is asked to list the copy, and isAdmitted once etcd has.
	isListed, isAdmitted bool
	isDismissed          bool
}

func (w *ownership) startLink(to holder, contact peer.Contact, c *replica.Copy) *link {
	ctx, stop := context.WithCancel(w.o.ctx)
	l := &link{holder: to, Copy: c, address: contact.Address, stop: stop}
	w.links = append(w.links, l)
	w.streams.Go(func() {
		defer stop()
		l.failure.Store(new(w.stream(ctx, c, w.o.Peers.Connect(ctx, contact))))
		w.wake.Send()
	})
	return l
}

// stream opens one session after another, for as long as it is worth waiting for the copy.
func (w *ownership) stream(ctx context.Context, c *replica.Copy, to peer.Asker) error {
	acknowledged, group := time.Now(), []byte(w.id.String())
	for {
		number := w.o.sessions.Add(1)
		send := func(ctx context.Context, m replica.Message) (replica.Receipt, error) {
			m.Epoch, m.Session = w.ownEpoch, number
			reply, err := to.Ask(ctx, []byte("PEER.COPY"), group, replica.Encode(m.Header), m.Entries)
			if err != nil {
				return replica.Receipt{}, err
			}
			if m.Kind == replica.Changes {
				acknowledged = time.Now()
			}
			return replica.Decode[replica.Receipt]([]byte(reply))
		}
		err := c.Run(ctx, replica.Session{Send: send, Throttle: w.o.throttle, OnReady: w.wake.Send})
		isFinal := errors.Is(err, replica.ErrStopping) || errors.Is(err, replica.ErrMustRebuild) || isOutOfMemory(err)
		if isFinal || time.Since(acknowledged) >= replica.Lease || !syncx.Sleep(ctx, redialPause) {
			return err
		}
	}
}

func isOutOfMemory(err error) bool { return err != nil && command.CodeOf(err) == command.OutOfMemory }

func (o *Owner) throttle(ctx context.Context, bytes int) error {
	return o.rebuilding.WaitN(ctx, min(bytes, rebuildBurst))
}

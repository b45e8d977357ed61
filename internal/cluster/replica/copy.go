package replica

import (
	"context"
	"errors"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	largestMessage = 1 << 20
	// slowTimeout is for a copy that nobody waits for.
	slowTimeout = 10 * time.Second
	// Commands that had begun before a pause have ended once nothing has changed for quietTime.
	quietTime    = 3 * time.Millisecond
	longestPause = 500 * time.Millisecond
)

var (
	// ErrStopping is from a copy whose server is stopping.
	ErrStopping = errors.New("the server is stopping")
	// ErrMustRebuild means that a copy that is required cannot go on from where it is.
	ErrMustRebuild = errors.New("the copy must be rebuilt")

	errTooFarBehind = errors.New("the copy cannot keep up with the changes")
)

// A Copy is what an owner knows of another server's replica. Its fields are guarded by the Replica's mu.
type Copy struct {
	r    *Replica
	wake syncx.Signal

	isAttached bool // so the backlog has all after acked
	acked      uint64
	mostLag    uint64
	// isRequired holds commits back for it. It has all that is committed once it has reached joinsAt.
	isRequired bool
	joinsAt    uint64
	isSealed   bool
	isInSync   bool // so it is given grants

	promiseEnds, grantEnds time.Duration
}

// AddCopy begins a Copy, which is not required until it has caught up.
func (r *Replica) AddCopy() *Copy {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.addCopy()
}

func (r *Replica) addCopy() *Copy {
	c := &Copy{r: r, wake: syncx.NewSignal(), mostLag: leastLag}
	r.copies[c] = true
	return c
}

// review works out what is committed and trusted, after any change to the required copies. It needs mu.
func (r *Replica) review() {
	committed, trustedUntil, required := r.head.Load(), never, 0
	for c := range r.copies {
		if !c.isRequired {
			continue
		}
		required++
		if !c.isAttached {
			committed = 0
		}
		committed, trustedUntil = min(committed, c.acked), min(trustedUntil, c.promiseEnds)
	}
	r.trustedUntil.Store(int64(trustedUntil))
	r.isAlone.Store(required == 0)
	if required > 1 && committed > r.committed.Load() { // Their lookups wait to hear of it.
		r.wakeCopies()
	}
	r.commit(committed)
}

// IsReady reports whether the copy is whole, and has all that is committed now or later. It may then be called in sync.
func (c *Copy) IsReady() bool {
	c.r.mu.Lock()
	defer c.r.mu.Unlock()
	return c.isSealed
}

// Admit lets the copy have grants. Call it once etcd lists the copy as in sync.
func (c *Copy) Admit() {
	c.r.mu.Lock()
	defer c.r.mu.Unlock()
	c.isInSync = true
	c.wake.Send()
}

// Dismiss gives the copy no more grants, and reports whether its last has ended.
func (c *Copy) Dismiss() bool {
	c.r.mu.Lock()
	defer c.r.mu.Unlock()
	c.isInSync = false
	return c.r.now() >= c.grantEnds
}

// Remove stops waiting for the copy. If etcd was ever asked to list it, etcd must first have taken it off the list.
func (c *Copy) Remove() {
	c.r.mu.Lock()
	defer c.r.mu.Unlock()
	if c.r.copies[c] {
		delete(c.r.copies, c)
		c.r.review()
	}
}

// A Session is one attempt to bring a copy up to date and keep it so.
type Session struct {
	Send Sender
	// Throttle comes before so many bytes of a snapshot are sent.
	Throttle func(ctx context.Context, bytes int) error
	// OnReady is called when IsReady begins to hold.
	OnReady func()
}

// Run brings the copy up to date and keeps it so. It returns only with an error, and must not run twice at once.
func (c *Copy) Run(ctx context.Context, s Session) error {
	receipt, err := c.send(ctx, s, Message{Header: Header{Kind: Open}})
	if err == nil && !c.attach(point{receipt.History, receipt.Position}) {
		receipt, err = c.rebuild(ctx, s)
	}
	idle := time.NewTimer(heartbeat)
	defer idle.Stop()
	for err == nil {
		var isBehind bool
		receipt, isBehind, err = c.sendChanges(ctx, s, receipt.Token)
		if err == nil {
			err = c.seal(ctx, s)
		}
		if isBehind || err != nil {
			continue
		}
		idle.Reset(heartbeat)
		select {
		case <-c.wake:
		case <-idle.C:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (c *Copy) send(ctx context.Context, s Session, m Message) (Receipt, error) {
	r, timeout := c.r, slowTimeout
	r.mu.Lock()
	if c.isRequired || m.Kind == Open {
		timeout = Lease
	}
	r.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	m.Memory, _ = r.Group.WAL.Memory()
	receipt, err := s.Send(ctx, m)
	if err != nil || !receipt.IsStopping {
		return receipt, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	c.grantEnds = 0
	return receipt, ErrStopping
}

// attach reports whether the copy can go on from where it is.
func (c *Copy) attach(at point) bool {
	r := c.r
	r.mu.Lock()
	defer r.mu.Unlock()
	isKnown := at.history == r.history || at.history == r.past.history && at.position <= r.past.position
	if at.history == 0 || !isKnown || !r.backlog.has(at.position) {
		return false
	}
	if !c.isAttached { // Otherwise it may have more than it has acknowledged, but has not promised anything for that.
		c.isAttached, c.isSealed = true, c.isInSync
	}
	c.acked = at.position
	return true
}

// sendChanges sends what the copy lacks, or else only a heartbeat.
func (c *Copy) sendChanges(ctx context.Context, s Session, token time.Duration) (_ Receipt, isBehind bool, _ error) {
	r := c.r
	sentAt := r.now()
	m, err := c.nextChanges(token)
	end := m.From + uint64(len(m.Entries))
	if err == nil {
		err = r.write(end) // So a copy never shows what the owner's kill -9 would undo.
	}
	if err != nil {
		return Receipt{}, false, err
	}
	receipt, err := c.send(ctx, s, m)
	if err != nil {
		return receipt, false, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	hadLapsed := c.promiseEnds <= sentAt
	c.acked, c.promiseEnds = end, sentAt+surePart
	if !c.isRequired && len(m.Entries) < largestMessage && c.isAttached {
		c.isRequired, c.joinsAt = true, r.head.Load()
	}
	if r.copies[c] {
		r.review()
	}
	mustGoOn := len(m.Entries) >= largestMessage || end < c.joinsAt || end < r.head.Load() && len(r.waiters) > 0
	return receipt, mustGoOn || hadLapsed, nil
}

func (c *Copy) nextChanges(token time.Duration) (Message, error) {
	r := c.r
	trustLeft := r.options.TrustLeft(time.Now()) // Any listings that this rests on are in the stream by now.
	r.mu.Lock()
	defer r.mu.Unlock()
	if !c.isAttached {
		return Message{}, errTooFarBehind
	}
	header := Header{Kind: Changes, History: r.history, From: c.acked, Token: token}
	m := Message{header, r.backlog.from(c.acked, largestMessage)}
	m.Committed = m.From + uint64(len(m.Entries))
	if c.isInSync && m.Committed == r.head.Load() {
		now := r.now()
		m.Grant = min(trustLeft, surePart, time.Duration(r.trustedUntil.Load())-now)
		c.grantEnds = max(c.grantEnds, now+m.Grant*Lease/surePart)
	}
	for other := range r.copies { // With no others, all that this one has logged is committed.
		if other != c && other.isRequired {
			m.Committed = r.committed.Load()
		}
	}
	return m, nil
}

func (c *Copy) seal(ctx context.Context, s Session) error {
	r := c.r
	r.mu.Lock()
	isDue := c.isRequired && !c.isSealed && c.acked >= c.joinsAt
	r.mu.Unlock()
	if !isDue {
		return nil
	}
	if _, err := c.send(ctx, s, Message{Header: Header{Kind: Seal}}); err != nil {
		return err
	}
	r.mu.Lock()
	c.isSealed = true
	r.mu.Unlock()
	s.OnReady()
	return nil
}

// Pause stops the owner's commands, and reports whether every required copy then has all the changes.
func (r *Replica) Pause() bool {
	r.role.Store(int32(pausing))
	for began, seen := time.Now(), ^uint64(0); seen != r.head.Load() && time.Since(began) < longestPause; {
		seen = r.head.Load()
		time.Sleep(quietTime)
	}
	r.role.Store(int32(paused))
	decided := make(chan struct{})
	head := r.head.Load()
	r.whenDecided(head, func() { close(decided) })
	select {
	case <-decided:
	case <-time.After(Lease):
	}
	return head <= r.committed.Load()
}

// Resume undoes Pause.
func (r *Replica) Resume() { r.role.Store(int32(leading)) }

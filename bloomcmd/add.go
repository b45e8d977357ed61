package bloomcmd

import (
	"errors"
	"time"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	// quickItems is the most that are handled on an event loop, or under one hold of a filter's lock.
	quickItems   = 256
	longestReply = len("#t\r\n")
)

// impliedDesign is for a filter that an add makes. Only BF.INSERT has the options.
func impliedDesign(call *command.Call) (bloom.Design, error) {
	expansion := call.IntOr(insertExpansionArg, defaultExpansion)
	if call.Has(nonScalingArg) {
		expansion = 0
	}
	capacity, rate := call.IntOr(insertCapacityArg, defaultCapacity), call.FractionOr(insertRateArg, defaultRate)
	return bloom.NewDesign(uint64(capacity), rate, uint32(expansion))
}

// A target is the filter that an add names, and its mirror or nil. The mirror gets the items first,
// so that the filter has none which a mirror that is full has missed.
type target struct{ f, mirror *filter }

func (t target) locks() []*transact.Lock {
	if t.mirror == nil {
		return []*transact.Lock{&t.f.Lock}
	}
	return []*transact.Lock{&t.f.Lock, &t.mirror.Lock}
}

func isOpen(f *filter) bool {
	_, open := f.Lock.Open()
	return open
}

// add serves BF.ADD, BF.MADD and BF.INSERT.
func (b *Filters) add(call *command.Call, arg *command.Arg) error {
	f, _ := b.catalog.Find(call, call.Bytes(keyArg))
	if f == nil {
		return b.addInTx(call, arg)
	}
	mirror, isSure := b.catalog.FindMirror(call, f, call.Bytes(keyArg))
	if !isSure {
		return b.addInTx(call, arg)
	}
	t := target{f, mirror}
	if len(call.List(arg)) <= quickItems {
		if done, err := b.addAtOnce(call, t, arg); done {
			return err
		}
	}
	if !isOpen(f) || mirror != nil && !isOpen(mirror) { // The MULTI may change the key.
		return b.addInTx(call, arg)
	}
	return b.runner.InTurn(call, b.adder(t, arg), t.locks()...)
}

// addAtOnce does nothing if it would have to wait, for a transaction or for a new layer.
func (b *Filters) addAtOnce(call *command.Call, t target, arg *command.Arg) (done bool, err error) {
	t.f.Lock.Lock()
	defer t.f.Lock.Unlock()
	view := t.f.At(call.Now, b.clock)
	if !isOpen(t.f) || !view.HasRoomFor(call.List(arg)) {
		return false, nil
	}
	if m := t.mirror; m != nil { // A mirror is younger than its source, so these locks are always taken in this order.
		m.Lock.Lock()
		defer m.Lock.Unlock()
		if !isOpen(m) || !m.At(call.Now, b.clock).HasRoomFor(call.List(arg)) {
			return false, nil
		}
		if err := b.addToMirror(call, m, call.List(arg)); err != nil {
			return true, err
		}
	}
	return true, b.addItems(call, t.f, view, arg)
}

func (b *Filters) addInTx(call *command.Call, arg *command.Arg) error {
	return b.runner.View(call, func(call *command.Call, tx *transact.Tx) (err error) {
		var t target
		if t.f, err = b.findOrCreate(call, tx); err != nil {
			return err
		}
		if t.mirror, _, err = b.catalog.LookupMirror(tx, t.f); err != nil {
			return err
		}
		tx.Then(b.adder(t, arg), t.locks()...)
		return nil
	})
}

// adder returns the step that adds a command's items, once that has its turn at the target's locks.
func (b *Filters) adder(t target, arg *command.Arg) func(*command.Call) error {
	return func(call *command.Call) (err error) {
		if err := call.Reserve(len(call.List(arg)) * longestReply); err != nil {
			return err
		}
		call.Now = time.Now() // A window counts from the add, however long that has waited.
		if t.mirror != nil {
			t.mirror.Lock.Lock()
			err = b.addToMirror(call, t.mirror, call.List(arg))
			t.mirror.Lock.Unlock()
		}
		if err != nil {
			return err
		}
		t.f.Lock.Lock()
		defer t.f.Lock.Unlock()
		return b.addItems(call, t.f, t.f.At(call.Now, b.clock), arg)
	}
}

func (b *Filters) findOrCreate(call *command.Call, tx *transact.Tx) (*filter, error) {
	if f, err := b.catalog.Lookup(tx, call.Bytes(keyArg)); f != nil || err != nil {
		return f, err
	}
	if call.Has(noCreateArg) {
		return nil, errNotFound
	}
	design, err := impliedDesign(call)
	if err != nil {
		return nil, err
	}
	return b.catalog.Create(tx, call.Bytes(keyArg), design, false)
}

// addItems is called with the filter's lock. It lets go of it to grow the filter, and every quickItems.
func (b *Filters) addItems(call *command.Call, f *filter, view bloom.View, arg *command.Arg) error {
	if f.IsLoading() {
		return errLoading
	}
	if err := f.Group.Log.Refusal(); err != nil {
		return err
	}
	items, start := call.List(arg), call.Reply.Len()
	if arg.Multiple {
		call.Reply.Array(len(items))
	}
	for i, item := range items {
		if i+addsAhead < len(items) {
			f.WarmAdd(items[i+addsAhead])
		}
		isNew, err := b.addItem(f, &view, item, i > 0 && i%quickItems == 0)
		if err != nil && !arg.Multiple {
			return err
		}
		if err != nil {
			call.Reply.Recount(start, i+1)
			call.Reply.Error(err)
			break
		}
		call.Reply.Bool(isNew)
	}
	// Even a 0 waits, since the bits that caused it may be another client's, and not yet written.
	call.After(f.Group.Log, f.Position())
	return nil
}

// addToMirror is addItems with no reply.
func (b *Filters) addToMirror(call *command.Call, mirror *filter, items [][]byte) error {
	if err := mirror.Group.Log.Refusal(); err != nil {
		return err
	}
	view := mirror.At(call.Now, b.clock)
	for i, item := range items {
		if _, err := b.addItem(mirror, &view, item, i > 0 && i%quickItems == 0); err != nil {
			return command.CodeOf(err).Errorf("nothing was added, since the filter's mirror failed: %v", err)
		}
	}
	call.After(mirror.Group.Log, mirror.Position())
	return nil
}

// addItem adds one item, and grows the filter if it must. With giveWay it first lets others have the lock.
// It takes the View again whenever it has let go of the lock.
func (b *Filters) addItem(f *filter, view *bloom.View, item []byte, giveWay bool) (isNew bool, err error) {
	if giveWay {
		if err := unlocked(f, f.Group.Log.Pace); err != nil {
			return false, err
		}
		*view = f.At(time.Now(), b.clock)
	}
	hash := f.Hash(item)
	for {
		isNew, err = f.Add(*view, hash)
		if err == nil || !errors.Is(err, bloom.ErrMustGrow) {
			return isNew, err
		}
		now := time.Now() // The new layer is for this time, even if it takes longer than a short window to allocate.
		if err := unlocked(f, func() error { return b.grow(f) }); err != nil {
			return false, err
		}
		*view = f.At(now, b.clock)
	}
}

// unlocked lets go of the filter's lock while work runs.
func unlocked(f *filter, work func() error) error {
	f.Lock.Unlock()
	defer f.Lock.Lock()
	return work()
}

// grow runs only in a command's turn at the filter's lock, so never twice at once.
func (b *Filters) grow(f *filter) error {
	design, err := f.Grown(b.clock)
	if err != nil {
		return err
	}
	return f.Extend(&f.Lock, design)
}

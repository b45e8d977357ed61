package bloomcmd

import (
	"errors"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	// quickItems is the most that are handled on an event loop, or under one hold of a filter's lock.
	quickItems   = 256
	longestReply = len("#t\r\n")
)

var (
	errCannotExpand   = command.Bare.Errorf("Nonscaling filters cannot expand")
	errExpansionRange = command.Errorf("expansion must be in the range [0, %d]", bloom.MaxExpansion)
)

func (b *Filters) reserve(call *command.Call) error {
	design, err := reservedDesign(call)
	if err != nil {
		return err
	}
	return b.runner.Update(call, func(call *command.Call, tx *transact.Tx) error {
		if err := b.mustBeFree(tx, call.Bytes(keyArg)); err != nil {
			return err
		}
		call.Reply.OK()
		_, err := b.catalog.Create(tx, call.Bytes(keyArg), design, false)
		return err
	})
}

func reservedDesign(call *command.Call) (bloom.Design, error) {
	capacity, rate := uint64(call.Int(capacityArg)), call.FractionOr(rateArg, 0)
	expansion, fixed := call.Int(expansionArg), call.Has(nonScalingArg) || call.Has(hashArg)
	switch {
	case fixed && expansion != 0:
		return bloom.Design{}, errCannotExpand
	case expansion < 0 || expansion > bloom.MaxExpansion:
		return bloom.Design{}, errExpansionRange
	case call.Has(hashArg):
		return bloom.NewGuavaDesign(capacity, rate)
	case !fixed && !call.Has(expansionArg):
		expansion = defaultExpansion
	}
	return bloom.NewDesign(capacity, rate, uint32(expansion))
}

// impliedDesign is for a filter that an add makes. Only BF.INSERT has the options.
func impliedDesign(call *command.Call) (bloom.Design, error) {
	expansion := call.IntOr(insertExpansionArg, defaultExpansion)
	if call.Has(nonScalingArg) {
		expansion = 0
	}
	capacity, rate := call.IntOr(insertCapacityArg, defaultCapacity), call.FractionOr(insertRateArg, defaultRate)
	return bloom.NewDesign(uint64(capacity), rate, uint32(expansion))
}

// add serves BF.ADD, BF.MADD and BF.INSERT.
func (b *Filters) add(call *command.Call, arg *command.Arg) error {
	f, _ := b.catalog.Find(call, call.Bytes(keyArg))
	if f == nil {
		return b.addInTx(call, arg)
	}
	if len(call.List(arg)) <= quickItems {
		if done, err := b.addAtOnce(call, f, arg); done {
			return err
		}
	}
	if _, open := f.Lock.Open(); !open { // The MULTI may change the key.
		return b.addInTx(call, arg)
	}
	return b.runner.InTurn(call, b.adder(f, arg), &f.Lock)
}

// addAtOnce does nothing if it would have to wait, for a transaction or for a new layer.
func (b *Filters) addAtOnce(call *command.Call, f *filter, arg *command.Arg) (done bool, err error) {
	f.Lock.Lock()
	defer f.Lock.Unlock()
	if _, open := f.Lock.Open(); !open || !hasRoomFor(f, call.List(arg)) {
		return false, nil
	}
	return true, b.addItems(call, f, arg)
}

func hasRoomFor(f *filter, items [][]byte) bool {
	room := f.Room()
	if room >= uint64(len(items)) {
		return true
	}
	var absent uint64
	for _, item := range items {
		if !f.Has(f.Hash(item)) {
			absent++
		}
	}
	return room >= absent
}

func (b *Filters) addInTx(call *command.Call, arg *command.Arg) error {
	return b.runner.View(call, func(call *command.Call, tx *transact.Tx) error {
		f, err := b.findOrCreate(call, tx)
		if err == nil {
			tx.Then(b.adder(f, arg), &f.Lock)
		}
		return err
	})
}

// adder is for a command's turn at the filter's lock.
func (b *Filters) adder(f *filter, arg *command.Arg) func(*command.Call) error {
	return func(call *command.Call) error {
		if err := call.Reserve(len(call.List(arg)) * longestReply); err != nil {
			return err
		}
		f.Lock.Lock()
		defer f.Lock.Unlock()
		return b.addItems(call, f, arg)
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
func (b *Filters) addItems(call *command.Call, f *filter, arg *command.Arg) error {
	if f.IsLoading() {
		return errLoading
	}
	if err := b.log.Refusal(); err != nil {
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
		isNew, err := b.addItem(f, item, i > 0 && i%quickItems == 0)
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
	call.After(b.log, f.Position())
	return nil
}

func (b *Filters) addItem(f *filter, item []byte, giveWay bool) (isNew bool, err error) {
	if giveWay {
		if err := unlocked(f, b.log.Pace); err != nil {
			return false, err
		}
	}
	for hash := f.Hash(item); ; {
		if isNew, err = f.Add(hash); err == nil || !errors.Is(err, bloom.ErrMustGrow) {
			return isNew, err
		}
		if err := unlocked(f, func() error { return grow(f) }); err != nil {
			return false, err
		}
	}
}

func unlocked(f *filter, work func() error) error {
	f.Lock.Unlock()
	defer f.Lock.Lock()
	return work()
}

// grow runs only in a command's turn at the filter's lock, so never twice at once.
func grow(f *filter) error {
	design, err := f.Design().Grown()
	if err != nil {
		return err
	}
	return f.Extend(&f.Lock, design)
}

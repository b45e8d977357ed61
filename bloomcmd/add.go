package bloomcmd

import (
	"errors"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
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
	return b.space.Update(call, func(tx *keyspace.Tx) error {
		if err := mustBeFree(tx, call.Bytes(keyArg)); err != nil {
			return err
		}
		call.Reply.OK()
		_, err := b.create(tx, call.Bytes(keyArg), design, false)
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
	object, _ := b.space.Resident(call, call.Bytes(keyArg))
	if f, ok := object.(*filter); ok && len(call.List(arg)) <= quickItems {
		if done, err := b.addAtOnce(call, f, arg); done {
			return err
		}
	}
	return b.addInTurn(call, arg)
}

// addAtOnce does nothing if it would have to wait, for a transaction or for a new layer.
func (b *Filters) addAtOnce(call *command.Call, f *filter, arg *command.Arg) (done bool, err error) {
	f.Lock()
	defer f.Unlock()
	if _, open := f.Open(); !open || !f.hasRoomFor(call.List(arg)) {
		return false, nil
	}
	return true, b.addItems(call, f, arg)
}

func (f *filter) hasRoomFor(items [][]byte) bool {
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

func (b *Filters) addInTurn(call *command.Call, arg *command.Arg) error {
	return b.space.View(call, func(tx *keyspace.Tx) error {
		f, err := b.findOrCreate(call, tx)
		if err != nil {
			return err
		}
		tx.Then(func(call *command.Call) error {
			if err := call.Reserve(len(call.List(arg)) * longestReply); err != nil {
				return err
			}
			f.Lock()
			defer f.Unlock()
			return b.addItems(call, f, arg)
		}, &f.Gate)
		return nil
	})
}

func (b *Filters) findOrCreate(call *command.Call, tx *keyspace.Tx) (*filter, error) {
	if f, err := find(tx, call.Bytes(keyArg)); f != nil || err != nil {
		return f, err
	}
	if call.Has(noCreateArg) {
		return nil, errNotFound
	}
	design, err := impliedDesign(call)
	if err != nil {
		return nil, err
	}
	return b.create(tx, call.Bytes(keyArg), design, false)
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
		if err := f.unlocked(b.log.Pace); err != nil {
			return false, err
		}
	}
	for hash := f.Hash(item); ; {
		if isNew, err = f.Add(hash); err == nil || !errors.Is(err, bloom.ErrMustGrow) {
			return isNew, err
		}
		if err := f.unlocked(f.grow); err != nil {
			return false, err
		}
	}
}

func (f *filter) unlocked(work func() error) error {
	f.Unlock()
	defer f.Lock()
	return work()
}

// grow runs only in a command's turn at the gate, so never twice at once.
func (f *filter) grow() error {
	design, err := f.Design().Grown()
	if err != nil {
		return err
	}
	return f.Extend(f, design)
}

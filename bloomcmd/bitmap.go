package bloomcmd

import (
	"math"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

var errBitOfSequence = command.Errorf("the key is a sequence, whose bits cannot be set; DEL it first")

var (
	offsetArg = &command.Arg{
		Name: "offset", Kind: command.Integer, Max: math.MaxUint32,
		Invalid: command.Errorf("bit offset is not an integer or out of range"),
	}
	bitArg = &command.Arg{
		Name: "value", Kind: command.Integer, Max: 1, Invalid: command.Errorf("bit is not an integer or out of range"),
	}
	// Redis counts these words before it reads any, so they are parsed by hand.
	rangeArg = &command.Arg{Name: "start-end-unit", Multiple: true, Optional: true}
)

// BitmapFamily describes the commands on bitmaps.
func (b *Filters) BitmapFamily() command.Family {
	const flags = command.LikeRedis | command.AtOwner | command.Brief
	return command.Family{
		Group: "bitmap",
		Title: "Bitmaps",
		Intro: "These answer as in Redis. Bitmaps are stored as filters are. See [Bitmaps](bitmaps.md).",
		Scope: transact.KeyScope,
		Specs: []command.Spec{{
			Name:    "SETBIT",
			Summary: "Sets or clears a bit, at an offset below 2^32, and gives its old value.",
			Args:    []*command.Arg{keyArg, offsetArg, bitArg},
			Flags:   flags | command.Writes,
			Access:  command.In(category.Bitmap | category.Write | category.Slow).Updates(keyArg),
			Run:     b.setBit,
			Warm:    b.warmBits,
		}, {
			Name:    "GETBIT",
			Summary: "Gives a bit, which is 0 past the end of the string.",
			Args:    []*command.Arg{keyArg, offsetArg},
			Flags:   flags,
			Access:  command.In(category.Bitmap | category.Read | category.Fast).Reads(keyArg),
			Run:     b.getBit,
			Warm:    b.warmBits,
		}, {
			Name:    "BITCOUNT",
			Summary: "Counts the set bits of a string, or those from `start` to `end`, both included; -1 is the last.",
			Details: "A range is two numbers, and then `BYTE` (the default) or `BIT`.",
			Args:    []*command.Arg{keyArg, rangeArg},
			Flags:   flags,
			Access:  command.In(category.Bitmap | category.Read | category.Slow).Reads(keyArg),
			Run:     b.bitCount,
		}},
	}
}

func (b *Filters) setBit(call *command.Call) error {
	key, bit, value := call.Bytes(keyArg), uint32(call.Int(offsetArg)), call.Int(bitArg) == 1
	if f := b.catalog.FindBitmap(call, key); f != nil {
		if was, done, err := f.SetBitAtOnce(call, key, bit, value); done {
			call.Reply.Flag(was)
			return err
		}
	}
	if b.runner.Relay(call) {
		return nil
	}
	if _, err := call.Block(); err != nil { // The reply waits for the commit, and then for the log.
		return command.ErrMustCommit
	}
	return b.runner.Update(call, func(call *command.Call, tx *transact.Tx) error {
		bitmap, err := b.openOrCreateBitmap(tx, key)
		if err != nil {
			return err
		}
		was, err := bitmap.SetBit(bit, value)
		call.Reply.Flag(was)
		return err
	})
}

func (b *Filters) openOrCreateBitmap(tx *transact.Tx, key []byte) (catalog.Bitmap, error) {
	record := tx.Keys.Get(key)
	switch {
	case record.IsBitmap:
		return b.catalog.OpenBitmap(tx, key, record)
	case record.Kind == keyspace.Sequence:
		return catalog.Bitmap{}, errBitOfSequence
	case !tx.Keys.HasText(record):
		return catalog.Bitmap{}, keyspace.ErrWrongType
	}
	if err := b.runner.NeedFormat(engine.SecondFormat, "a bitmap"); err != nil {
		return catalog.Bitmap{}, err
	}
	return b.catalog.CreateBitmap(tx, key, record)
}

func (b *Filters) getBit(call *command.Call) error {
	if f := b.catalog.FindBitmap(call, call.Bytes(keyArg)); f != nil {
		if value, done := f.BitAtOnce(uint32(call.Int(offsetArg))); done {
			call.Reply.Flag(value)
			f.HoldRead(call)
			return nil
		}
	}
	return b.runner.View(call, b.getBitInTx)
}

func (b *Filters) getBitInTx(call *command.Call, tx *transact.Tx) error {
	key, bit := call.Bytes(keyArg), uint32(call.Int(offsetArg))
	record := tx.Keys.Get(key)
	if !tx.Keys.HasText(record) {
		return keyspace.ErrWrongType
	}
	if !record.IsBitmap {
		text := tx.Keys.Text(key, record)
		call.Reply.Flag(int(bit/8) < len(text) && text[bit/8]&bloom.BitMask(bit) != 0)
		return nil
	}
	bitmap, err := b.catalog.OpenBitmap(tx, key, record)
	if err == nil {
		call.Reply.Flag(bitmap.Bit(bit))
	}
	return err
}

// A bitRange is the part of a string that BITCOUNT counts. Negative ends count back from the last unit.
type bitRange struct {
	start, end int64
	unit       int64 // in bits
}

func parseBitRange(words [][]byte) (bitRange, error) {
	if len(words) == 0 {
		return bitRange{0, -1, 8}, nil
	}
	if len(words) != 2 && len(words) != 3 {
		return bitRange{}, command.ErrSyntax
	}
	start, hasStart := command.ParseInt(words[0])
	end, hasEnd := command.ParseInt(words[1])
	switch {
	case !hasStart || !hasEnd:
		return bitRange{}, command.ErrNotInteger
	case len(words) == 2 || command.IsWord(words[2], "BYTE"):
		return bitRange{start, end, 8}, nil
	case command.IsWord(words[2], "BIT"):
		return bitRange{start, end, 1}, nil
	}
	return bitRange{}, command.ErrSyntax
}

// within gives the first bit of the range, and the one after its last, in a string of so many bytes.
func (r bitRange) within(length int64) (from, to int64) {
	from, to = keyspace.Between(r.start, r.end)(length * 8 / r.unit)
	return from * r.unit, to * r.unit
}

func (b *Filters) bitCount(call *command.Call) error {
	span, err := parseBitRange(call.List(rangeArg))
	if err != nil {
		return err
	}
	if f := b.catalog.FindBitmap(call, call.Bytes(keyArg)); f != nil {
		if ones, done := f.CountAtOnce(span.within); done {
			call.Reply.Int(ones)
			f.HoldRead(call)
			return nil
		}
	}
	return b.runner.View(call, func(call *command.Call, tx *transact.Tx) error {
		ones, err := b.countInTx(tx, call.Bytes(keyArg), span)
		call.Reply.Int(ones)
		return err
	})
}

func (b *Filters) countInTx(tx *transact.Tx, key []byte, span bitRange) (int64, error) {
	record := tx.Keys.Get(key)
	if !tx.Keys.HasText(record) {
		return 0, keyspace.ErrWrongType
	}
	if !record.IsBitmap {
		text := tx.Keys.Text(key, record)
		from, to := span.within(int64(len(text)))
		return bloom.CountBits(text, from, to), nil
	}
	bitmap, err := b.catalog.OpenBitmap(tx, key, record)
	if err != nil {
		return 0, err
	}
	draft, err := bitmap.Draft()
	if err != nil {
		return 0, err
	}
	return draft.Count(span.within(draft.Len))
}

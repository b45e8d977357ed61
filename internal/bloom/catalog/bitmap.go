package catalog

import (
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

// A script needs a bit's value at once, yet may fail or be run again. So a transaction claims the bits that
// it uses, and changes them only when it commits. The invariants are these.
//
//   - A claim holds the bit's value as the transactions so far leave it. One server's updates run one at a
//     time and end in that order, so each sees those before it, and a claim needs no owner.
//   - A command with no transaction uses a bit only if nobody has claimed it. Otherwise it starts one.
//   - Reading the length, or a range, claims the whole bitmap against changes.

// claims are those on one bitmap. They are guarded by its Lock's mutex.
type claims struct {
	bits  map[uint32]claim
	whole int   // the claims on the whole bitmap
	work  int64 // spent on long reads
	// gain sums the claims' gains, and length is the bytes that their changes need. So a
	// read of the count or the length need not look through them.
	gain, length int64
	// isTooLong is set once a change that length covers has been undone.
	isTooLong bool
}

type claim struct {
	count int32
	// writes numbers the changes to the bit, and made is the latest that the bitmap has.
	writes, made int32
	value        bool
	// gain is what the changes still to be made will add to the count of set bits.
	gain int8
}

func (c claim) isPending() bool { return c.writes > c.made }

func (c *claims) has(bit uint32) bool { return c != nil && c.bits[bit].count > 0 }

// openClaims gives the bitmap's claims, and makes them if there are none. It needs the lock.
func (f *Filter) openClaims() *claims {
	if f.claims == nil {
		f.claims = &claims{bits: map[uint32]claim{}}
	}
	return f.claims
}

// changeClaim stores a claim whose changes have moved on. It needs the lock.
func (f *Filter) changeClaim(bit uint32, held claim) {
	f.claims.gain -= int64(held.gain)
	switch {
	case !held.isPending() || held.value == f.Bitmap.Bit(bit):
		held.gain = 0
	case held.value:
		held.gain = 1
	default:
		held.gain = -1
	}
	f.claims.gain += int64(held.gain)
	f.claims.bits[bit] = held
}

// forgetClaims frees the claims once the last has gone. It needs the lock.
func (f *Filter) forgetClaims() {
	if len(f.claims.bits) == 0 && f.claims.whole == 0 {
		f.claims = nil
	}
}

// isAt reports whether a filter that Find gave is still sure to have that name.
func (f *Filter) isAt(name []byte) bool {
	if f.changes.Load() != 0 {
		return false
	}
	l := f.listing.Load()
	return l != nil && l.name == string(name)
}

// FindBitmap is Find for a bitmap. It gives nil where the command needs a transaction.
func (c *Catalog) FindBitmap(call *command.Call, name []byte) *Filter {
	if f, _ := c.find(call, name); f != nil && f.Bitmap != nil {
		return f
	}
	return nil
}

// BitAtOnce reads a bit, unless a transaction has claimed it.
func (f *Filter) BitAtOnce(bit uint32) (value, done bool) {
	f.Lock.Lock()
	defer f.Lock.Unlock()
	return f.Bitmap.Bit(bit), !f.claims.has(bit)
}

// CountAtOnce counts the set bits in the range that span gives for the length, unless any bit is claimed.
func (f *Filter) CountAtOnce(span func(length int64) (from, to int64)) (ones int64, done bool) {
	f.Lock.Lock()
	defer f.Lock.Unlock()
	if f.claims != nil {
		return 0, false
	}
	return f.Bitmap.Count(span(f.Bitmap.Len())), true
}

// SetBitAtOnce sets a bit and holds the reply until that is logged, unless a transaction is in the way.
func (f *Filter) SetBitAtOnce(call *command.Call, name []byte, bit uint32, value bool) (was, done bool, err error) {
	f.Lock.Lock()
	defer f.Lock.Unlock()
	// A transaction may have read the whole bitmap and removed its key, as GETDEL does, since Find.
	if f.claims.has(bit) || f.claims != nil && f.claims.whole > 0 || !f.isAt(name) {
		return false, false, nil
	}
	if err := f.prepareBit(bit, value); err != nil {
		return false, true, err
	}
	was = f.SetBit(bit, value)
	f.holdWrite(call)
	return was, true, nil
}

// prepareBit makes sure that setting a bit cannot fail. It needs the lock.
func (f *Filter) prepareBit(bit uint32, value bool) error {
	if err := f.Group.Log.Refusal(); err != nil || !value {
		return err
	}
	return f.MakeRoom(bit)
}

// holdWrite holds a reply until the log has the filter's changes. It needs the lock.
// Even a command that changed nothing waits, since what it found may not be written yet.
func (f *Filter) holdWrite(call *command.Call) { call.After(f.Group.Log, f.Position()) }

// A Bitmap is a bitmap as one transaction uses it.
type Bitmap struct {
	f  *Filter
	tx *transact.Tx
}

// OpenBitmap is Lookup for a key whose record is a bitmap's.
func (c *Catalog) OpenBitmap(tx *transact.Tx, name []byte, record keyspace.Record) (Bitmap, error) {
	f, err := c.resolve(tx, name, record)
	if err == nil {
		err = tx.Writable() // Claims rely on transactions running in order, as only updates do.
	}
	if err == nil && !f.Group.Copies.IsAlone() {
		tx.Finally(f.HoldRead, &f.Lock)
	}
	return Bitmap{f, tx}, err
}

// CreateBitmap puts a bitmap in the place of a plain string, which may be absent, and keeps its bytes and deadline.
func (c *Catalog) CreateBitmap(tx *transact.Tx, name []byte, old keyspace.Record) (Bitmap, error) {
	if err := tx.Writable(); err != nil {
		return Bitmap{}, err
	}
	record := keyspace.Record{IsBitmap: true, Deadline: old.Deadline}
	f, err := c.create(tx, name, record, func(w *wal.WAL) (*wal.Filter, error) { return w.CreateBitmap(old.Value) })
	return Bitmap{f, tx}, err
}

// Bit reads a bit.
func (b Bitmap) Bit(bit uint32) bool {
	f := b.f
	f.Lock.Lock()
	defer f.Lock.Unlock()
	held := f.claimBit(bit)
	b.tx.OnEnd(func(engine.Outcome) {
		f.Lock.Lock()
		defer f.Lock.Unlock()
		f.releaseBit(bit)
	})
	return held.value
}

// claimBit needs the lock.
func (f *Filter) claimBit(bit uint32) claim {
	held := f.openClaims().bits[bit]
	if held.count == 0 {
		held.value = f.Bitmap.Bit(bit)
	}
	held.count++
	f.claims.bits[bit] = held
	return held
}

// releaseBit needs the lock.
func (f *Filter) releaseBit(bit uint32) {
	held := f.claims.bits[bit]
	held.count--
	if held.count > 0 {
		f.claims.bits[bit] = held
		return
	}
	f.claims.gain -= int64(held.gain)
	delete(f.claims.bits, bit)
	f.forgetClaims()
}

// SetBit gives a bit a value at the commit, and returns the old one.
func (b Bitmap) SetBit(bit uint32, value bool) (was bool, err error) {
	f := b.f
	f.Lock.Lock()
	defer f.Lock.Unlock()
	if err := f.prepareBit(bit, value); err != nil {
		return false, err
	}
	held := f.claimBit(bit)
	change := &bitChange{f: f, bit: bit, number: held.writes + 1, was: held.value, value: value}
	held.writes, held.value = change.number, value
	f.changeClaim(bit, held)
	f.claims.length = max(f.claims.length, int64(bit/8)+1)
	b.tx.OnEnd(change.end)
	b.tx.Finally(change.answer, &f.Lock)
	return change.was, nil
}

// A bitChange is made as its transaction commits, or just before if a MULTI goes on to change a key.
type bitChange struct {
	f                  *Filter
	bit                uint32
	number             int32
	was, value, isMade bool
}

// apply needs the lock.
func (c *bitChange) apply() {
	if c.isMade {
		return
	}
	c.isMade = true
	// While its disk is stalled, an engine may let a later transaction commit first, if that writes no key.
	if held := c.f.claims.bits[c.bit]; held.made < c.number {
		c.f.SetBit(c.bit, c.value)
		held.made = c.number
		c.f.changeClaim(c.bit, held)
	}
}

func (c *bitChange) answer(call *command.Call) {
	c.f.Lock.Lock()
	defer c.f.Lock.Unlock()
	c.apply()
	c.f.holdWrite(call)
}

func (c *bitChange) end(outcome engine.Outcome) {
	c.f.Lock.Lock()
	defer c.f.Lock.Unlock()
	if outcome == engine.Committed {
		c.apply()
	} else { // The later changes have been undone already.
		held := c.f.claims.bits[c.bit]
		held.writes, held.value = c.number-1, c.was
		c.f.changeClaim(c.bit, held)
		c.f.claims.isTooLong = true
	}
	c.f.releaseBit(c.bit)
}

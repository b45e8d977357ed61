package catalog

import (
	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	// quickClaims is the most claims that a read may look through while other commands wait.
	quickClaims = 1024
	// mostWork bounds the long reads of one transaction. A byte counts 1, and a claim claimWork.
	mostWork  = 1 << 30
	claimWork = 128
	// largestText is the most of a bitmap that fits in a reply.
	largestText = 64 << 20
)

var (
	errTooMuchWork = command.Errorf("the transaction reads a large bitmap too many times; divide it")
	errLargeText   = command.Errorf("a reply may have %d bytes of a bitmap; read it in parts with GETRANGE",
		largestText)
)

// A Draft is a whole bitmap as a transaction sees it. It is valid until that next sets a bit.
type Draft struct {
	// Len is in bytes.
	Len    int64
	bitmap Bitmap
}

// Draft claims the whole bitmap.
func (b Bitmap) Draft() (Draft, error) {
	f := b.f
	f.Lock.Lock()
	defer f.Lock.Unlock()
	all := f.openClaims()
	all.whole++
	b.tx.OnEnd(func(engine.Outcome) {
		f.Lock.Lock()
		defer f.Lock.Unlock()
		all.whole--
		f.forgetClaims()
	})
	if all.isTooLong {
		var length int64
		err := b.visitPending(0, 8*all.length, func(bit uint32, _ claim) { length = max(length, int64(bit/8)+1) })
		if err != nil {
			return Draft{}, err
		}
		all.length, all.isTooLong = length, false
	}
	return Draft{max(f.Bitmap.Len(), all.length), b}, nil
}

// visitPending shows the claims in a range of bits whose changes are still to be made. It looks through
// the range or the claims, whichever is shorter. It needs the lock, and a claim.
func (b Bitmap) visitPending(from, to int64, visit func(bit uint32, held claim)) error {
	bits := b.f.claims.bits
	steps := min(to-from, int64(len(bits)))
	if steps > quickClaims {
		if err := b.spend(steps * claimWork); err != nil {
			return err
		}
	}
	if steps == to-from {
		for bit := from; bit < to; bit++ {
			if held := bits[uint32(bit)]; held.isPending() {
				visit(uint32(bit), held)
			}
		}
		return nil
	}
	for bit, held := range bits {
		if from <= int64(bit) && int64(bit) < to && held.isPending() {
			visit(bit, held)
		}
	}
	return nil
}

// spend counts a long read against mostWork. It needs the lock, and a claim.
// The transaction becomes exclusive, so all the claims, and all the work that they count, are its own.
func (b Bitmap) spend(work int64) error {
	if err := b.tx.Exclusive(); err != nil {
		return err
	}
	b.f.claims.work += work
	if b.f.claims.work > mostWork {
		return errTooMuchWork
	}
	return nil
}

// Count counts the set bits from one bit up to, but not including, another.
func (d Draft) Count(from, to int64) (int64, error) {
	f := d.bitmap.f
	f.Lock.Lock() // Earlier transactions may be committing.
	defer f.Lock.Unlock()
	ones := f.Bitmap.Count(from, to)
	if from == 0 && to >= 8*d.Len {
		return ones + f.claims.gain, nil
	}
	err := d.bitmap.visitPending(from, to, func(_ uint32, held claim) { ones += int64(held.gain) })
	return ones, err
}

func (d Draft) read(from, to int64) ([]byte, error) {
	if to-from > largestText {
		return nil, errLargeText
	}
	// The changes come first, since an earlier transaction may make its own while the bytes are read.
	set, cleared, err := d.beginRead(from, to)
	if err != nil {
		return nil, err
	}
	text := make([]byte, to-from)
	d.bitmap.f.Bitmap.Read(from, text)
	for _, bit := range set {
		text[int64(bit/8)-from] |= bloom.BitMask(bit)
	}
	for _, bit := range cleared {
		text[int64(bit/8)-from] &^= bloom.BitMask(bit)
	}
	return text, nil
}

// beginRead pays for reading a range of bytes, and gives the changes that are still to be made in it.
func (d Draft) beginRead(from, to int64) (set, cleared []uint32, err error) {
	d.bitmap.f.Lock.Lock()
	defer d.bitmap.f.Lock.Unlock()
	if to-from > quickBytes {
		if err := d.bitmap.spend(to - from); err != nil {
			return nil, nil, err
		}
	}
	err = d.bitmap.visitPending(8*from, 8*to, func(bit uint32, held claim) {
		if held.value {
			set = append(set, bit)
		} else {
			cleared = append(cleared, bit)
		}
	})
	return set, cleared, err
}

// bitmapText is [keyspace.Type.BitmapText].
func (c *Catalog) bitmapText(keys *keyspace.Tx, name []byte, record keyspace.Record, span keyspace.Span) []byte {
	tx := transact.Of(keys)
	b, err := c.OpenBitmap(tx, name, record)
	var d Draft
	if err == nil {
		d, err = b.Draft()
	}
	var text []byte
	if err == nil {
		text, err = d.read(span(d.Len))
	}
	tx.Abort(err)
	return text
}

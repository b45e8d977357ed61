package wal

import "github.com/nextid-project/nextid/internal/bloom"

// MakeRoom allocates what setting a bit of a bitmap needs, within MaxMemory. The caller holds the filter's lock.
func (f *Filter) MakeRoom(bit uint32) error {
	cost := f.Bitmap.Cost(bit)
	if cost == 0 {
		return nil
	}
	if err := f.wal.charge(f, f.Memory()+cost, true); err != nil {
		return err
	}
	f.Bitmap.Allocate(bit)
	return nil
}

// SetBit gives a bit of a bitmap a value, and returns the old one. A 1 needs MakeRoom first.
// The caller holds the filter's lock.
func (f *Filter) SetBit(bit uint32, value bool) (was bool) {
	was, isChanged := f.Bitmap.SetBit(bit, value)
	if isChanged {
		var space [longestBit]byte
		f.record(appendBit(space[:0], bit, value))
	}
	return was
}

// CreateBitmap makes a bitmap that holds a short string. It does not wait for the disk.
func (w *WAL) CreateBitmap(text []byte) (*Filter, error) {
	f, err := w.Create(bloom.Design{IsBitmap: true}, false)
	if err != nil || len(text) == 0 {
		return f, err
	}
	_ = f.Filter.Or(0, 0, text) // Any short string fits.
	if err := w.charge(f, f.Memory(), true); err != nil {
		f.Drop()
		return nil, err
	}
	f.record(appendBits(nil, 0, 0, text))
	return f, nil
}

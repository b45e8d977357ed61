package bloomcmd

import (
	"bytes"
	"slices"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	// An iterator is one more than the offset at which its chunk ends, so the header's is 1.
	headerIterator = 1
	dumpChunkSize  = 4 << 20
	largestExport  = 64 << 20 // so that BF.IMPORT can take it back
)

func badData(format string, args ...any) error {
	return command.Errorf("received bad data: "+format, args...)
}

func scanDump(call *command.Call, f *filter) error {
	if f == nil {
		return errNotFound
	}
	if f.IsWindow() {
		return errIsWindow
	}
	design, iterator := f.Design(), call.Int(dumpPlaceArg)
	call.Reply.Array(2)
	if iterator == 0 {
		call.Reply.Int(headerIterator)
		call.Reply.Bytes(design.DumpHeader())
		return nil
	}
	layer, offset := design.Locate(iterator - 1)
	if layer < 0 {
		call.Reply.Int(0)
		call.Reply.Text("")
		return nil
	}
	size := min(design.Layers[layer].Bytes()-offset, dumpChunkSize)
	call.Reply.Int(iterator + size)
	if err := blockAndReserve(call, int(size)); err != nil {
		return err
	}
	f.Read(layer, offset, call.Reply.BulkSpace(int(size)))
	return nil
}

func (b *Filters) loadChunk(call *command.Call) error {
	key := call.Bytes(keyArg)
	return b.runner.View(call, func(call *command.Call, tx *transact.Tx) error {
		f, err := b.catalog.Lookup(tx, key)
		switch {
		case err != nil:
			return err
		case call.Int(loadPlaceArg) == headerIterator:
			return b.loadHeader(call, tx, f)
		case f == nil:
			return errNotFound
		case f.IsWindow():
			return errIsWindow
		}
		tx.Then(func(call *command.Call) error { return b.loadBits(call, f) }, &f.Lock)
		return nil
	})
}

func (b *Filters) loadHeader(call *command.Call, tx *transact.Tx, old *filter) error {
	if old != nil && !old.IsLoading() {
		return badData("the key already holds a filter")
	}
	design, err := bloom.ParseHeader(call.Bytes(dataArg))
	if err != nil {
		return badData("%w", err)
	}
	call.Reply.OK()
	_, err = b.catalog.Create(tx, call.Bytes(keyArg), design, true)
	return err
}

func (b *Filters) loadBits(call *command.Call, f *filter) error {
	data, end := call.Bytes(dataArg), call.Int(loadPlaceArg)-1
	design, start := f.Design(), end-int64(len(data))
	layer, offset := design.Locate(start)
	switch {
	case call.Int(loadPlaceArg) <= 0 || start < 0:
		return badData("the iterator does not fit the chunk")
	case layer < 0:
		return command.Errorf("invalid offset - no link found")
	case offset+int64(len(data)) > design.Layers[layer].Bytes():
		return command.Errorf("invalid chunk - Too big for current filter")
	case !f.IsLoading() && !hasBits(f, layer, offset, data):
		// A client may send the last chunk again, but other bits would be another filter's.
		return badData("the filter is not being loaded")
	}
	if err := f.Group.Log.Refusal(); err != nil {
		return err
	}
	if f.IsLoading() {
		if err := f.Or(&f.Lock, layer, offset, data); err != nil {
			return err
		}
		if err := f.Loaded(&f.Lock, start, end); err != nil {
			return err
		}
	}
	return finishBulk(call, f, !f.IsLoading())
}

// finishBulk answers a change to many bits. If sync is set it waits for the disk, whatever the policy.
func finishBulk(call *command.Call, f *filter, sync bool) error {
	call.Reply.OK()
	call.After(f.Group.Log, f.Group.Log.Position())
	if sync {
		return f.Group.Log.Sync()
	}
	return nil
}

// hasBits reports whether a layer already has every bit that data has.
func hasBits(f *filter, layer int, offset int64, data []byte) bool {
	held := make([]byte, min(len(data), wal.ChunkSize))
	for chunk := range slices.Chunk(data, wal.ChunkSize) {
		f.Read(layer, offset, held[:len(chunk)])
		for i, b := range chunk {
			if b&^held[i] != 0 {
				return false
			}
		}
		offset += int64(len(chunk))
	}
	return true
}

func (b *Filters) importGuava(call *command.Call) error {
	data := call.Bytes(dataArg)
	design, err := bloom.ParseGuavaHeader(data, int64(len(data)))
	if err != nil {
		return badData("%w", err)
	}
	words := data[bloom.GuavaHeaderSize:]
	return b.runner.Update(call, func(call *command.Call, tx *transact.Tx) error {
		if err := b.mustBeFree(tx, call.Bytes(keyArg)); err != nil {
			return err
		}
		if err := tx.Exclusive(); err != nil { // Setting the bits may wait for the disk.
			return err
		}
		ones := uint64(bloom.CountBits(words, 0, 8*int64(len(words))))
		// Nobody can see the filter before the commit, by which time its bits are durable.
		f, err := b.catalog.Create(tx, call.Bytes(keyArg), design.WithOnes(ones), false)
		for offset := 0; offset < len(words) && err == nil; offset += wal.ChunkSize {
			chunk := bytes.Clone(words[offset:min(offset+wal.ChunkSize, len(words))])
			bloom.SwapWords(chunk)
			if err = f.Or(&f.Lock, 0, int64(offset), chunk); err != nil {
				tx.Fail(command.TryAgain.Errorf("the filter was not imported: %v", err))
			}
		}
		call.Reply.OK()
		return err
	})
}

func exportGuava(call *command.Call, f *filter) error {
	if f == nil {
		return errNotFound
	}
	if f.IsWindow() {
		return errIsWindow
	}
	design := f.Design()
	header, err := design.GuavaHeader()
	if err != nil {
		return err
	}
	size := int64(len(header)) + design.Bytes()
	if size > largestExport {
		return command.Errorf("the filter has %d bytes, and a reply may have %d; "+
			"use nextid bloom export --guava", size, largestExport)
	}
	if err := blockAndReserve(call, int(size)); err != nil {
		return err
	}
	space := call.Reply.BulkSpace(int(size))
	words := space[copy(space, header):]
	f.Read(0, 0, words)
	bloom.SwapWords(words)
	return nil
}

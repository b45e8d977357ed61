package bloomcmd

import (
	"slices"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/transact"
)

const maxSources = 1024

func (b *Filters) merge(call *command.Call) error {
	if len(call.List(sourcesArg)) > maxSources {
		return command.Errorf("BF.MERGE takes at most %d sources", maxSources)
	}
	return b.runner.View(call, func(call *command.Call, tx *transact.Tx) error {
		// Looking up every key first tells the Tx of all their owners, even if one lookup then fails.
		for _, key := range call.Words[1:] {
			_, _ = b.catalog.Lookup(tx, key)
		}
		var sources []*filter
		var locks []*transact.Lock
		for _, key := range call.List(sourcesArg) {
			source, err := b.catalog.Lookup(tx, key)
			if err != nil {
				return err
			}
			if source == nil {
				return command.Errorf("not found: the source '%s'", command.Excerpt(key))
			}
			if source.IsWindow() {
				return errIsWindow
			}
			sources, locks = append(sources, source), append(locks, &source.Lock)
		}
		dest, isNew, err := b.destination(call, tx, sources)
		if err != nil {
			return err
		}
		step := func(call *command.Call) error { return b.mergeInto(call, dest, isNew, sources) }
		tx.Then(step, append(locks, &dest.Lock)...)
		return nil
	})
}

// destination finds the filter to merge into, or makes an empty one like the first source.
func (b *Filters) destination(
	call *command.Call, tx *transact.Tx, sources []*filter,
) (dest *filter, isNew bool, err error) {
	key := call.Bytes(keyArg)
	dest, err = b.catalog.Lookup(tx, key)
	if err != nil {
		return nil, false, err
	}
	if dest != nil {
		return dest, false, b.checkDestination(tx, dest, key)
	}
	design := sources[0].Design()
	if !tx.HasLaterSteps() { // Those could still change the sources.
		if err := checkSources(call, design, sources); err != nil {
			return nil, false, err
		}
	}
	// Until it has the sources' bits, it answers as a filter that is being loaded.
	dest, err = b.catalog.Create(tx, key, design.Emptied(), true)
	return dest, true, err
}

// checkDestination refuses a filter that has a mirror, since bits cannot be passed on as items can.
func (b *Filters) checkDestination(tx *transact.Tx, dest *filter, name []byte) error {
	if dest.IsWindow() {
		return errIsWindow
	}
	return b.mustHaveNoMirror(tx, dest, name)
}

func checkSources(call *command.Call, design bloom.Design, sources []*filter) error {
	for i, source := range sources {
		if source.IsLoading() {
			return errLoading
		}
		if err := design.Mismatch(source.Design()); err != nil {
			return command.Errorf("cannot merge '%s': %w", command.Excerpt(call.List(sourcesArg)[i]), err)
		}
	}
	return nil
}

// mergeInto has its turn at all the locks, so no filter can grow meanwhile.
func (b *Filters) mergeInto(call *command.Call, dest *filter, isNew bool, sources []*filter) error {
	if isNew { // The source may have grown since.
		if err := dest.Extend(&dest.Lock, sources[0].Design().Emptied()); err != nil {
			return err
		}
	} else if dest.IsLoading() {
		return errLoading
	}
	design := dest.Design()
	if err := checkSources(call, design, sources); err != nil {
		return err
	}
	if err := dest.Group.Log.Refusal(); err != nil {
		return err
	}
	buffer, designs := make([]byte, wal.ChunkSize), []bloom.Design{design}
	for i, source := range sources {
		if source == dest || slices.Index(sources, source) < i {
			continue
		}
		designs = append(designs, source.Design())
		err := source.Chunks(design, buffer, func(layer int, offset int64, bits []byte) error {
			return dest.Or(&dest.Lock, layer, offset, bits)
		})
		if err != nil {
			return err
		}
	}
	if err := dest.Extend(&dest.Lock, mergedCounts(designs, dest.Stats().Items)); err != nil {
		return err
	}
	if err := dest.Loaded(&dest.Lock, 0, design.Bytes()); err != nil {
		return err
	}
	return finishBulk(call, dest, isNew)
}

// mergedCounts is the first design with the items that the bits suggest: no
// fewer than any one filter had, and no more than all of them.
func mergedCounts(designs []bloom.Design, estimates []uint64) bloom.Design {
	merged := designs[0].Emptied()
	for i := range merged.Layers {
		var most, sum uint64
		for _, design := range designs {
			most, sum = max(most, design.Layers[i].Items), sum+design.Layers[i].Items
		}
		merged.Layers[i].Items = max(most, min(estimates[i], sum))
	}
	return merged
}

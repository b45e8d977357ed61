package bloomcmd

import (
	"time"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/transact"
)

var (
	errCannotExpand   = command.Bare.Errorf("Nonscaling filters cannot expand")
	errExpansionRange = command.Errorf("expansion must be in the range [0, %d]", bloom.MaxExpansion)
	errWindowOptions  = command.Errorf("WINDOW sizes its own layers, and takes no EXPANSION, NONSCALING or HASH")
)

func (b *Filters) reserve(call *command.Call) error {
	design, err := b.reservedDesign(call)
	if err != nil {
		return err
	}
	return b.runner.Update(call, func(call *command.Call, tx *transact.Tx) error {
		if err := b.mustBeFree(tx, call.Bytes(keyArg)); err != nil {
			return err
		}
		if design.IsWindow() || call.Has(mirrorArg) {
			if err := b.runner.NeedFormat(engine.SecondFormat, "a filter with WINDOW or MIRROR"); err != nil {
				return err
			}
		}
		call.Reply.OK()
		if call.Has(mirrorArg) {
			return b.reserveMirror(call, tx, design)
		}
		_, err := b.catalog.Create(tx, call.Bytes(keyArg), design, false)
		return err
	})
}

func (b *Filters) reservedDesign(call *command.Call) (bloom.Design, error) {
	capacity, rate := uint64(call.Int(capacityArg)), call.FractionOr(rateArg, 0)
	expansion, fixed := call.Int(expansionArg), call.Has(nonScalingArg) || call.Has(hashArg)
	switch {
	case call.Has(windowArg) && (fixed || call.Has(expansionArg)):
		return bloom.Design{}, errWindowOptions
	case call.Has(windowArg):
		return bloom.NewWindowDesign(capacity, rate, time.Duration(call.Int(windowArg))*time.Millisecond, b.clock)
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

// reserveMirror allows one mirror at a time. A second would miss the adds that follow the first one's rename.
func (b *Filters) reserveMirror(call *command.Call, tx *transact.Tx, design bloom.Design) error {
	name := call.Bytes(mirrorArg)
	source, err := b.catalog.Lookup(tx, name)
	switch {
	case err != nil:
		return err
	case source == nil:
		return command.Errorf("not found: the filter '%s', which MIRROR names", command.Excerpt(name))
	case source.IsLoading():
		return errLoading
	case catalog.IsMirror(tx.Keys.Get(name)):
		return command.Errorf("'%s' is itself a mirror; RENAME it first", command.Excerpt(name))
	}
	if err := b.mustHaveNoMirror(tx, source, name); err != nil {
		return err
	}
	return b.catalog.CreateMirror(tx, call.Bytes(keyArg), design, source)
}

func (b *Filters) mustHaveNoMirror(tx *transact.Tx, f *filter, name []byte) error {
	mirror, mirrorName, err := b.catalog.LookupMirror(tx, f)
	if mirror != nil {
		return command.Errorf("'%s' has a mirror, '%s'; RENAME or DEL that first",
			command.Excerpt(name), command.Excerpt(mirrorName))
	}
	return err
}

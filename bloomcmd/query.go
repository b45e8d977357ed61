package bloomcmd

import (
	"slices"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/command"
)

func (b *Filters) exists(call *command.Call, f *filter) error {
	call.Reply.Bool(f != nil && f.At(call.Now, b.clock).Has(f.Hash(call.Bytes(itemArg))))
	return nil
}

func (b *Filters) existMany(call *command.Call, f *filter) error {
	items := call.List(itemsArg)
	if len(items) > quickItems {
		if err := blockAndReserve(call, len(items)*longestReply); err != nil {
			return err
		}
	}
	var view bloom.View
	if f != nil {
		view = f.At(call.Now, b.clock)
	}
	call.Reply.Array(len(items))
	for i, item := range items {
		if f != nil && i%bloom.WarmBatch == 0 {
			f.WarmLookups(items[i:])
		}
		call.Reply.Bool(f != nil && view.Has(f.Hash(item)))
	}
	return nil
}

func blockAndReserve(call *command.Call, size int) error {
	if _, err := call.Block(); err != nil {
		return err
	}
	return call.Reserve(command.BulkSize(size))
}

func (b *Filters) cardinality(call *command.Call, f *filter) error {
	var items uint64
	if f != nil {
		_, items = f.At(call.Now, b.clock).Design().Totals()
	}
	call.Reply.Int(int64(items))
	return nil
}

type infoField struct {
	option, title string
	value         int64
}

func (b *Filters) info(call *command.Call, f *filter) error {
	if f == nil {
		return errNotFound
	}
	design := f.At(call.Now, b.clock).Design()
	capacity, items := design.Totals()
	// Clients break on any other fields or order.
	fields := []infoField{
		{"CAPACITY", "Capacity", int64(capacity)},
		{"SIZE", "Size", f.Memory()},
		{"FILTERS", "Number of filters", int64(len(design.Layers))},
		{"ITEMS", "Number of items inserted", int64(items)},
		{"EXPANSION", "Expansion rate", int64(design.Expansion)},
	}
	reply := call.Reply
	titled := reply.RESP3 || !call.Has(fieldArg)
	if call.Has(fieldArg) {
		asked := call.Bytes(fieldArg)
		fields = slices.DeleteFunc(fields, func(field infoField) bool { return !command.IsWord(asked, field.option) })
		if len(fields) == 0 {
			return command.Bare.Errorf("Invalid information value")
		}
	}
	if titled {
		reply.Map(len(fields))
	} else {
		reply.Array(1)
	}
	for _, field := range fields {
		if titled {
			reply.Status(field.title)
		}
		if field.option == "EXPANSION" && field.value == 0 {
			reply.Null()
		} else {
			reply.Int(field.value)
		}
	}
	return nil
}

func (b *Filters) stats(call *command.Call, f *filter) error {
	if f == nil {
		return errNotFound
	}
	view := f.At(call.Now, b.clock)
	design, stats := view.Design(), view.Stats()
	capacity, items := design.Totals()
	var estimate uint64
	for _, inLayer := range stats.Items {
		estimate += inLayer
	}
	reply := call.Reply
	reply.Map(11)
	reply.Text("fill")
	reply.Float(stats.Fill)
	reply.IntField("estimated_items", int64(estimate))
	reply.Text("false_positive_rate")
	reply.Float(stats.Rate)
	reply.IntField("layers", int64(len(design.Layers)))
	reply.IntField("bytes", design.Bytes())
	reply.IntField("capacity", int64(capacity))
	reply.IntField("items", int64(items))
	reply.IntField("window_ms", design.Window.Length.Milliseconds())
	placement := f.Group.Copies.Placement()
	reply.TextField("owner", placement.Owner)
	reply.IntField("copies", int64(placement.Copies))
	reply.IntField("copies_in_sync", int64(placement.InSync))
	return nil
}

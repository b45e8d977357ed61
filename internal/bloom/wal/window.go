package wal

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/clock"
)

// Age drops the layers of a window that have expired, and logs its age if that is due.
// The caller holds the filter's lock.
func (f *Filter) Age(c *clock.Clock) {
	if design, isDue := f.Aged(c); isDue {
		f.Filter.Extend(design)()
		f.record(appendDesign(nil, design))
		f.wal.recount(f)
	}
}

// appendWindow writes a tagWindow record: a length and a dump's header; the window's length, capacity, rate and
// first layer; its stamp's age, time, uptime and boot; and when each layer was opened, and its moved items.
func appendWindow(data, header []byte, design bloom.Design) []byte {
	w, reading := design.Window, design.Window.Stamp.Reading
	data = append(appendNumbers(data, tagWindow, uint64(len(header))), header...)
	for _, n := range []uint64{
		uint64(w.Length), w.Capacity, math.Float64bits(w.Rate), uint64(w.First),
		uint64(w.Stamp.Age), uint64(reading.Time), uint64(reading.Uptime), uint64(len(reading.Boot)),
	} {
		data = binary.AppendUvarint(data, n)
	}
	data = append(data, reading.Boot...)
	for _, shape := range design.Layers {
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(shape.Opened)), shape.Moved)
	}
	return data
}

// window reads the part of a tagWindow record that follows the header.
func (f *fields) window(design *bloom.Design) error {
	w := &design.Window
	w.Length, w.Capacity, w.Rate, w.First = f.duration(), f.number(), math.Float64frombits(f.number()), f.layer()
	w.Stamp.Age = f.duration()
	w.Stamp.Reading = clock.Reading{
		Time: clock.Time(f.number()), Uptime: clock.Time(f.number()), Boot: string(f.bytes(f.number())),
	}
	for i := range design.Layers {
		design.Layers[i].Opened, design.Layers[i].Moved = f.duration(), f.number()
	}
	if w.Length < bloom.ShortestWindow || w.Length > bloom.LongestWindow || !(0 < w.Rate && w.Rate < 1) {
		return errBadRecord
	}
	return f.err
}

func (f *fields) duration() time.Duration { return time.Duration(min(f.number(), math.MaxInt64/2)) }

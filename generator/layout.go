package generator

import (
	"errors"
	"fmt"
	"hash/crc32"
	"time"
)

// endOfDatesMs is 10000-01-01, the first moment that RFC 3339 cannot write.
const endOfDatesMs = 253402300800000

// A Layout says which bits of an ID hold what, and when time begins.
// Get one from [DefaultLayout] or [ParseLayout]. Layouts compare with ==.
type Layout struct {
	time, node, seq, shard field
	tickMs                 int64
	epochMs                int64
}

// field is a span of bits. An absent field is the zero value.
type field struct{ bits, shift uint8 }

func (f field) size() uint64            { return 1 << f.bits }
func (f field) get(id uint64) uint64    { return id >> f.shift & (f.size() - 1) }
func (f field) put(value uint64) uint64 { return value << f.shift }

// Parts is what an ID holds. A field that the layout lacks is 0.
type Parts struct {
	Time             time.Time
	Node, Seq, Shard int64
}

// Epoch is the moment of tick 0.
func (l Layout) Epoch() time.Time { return time.UnixMilli(l.epochMs).UTC() }

// WithEpoch returns the layout with another epoch, cut to whole milliseconds.
func (l Layout) WithEpoch(epoch time.Time) Layout {
	l.epochMs = epoch.UnixMilli()
	return l
}

// End is the first moment for which there is no ID.
func (l Layout) End() time.Time { return l.timeOf(l.ticks()) }

// Nodes is how many generators can share the layout: 1 if it has no node field.
func (l Layout) Nodes() int64 { return int64(l.node.size()) }

// Tick is the unit of the time field.
func (l Layout) Tick() time.Duration { return l.tickLength().duration() }

// IDsPerTick is how many IDs one node has in a tick.
func (l Layout) IDsPerTick() int64 { return int64(l.seq.size()) }

// Shards is the number of shards: 0 if the layout has no shard field.
func (l Layout) Shards() int64 {
	if l.shard.bits == 0 {
		return 0
	}
	return int64(l.shard.size())
}

// ShardOf maps a routing key to a shard: its CRC-32 (IEEE) modulo [Layout.Shards].
func (l Layout) ShardOf(key []byte) int64 {
	return int64(uint64(crc32.ChecksumIEEE(key)) % l.shard.size())
}

// WithShard returns id with its shard field set. All shards share one counter,
// so the result is as unique as id was.
func (l Layout) WithShard(id, shard int64) (int64, error) {
	if l.shard.bits == 0 {
		return 0, fmt.Errorf("the layout %v has no shard field", l)
	}
	if shard < 0 || shard >= l.Shards() {
		return 0, fmt.Errorf("shard %d is out of range: the layout has shards 0 to %d", shard, l.Shards()-1)
	}
	return int64(uint64(id)&^l.shard.put(l.shard.size()-1) | l.shard.put(uint64(shard))), nil
}

// Decode takes an ID apart. On a 64-bit layout, a negative id stands for the
// unsigned number with the same bits, which other generators may issue.
func (l Layout) Decode(id int64) (Parts, error) {
	bits := uint64(id)
	if bits>>l.width() != 0 {
		return Parts{}, fmt.Errorf("%d does not fit in the %d bits of the layout %v", bits, l.width(), l)
	}
	tick := l.time.get(bits)
	if tick >= l.ticksWithDates() {
		return Parts{}, errors.New("the ID's time is past the year 9999")
	}
	return Parts{
		Time:  l.timeOf(tick),
		Node:  int64(l.node.get(bits)),
		Seq:   int64(l.seq.get(bits)),
		Shard: int64(l.shard.get(bits)),
	}, nil
}

// Encode undoes [Layout.Decode]. It is for the caller to make sure that the ID is new.
func (l Layout) Encode(parts Parts) (int64, error) {
	node, seq, shard := uint64(parts.Node), uint64(parts.Seq), uint64(parts.Shard)
	if node >= l.node.size() || seq >= l.seq.size() || shard >= l.shard.size() {
		return 0, fmt.Errorf("node %d, seq %d and shard %d do not fit in the layout %v",
			parts.Node, parts.Seq, parts.Shard, l)
	}
	first, err := l.FirstID(parts.Time)
	if err != nil {
		return 0, err
	}
	return first | int64(l.node.put(node)|l.seq.put(seq)|l.shard.put(shard)), nil
}

// FirstID is the smallest ID of the tick that holds t, on any node or shard.
func (l Layout) FirstID(t time.Time) (int64, error) {
	if t.Before(l.Epoch()) {
		return 0, fmt.Errorf("%s is before the epoch, %s", formatTime(t), formatTime(l.Epoch()))
	}
	if !t.Before(l.End()) {
		return 0, fmt.Errorf("%s is past the end of the layout, %s", formatTime(t), formatTime(l.End()))
	}
	return int64(l.time.put(uint64((t.UnixMilli() - l.epochMs) / l.tickMs))), nil
}

func (l Layout) width() uint8 { return l.time.shift + l.time.bits }

// ticks counts the usable ticks. A 64-bit layout stops short of its sign bit.
func (l Layout) ticks() uint64 {
	return min(l.time.size(), 1<<(63-l.time.shift), l.ticksWithDates())
}

func (l Layout) ticksWithDates() uint64 {
	return uint64(max(0, endOfDatesMs-1-l.epochMs) / l.tickMs)
}

func (l Layout) timeOf(tick uint64) time.Time {
	return time.UnixMilli(l.epochMs + int64(tick)*l.tickMs).UTC()
}

// startOf and tickAt convert between ticks and the wall clock.
func (l Layout) startOf(tick uint64) micros { return micros(l.epochMs+int64(tick)*l.tickMs) * 1000 }

func (l Layout) tickAt(wall micros) uint64 {
	return uint64(max(0, wall-l.startOf(0)) / l.tickLength())
}

func (l Layout) tickLength() micros { return micros(l.tickMs) * 1000 }

package generator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	defaultEpochMs = 1577836800000 // 2020-01-01T00:00:00Z
	longestTick    = time.Second
)

var presets = map[string]struct {
	fields  string
	epochMs int64
}{
	"default":    {"time:41,node:10,seq:12", defaultEpochMs},
	"twitter":    {"time:41,node:10,seq:12", 1288834974657},
	"discord":    {"time:42,node:10,seq:12", 1420070400000},
	"instagram":  {"time:41,shard:13,seq:10", 1314220021721},
	"sonyflake":  {"time:39@10ms,seq:8,node:16", 1409529600000},
	"sonyflake2": {"time:39@10ms,seq:8,node:16", 1735689600000},
	"baidu":      {"time:28@1s,node:22,seq:13", 1463673600000},
	"yitter":     {"time:41,node:6,seq:6", 1582136402000},
	"js53":       {"time:41,node:4,seq:8", defaultEpochMs},
}

// DefaultLayout is time:41,node:10,seq:12, in milliseconds from 2020-01-01T00:00:00Z.
func DefaultLayout() Layout {
	return Layout{time: field{41, 22}, node: field{10, 12}, seq: field{12, 0}, tickMs: 1, epochMs: defaultEpochMs}
}

// ParseLayout reads a list of fields from high bits to low, such as
// "time:41,node:6,seq:10,shard:6" or "time:39@10ms,seq:8,node:16". Time comes
// first and seq is required. Such a layout has the default epoch.
//
// It also takes the name of a preset, which has its own epoch: default,
// twitter, discord, instagram, sonyflake, sonyflake2, baidu, yitter or js53.
func ParseLayout(text string) (Layout, error) {
	fields, epochMs := strings.ToLower(strings.TrimSpace(text)), int64(defaultEpochMs)
	if preset, ok := presets[fields]; ok {
		fields, epochMs = preset.fields, preset.epochMs
	}
	layout := Layout{tickMs: 1, epochMs: epochMs}
	if err := layout.setFields(fields); err != nil {
		return Layout{}, fmt.Errorf("layout %.80q: %w", text, err)
	}
	return layout, nil
}

func (l *Layout) setFields(list string) error {
	if !strings.Contains(list, ":") {
		return fmt.Errorf("expected fields such as time:41,node:10,seq:12, or one of %s",
			strings.Join(slices.Sorted(maps.Keys(presets)), ", "))
	}
	var order []*field
	for item := range strings.SplitSeq(list, ",") {
		f, err := l.setField(item)
		if err != nil {
			return err
		}
		order = append(order, f)
	}
	width := 0
	for _, f := range slices.Backward(order) {
		f.shift = uint8(width)
		width += int(f.bits)
	}
	switch {
	case order[0] != &l.time:
		return errors.New("the first field must be time")
	case l.seq.bits == 0:
		return errors.New("it needs a seq field")
	case width > 64:
		return fmt.Errorf("the fields take %d bits, and an ID has 64", width)
	}
	return nil
}

// setField reads one "name:bits" or "time:bits@unit".
func (l *Layout) setField(item string) (*field, error) {
	name, size, _ := strings.Cut(item, ":")
	name = strings.TrimSpace(name)
	f := l.fieldsByName()[name]
	if f == nil {
		return nil, fmt.Errorf("unknown field %.20q: the fields are time, node, seq and shard", name)
	}
	if f.bits != 0 {
		return nil, fmt.Errorf("%s appears twice", name)
	}
	size, unit, hasUnit := strings.Cut(size, "@")
	bits, err := strconv.ParseUint(strings.TrimSpace(size), 10, 8)
	if err != nil || bits < 1 || bits > 62 {
		return nil, fmt.Errorf("%s needs a width from 1 to 62 bits", name)
	}
	f.bits = uint8(bits)
	if !hasUnit {
		return f, nil
	}
	if f != &l.time {
		return nil, errors.New("only time takes a unit")
	}
	tick, err := time.ParseDuration(strings.TrimSpace(unit))
	if err != nil || tick < time.Millisecond || tick > longestTick || tick%time.Millisecond != 0 {
		return nil, fmt.Errorf("the time unit must be whole milliseconds, from 1ms to %v", longestTick)
	}
	l.tickMs = tick.Milliseconds()
	return f, nil
}

func (l *Layout) fieldsByName() map[string]*field {
	return map[string]*field{"time": &l.time, "node": &l.node, "seq": &l.seq, "shard": &l.shard}
}

// String lists the fields as [ParseLayout] reads them. It leaves out the epoch.
func (l Layout) String() string {
	fields := l.fieldsByName()
	highestFirst := func(a, b string) int { return cmp.Compare(fields[b].shift, fields[a].shift) }
	var items []string
	for _, name := range slices.SortedFunc(maps.Keys(fields), highestFirst) {
		if bits := fields[name].bits; bits > 0 {
			items = append(items, fmt.Sprintf("%s:%d", name, bits))
		}
	}
	if l.tickMs > 1 {
		items[0] += fmt.Sprintf("@%dms", l.tickMs)
	}
	return strings.Join(items, ",")
}

// ParseTime reads Unix milliseconds, an RFC 3339 time, or a date, which means
// midnight UTC. The result lies between the years 1970 and 9999.
func ParseTime(text string) (time.Time, error) {
	t, ok := parseTime(strings.ToUpper(strings.TrimSpace(text)))
	if !ok {
		return time.Time{}, fmt.Errorf(
			"%.80q is not Unix milliseconds, a date such as 2024-05-17, or a time such as 2024-05-17T09:30:00Z", text)
	}
	if t.Before(time.UnixMilli(0)) || !t.Before(time.UnixMilli(endOfDatesMs)) {
		return time.Time{}, fmt.Errorf("%.80q is outside the years 1970 to 9999", text)
	}
	if ms := t.UnixMilli(); ms > 0 && ms < 1e11 && !strings.Contains(text, "-") {
		return time.Time{}, fmt.Errorf("%.80q is in %d as Unix milliseconds; "+
			"multiply seconds by 1000, and write a date as 2024-05-17", text, t.UTC().Year())
	}
	return t.UTC(), nil
}

func parseTime(text string) (time.Time, bool) {
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.UnixMilli(ms), true
	}
	if t, err := time.Parse(time.DateOnly, text); err == nil {
		return t, true
	}
	// RFC 3339 allows a space for the T, and databases print it so.
	t, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
	return t, err == nil
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

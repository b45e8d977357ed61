package bloom

import (
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
)

// A window's layers are in generations. A generation takes the adds of a quarter of the window, and is
// dropped a whole window after that, so at most five are alive. Each has a fifth of the rate, and grows within
// that share as a plain filter does. So the rate holds however the adds are spread.
//
// A window keeps its own time, its age, which no wall clock can move. The age follows the monotonic clock of the
// server that has the window. Each change of design carries a Stamp, from which another process takes it up.
const (
	quarters    = 4
	generations = quarters + 1
	// The first layer of a generation has most of its share, which keeps even traffic within 17 bits an item at 0.01.
	firstShare = 0.8
	// It has a little room to spare, and the second layer is small, since even traffic is never quite even.
	spareRoom  = 1.01
	secondSize = 1.0 / 8
	// An idle window is stamped this often while it has items, to bound the time that a reboot leaves unknown.
	stampsInWindow = 64
	shortestStamp  = time.Minute
)

// The limits of a window's length.
const (
	ShortestWindow = 10 * time.Millisecond
	LongestWindow  = 10 * 365 * 24 * time.Hour
)

// A Window is the part of a Design that makes a filter forget. A plain filter's is zero.
type Window struct {
	Length time.Duration
	// Capacity is for one Length, and Rate for the whole filter.
	Capacity uint64
	Rate     float64
	// First numbers the first of the layers. Those before it have been dropped.
	First int
	Stamp Stamp
}

// A Stamp ties a window's age to a reading of a clock.
type Stamp struct {
	Age     time.Duration
	Reading clock.Reading
	// origin is when the age was 0. It is not stored, so only a Stamp that this process made has one.
	origin time.Time
}

// A timeline is a Stamp, and the origin that this process has worked out for it, if any.
type timeline struct {
	stamp  Stamp
	origin time.Time
}

func newStamp(origin time.Time, c *clock.Clock) Stamp {
	return Stamp{time.Since(origin), c.Read(), origin}
}

// IsWindow reports whether the filter forgets.
func (d Design) IsWindow() bool { return d.Window.Length > 0 }

func (w Window) quarter() time.Duration { return w.Length / quarters }

func (w Window) expiry(s Shape) time.Duration { return s.Opened + w.quarter() + w.Length }

// firstShape is that of a generation's first layer, for at least so many items.
func (w Window) firstShape(items uint64) (Shape, error) {
	capacity := float64(w.Capacity)/quarters*spareRoom + 1
	if float64(items) > capacity { // Otherwise the generations are alike, and so are searched together.
		capacity = float64(items) * spareRoom
	}
	return newShape(capacity, w.Rate/generations*firstShare)
}

// NewWindowDesign sizes a filter that remembers an item for at least a length of time, and at most 1.25 times that.
func NewWindowDesign(capacity uint64, rate float64, length time.Duration, c *clock.Clock) (Design, error) {
	w := Window{Length: length, Capacity: capacity, Rate: min(rate, highestRate), Stamp: newStamp(time.Now(), c)}
	shape, err := w.firstShape(0)
	return Design{Expansion: 2, Layers: []Shape{shape}, Window: w}, err
}

// Reserved is the bytes of the generations that a window lacks now, and will have under even traffic,
// with an overhead for each. Counting them from the start means that time alone never needs more memory.
func (d Design) Reserved(overhead int64) int64 {
	if !d.IsWindow() {
		return 0
	}
	shape, _ := d.Window.firstShape(0) // No layer is smaller.
	return (shape.Bytes() + overhead) * int64(max(0, generations-len(d.generations())))
}

// generations divides the layers, oldest first.
func (d Design) generations() (all []Design) {
	for i, shape := range d.Layers {
		if i == 0 || shape.Opened != d.Layers[i-1].Opened {
			all = append(all, Design{})
		}
		last := &all[len(all)-1]
		last.Layers = append(last.Layers, shape)
	}
	return all
}

// aged is a window's design at a later Stamp, without the layers that have expired, except so many of the last.
func (d Design) aged(stamp Stamp, kept int) Design {
	d.Window.Stamp = stamp
	for len(d.Layers) > kept && d.Window.expiry(d.Layers[0]) <= stamp.Age {
		d.Layers, d.Window.First = d.Layers[1:], d.Window.First+1
	}
	return d
}

// withRoom is a window's design at a later Stamp, with a last layer that can take an item.
func (d Design) withRoom(stamp Stamp) (Design, error) {
	d = d.aged(stamp, 0)
	all := d.generations()
	var shape Shape
	var err error
	switch last := len(d.Layers) - 1; {
	case last < 0 || stamp.Age >= d.Layers[last].Opened+d.Window.quarter():
		shape, err = d.Window.firstShape(sustainedItems(all))
		shape.Opened = stamp.Age
	case d.Layers[last].Items >= d.Layers[last].Capacity:
		shape, err = all[len(all)-1].nextInGeneration()
		shape.Opened = d.Layers[last].Opened
	default:
		return d, nil
	}
	if len(d.Layers) >= maxLayers {
		return d, errMostLayers
	}
	d.Layers = append(slices.Clip(d.Layers), shape)
	return d, err
}

// sustainedItems is what both of the last two generations took. Sizing the next for that spares it
// growth when items are added again and again, and leaves a single burst no lasting cost.
func sustainedItems(all []Design) uint64 {
	if len(all) < 2 {
		return 0
	}
	_, last := all[len(all)-1].Counts()
	_, before := all[len(all)-2].Counts()
	return min(last, before)
}

// nextInGeneration halves what is left of the generation's rate. After the second layer, it doubles the capacity.
func (d Design) nextInGeneration() (Shape, error) {
	if len(d.Layers) == 1 {
		first := d.Layers[0]
		return newShape(float64(first.Capacity)*secondSize+1, first.Rate*(1-firstShare)/firstShare/2)
	}
	capacity, _ := d.Counts()
	return newShape(float64(capacity), d.Layers[len(d.Layers)-1].Rate/2)
}

// origin is when the window's age was 0, by this process's monotonic clock.
func (f *Filter) origin(c *clock.Clock) time.Time {
	t := f.timeline.Load()
	if !t.origin.IsZero() {
		return t.origin
	}
	age := t.stamp.Age + c.Passed(t.stamp.Reading).Duration()
	origin := time.Now().Add(-age)
	if !f.timeline.CompareAndSwap(t, &timeline{t.stamp, origin}) {
		return f.origin(c)
	}
	return origin
}

// Anchor ties a window's Stamp to this process's monotonic clock now, so that no later leap of the Clock ages it.
func (f *Filter) Anchor(c *clock.Clock) {
	if f.IsWindow() {
		f.origin(c)
	}
}

func (f *Filter) restamp(stamp Stamp) {
	if t := f.timeline.Load(); t == nil || stamp.Age >= t.stamp.Age {
		f.timeline.Store(&timeline{stamp, stamp.origin})
	}
}

// Grown is the design that lets the filter take an item now, after [ErrMustGrow].
func (f *Filter) Grown(c *clock.Clock) (Design, error) {
	if !f.IsWindow() {
		return f.Design().Grown()
	}
	return f.Design().withRoom(newStamp(f.origin(c), c))
}

// UntilAging is how long it is until a window's design is worth logging though nothing is being added.
// If isAging is false, that never comes, unless the design changes.
func (f *Filter) UntilAging(c *clock.Clock) (wait time.Duration, isAging bool) {
	w, stamped := f.settings.Window, f.timeline.Load().stamp.Age
	due := stamped + max(w.Length/stampsInWindow, shortestStamp)
	for _, l := range *f.layers.Load() {
		if expiry := w.expiry(l.shape); stamped < expiry {
			due, isAging = min(due, expiry), true
		}
	}
	return due - time.Since(f.origin(c)), isAging
}

// Aged gives a window's design as of now, if UntilAging has run out.
func (f *Filter) Aged(c *clock.Clock) (design Design, isDue bool) {
	if wait, isAging := f.UntilAging(c); !isAging || wait > 0 {
		return design, false
	}
	return f.Design().aged(newStamp(f.origin(c), c), 1), true
}

// IsWindow reports whether the filter forgets.
func (f *Filter) IsWindow() bool { return f.settings.Window.Length > 0 }

// A View is a filter at one time. It leaves out the layers of a window that have expired.
// After a change of design, it must be taken again.
type View struct {
	f      *Filter
	layers []*layer
	age    time.Duration
}

// At takes a View, at a result of time.Now. Only a window uses that and the clock.
func (f *Filter) At(now time.Time, c *clock.Clock) View {
	v := View{f: f, layers: *f.layers.Load()}
	if f.IsWindow() {
		v.age = now.Sub(f.origin(c))
		for len(v.layers) > 0 && f.settings.Window.expiry(v.layers[0].shape) <= v.age {
			v.layers = v.layers[1:]
		}
	}
	return v
}

// Has reports whether an item may have been added, and is not forgotten.
func (v View) Has(h Hash) bool {
	if v.f.IsWindow() {
		return lastThatHas(v.layers, h) != nil
	}
	return anyHas(v.layers, h)
}

// Design describes what is in the View.
func (v View) Design() Design { return v.f.designOf(v.layers) }

// current is the layers in which an item need not be added again. It is empty if a window must first change its design.
func (v View) current() []*layer {
	if !v.f.IsWindow() || len(v.layers) == 0 {
		return v.layers
	}
	first := len(v.layers) - 1
	opened := v.layers[first].shape.Opened
	// The age that was taken up from another process may be short, so it is logged before an add rests on it.
	if v.age >= opened+v.f.settings.Window.quarter() || v.f.timeline.Load().stamp.origin.IsZero() {
		return nil
	}
	for first > 0 && v.layers[first-1].shape.Opened == opened {
		first--
	}
	return v.layers[first:]
}

// HasRoomFor reports whether adding some items is sure not to fail with [ErrMustGrow].
func (v View) HasRoomFor(items [][]byte) bool {
	current := v.current()
	if len(current) == 0 {
		return false
	}
	room := v.f.Room()
	if room >= uint64(len(items)) {
		return true
	}
	var absent uint64
	for _, item := range items {
		if !anyHas(current, v.f.Hash(item)) {
			absent++
		}
	}
	return room >= absent
}

// Add puts an item in the last layer, unless the filter seems to have it already. A window also puts it there if
// only an earlier generation has it, which is a change though the item is not new.
func (v View) Add(h Hash) (addition Addition, isChanged bool, err error) {
	current := v.current()
	if len(current) == 0 {
		return addition, false, ErrMustGrow
	}
	addition, isChanged, err = v.f.addTo(current, h)
	if !isChanged {
		return addition, false, err
	}
	if from := lastThatHas(v.layers[:len(v.layers)-len(current)], h); from != nil {
		addition.From, addition.Moved = from.number, from.moved.Add(1)
	}
	return addition, true, nil
}

package bloom

import (
	"errors"
	"math"
	"slices"
	"sync/atomic"
)

// Why Add took no item.
var (
	// errFull is in RedisBloom's words.
	errFull = errors.New("non scaling filter is full")
	// ErrMustGrow asks for [Filter.Grown] and [Filter.Extend].
	ErrMustGrow = errors.New("the filter needs another layer")
)

// A Filter may be read from any goroutine at any time, and changed from one at a time.
type Filter struct {
	// Bitmap is nil unless the design IsBitmap. Then only Design, Extend, Or and Chunks may be used beside it.
	Bitmap   *Bitmap
	settings Design // all but its Layers
	layers   atomic.Pointer[[]*layer]
	timeline atomic.Pointer[timeline] // nil unless it is a window
}

// New allocates an empty filter, with the design's item counts.
func New(design Design) *Filter {
	f := &Filter{settings: design}
	f.settings.Layers = nil
	if design.IsBitmap {
		f.Bitmap = new(Bitmap)
	}
	f.layers.Store(new([]*layer))
	f.Extend(design)()
	return f
}

// Extend allocates the layers that a design has beyond the filter's, which can take a while. The function that it
// returns is the change itself: it adds them, drops those before a window's first, and raises the counts.
func (f *Filter) Extend(design Design) (apply func()) {
	if f.Bitmap != nil {
		return func() { f.Bitmap.lengthen(design.Length) }
	}
	var added []*layer
	held := *f.layers.Load()
	for i, shape := range design.Layers {
		if number := design.Window.First + i; len(held) == 0 || number > held[len(held)-1].number {
			added = append(added, newLayer(shape, number))
		}
	}
	return func() {
		isDropped := func(l *layer) bool { return l.number < design.Window.First }
		layers := slices.DeleteFunc(slices.Concat(*f.layers.Load(), added), isDropped)
		for _, l := range layers {
			if i := l.number - design.Window.First; i < len(design.Layers) {
				raise(&l.items, design.Layers[i].Items)
				raise(&l.moved, design.Layers[i].Moved)
			}
		}
		if f.IsWindow() {
			f.restamp(design.Window.Stamp)
		}
		f.layers.Store(&layers)
	}
}

// Design describes the filter as it now is.
func (f *Filter) Design() Design { return f.designOf(*f.layers.Load()) }

func (f *Filter) designOf(layers []*layer) Design {
	design := f.settings
	if f.Bitmap != nil {
		design.Length = f.Bitmap.Len()
	}
	if f.IsWindow() && len(layers) > 0 {
		design.Window.First, design.Window.Stamp = layers[0].number, f.timeline.Load().stamp
	}
	for _, l := range layers {
		shape := l.shape
		shape.Items, shape.Moved = l.items.Load(), l.moved.Load()
		design.Layers = append(design.Layers, shape)
	}
	return design
}

// Hash prepares an item for this filter.
func (f *Filter) Hash(item []byte) Hash {
	if f.settings.RedisHash {
		return redisBloomHash(item)
	}
	return murmur3Hash(item)
}

// Has reports whether an item may have been added. It takes no account of time: see [Filter.At].
func (f *Filter) Has(h Hash) bool { return anyHas(*f.layers.Load(), h) }

func anyHas(layers []*layer, h Hash) bool {
	for _, l := range slices.Backward(layers) { // The last holds the most.
		if l.has(h) {
			return true
		}
	}
	return false
}

// Room is how many new items the filter can take before it must grow. One that never grows has no such limit.
func (f *Filter) Room() uint64 {
	if f.settings.Expansion == 0 {
		return math.MaxUint64
	}
	last := f.lastLayer()
	return last.shape.Capacity - min(last.shape.Capacity, last.items.Load())
}

func (f *Filter) lastLayer() *layer {
	layers := *f.layers.Load()
	return layers[len(layers)-1]
}

// An Addition is an item that changed a filter: where it went, and that layer's count with it.
type Addition struct {
	Hash  Hash
	Layer int
	Items uint64
	// If a window had the item already, From is the layer that had it, and Moved that layer's count, which is above 0.
	From  int
	Moved uint64
}

// IsNew reports whether the filter lacked the item.
func (a Addition) IsNew() bool { return a.Moved == 0 }

// Add is [View.Add] for a filter that is not a window.
func (f *Filter) Add(h Hash) (addition Addition, isNew bool, err error) {
	return f.addTo(*f.layers.Load(), h)
}

// addTo puts an item in the last of some layers, unless they seem to have it already.
func (f *Filter) addTo(layers []*layer, h Hash) (addition Addition, isChanged bool, err error) {
	index := len(layers) - 1
	last := layers[index]
	items := last.items.Load()
	switch full := items >= last.shape.Capacity && !f.settings.Unbounded; {
	case anyHas(layers[:index], h), full && last.has(h):
		return addition, false, nil
	case full && f.settings.Expansion == 0:
		return addition, false, errFull
	case full:
		return addition, false, ErrMustGrow
	case !last.set(h):
		return addition, false, nil
	}
	last.items.Store(items + 1)
	return Addition{Hash: h, Layer: last.number, Items: items + 1}, true, nil
}

// numbered finds a layer. It gives nil for one that a window has dropped, and fails for one that is yet to come.
func (f *Filter) numbered(number int) (*layer, error) {
	layers := *f.layers.Load()
	if len(layers) == 0 || number > layers[len(layers)-1].number {
		return nil, errors.New("a change is for a layer that the filter lacks")
	}
	if index := number - layers[0].number; index >= 0 {
		return layers[index], nil
	}
	return nil, nil
}

// Redo repeats an Addition, which does no harm if the filter has it already.
func (f *Filter) Redo(addition Addition) error {
	l, err := f.numbered(addition.Layer)
	if l != nil {
		l.set(addition.Hash)
		raise(&l.items, addition.Items)
	}
	if addition.IsNew() || err != nil {
		return err
	}
	l, err = f.numbered(addition.From)
	if l != nil {
		raise(&l.moved, addition.Moved)
	}
	return err
}

// Read copies bytes of a layer, from an offset, into data. One that a window has dropped has only zeros.
func (f *Filter) Read(layer int, offset int64, data []byte) {
	if l, _ := f.numbered(layer); l != nil {
		l.readBytes(offset, data)
	} else {
		clear(data)
	}
}

// Or sets the bits that data has in a layer, from an offset.
func (f *Filter) Or(layer int, offset int64, data []byte) error {
	if f.Bitmap != nil && 0 <= offset && offset <= MaxBitmapBytes-int64(len(data)) {
		f.Bitmap.or(offset, data)
		return nil
	}
	l, err := f.numbered(layer)
	if l == nil {
		return err
	}
	if offset < 0 || offset > l.shape.Bytes()-int64(len(data)) {
		return errors.New("bits are for a place that the filter lacks")
	}
	l.orBytes(offset, data)
	return nil
}

// Chunks calls visit with each piece of the design's bitmaps, of up to len(buffer) bytes, until it fails.
func (f *Filter) Chunks(design Design, buffer []byte, visit func(layer int, offset int64, data []byte) error) error {
	if f.Bitmap != nil {
		return f.Bitmap.chunks(buffer, visit)
	}
	for i, shape := range design.Layers {
		for offset := int64(0); offset < shape.Bytes(); offset += int64(len(buffer)) {
			data := buffer[:min(int64(len(buffer)), shape.Bytes()-offset)]
			f.Read(design.Window.First+i, offset, data)
			if err := visit(design.Window.First+i, offset, data); err != nil {
				return err
			}
		}
	}
	return nil
}

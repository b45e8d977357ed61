package bloom

import (
	"errors"
	"math"
	"slices"
	"sync/atomic"
)

// Why Add took no item.
var (
	// ErrFull is in RedisBloom's words.
	ErrFull = errors.New("non scaling filter is full")
	// ErrMustGrow asks for [Design.Grown] and [Filter.Extend].
	ErrMustGrow = errors.New("the filter needs another layer")
)

// A Filter may be read from any goroutine at any time, and changed from one at a time.
type Filter struct {
	// Bitmap is nil unless the design IsBitmap. Then only Design, Extend, Or and Chunks may be used beside it.
	Bitmap   *Bitmap
	settings Design // all but its Layers
	layers   atomic.Pointer[[]*layer]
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

// Extend allocates the layers that a design has beyond the filter's, which can
// take a while. The function that it returns is the change itself: it adds
// them, and raises the item counts to the design's.
func (f *Filter) Extend(design Design) (apply func()) {
	if f.Bitmap != nil {
		return func() { f.Bitmap.lengthen(design.Length) }
	}
	layers := slices.Clip(*f.layers.Load())
	for _, shape := range design.Layers[min(len(layers), len(design.Layers)):] {
		layers = append(layers, newLayer(shape))
	}
	return func() {
		for i, shape := range design.Layers {
			layers[i].raiseItems(shape.Items)
		}
		f.layers.Store(&layers)
	}
}

// Design describes the filter as it now is.
func (f *Filter) Design() Design {
	design := f.settings
	if f.Bitmap != nil {
		design.Length = f.Bitmap.Len()
	}
	for _, l := range *f.layers.Load() {
		shape := l.shape
		shape.Items = l.items.Load()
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

// Has reports whether an item may have been added.
func (f *Filter) Has(h Hash) bool { return anyHas(*f.layers.Load(), h) }

func anyHas(layers []*layer, h Hash) bool {
	for _, l := range slices.Backward(layers) { // The last holds the most.
		if l.has(h) {
			return true
		}
	}
	return false
}

// Room is how many new items the filter can take, or refuse for good, before it must grow.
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

// An Addition is a new item: where it went, and that layer's count with it.
type Addition struct {
	Hash  Hash
	Layer int
	Items uint64
}

// Add puts an item in the last layer, unless the filter seems to have it already.
func (f *Filter) Add(h Hash) (addition Addition, isNew bool, err error) {
	layers := *f.layers.Load()
	index := len(layers) - 1
	last := layers[index]
	items := last.items.Load()
	switch full := items >= last.shape.Capacity && !f.settings.Unbounded; {
	case anyHas(layers[:index], h), full && last.has(h):
		return addition, false, nil
	case full && f.settings.Expansion == 0:
		return addition, false, ErrFull
	case full:
		return addition, false, ErrMustGrow
	case !last.set(h):
		return addition, false, nil
	}
	last.items.Store(items + 1)
	return Addition{h, index, items + 1}, true, nil
}

// Redo repeats an Addition, which does no harm if the filter has it already.
func (f *Filter) Redo(addition Addition) error {
	layers := *f.layers.Load()
	if addition.Layer >= len(layers) {
		return errors.New("an item is for a layer that the filter lacks")
	}
	layers[addition.Layer].set(addition.Hash)
	layers[addition.Layer].raiseItems(addition.Items)
	return nil
}

// Read copies bytes of a layer, from an offset, into data.
func (f *Filter) Read(layer int, offset int64, data []byte) {
	(*f.layers.Load())[layer].readBytes(offset, data)
}

// Or sets the bits that data has in a layer, from an offset.
func (f *Filter) Or(layer int, offset int64, data []byte) error {
	if f.Bitmap != nil && 0 <= offset && offset <= MaxBitmapBytes-int64(len(data)) {
		f.Bitmap.or(offset, data)
		return nil
	}
	layers := *f.layers.Load()
	if layer >= len(layers) || offset < 0 || offset > layers[layer].shape.Bytes()-int64(len(data)) {
		return errors.New("bits are for a place that the filter lacks")
	}
	layers[layer].orBytes(offset, data)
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
			f.Read(i, offset, data)
			if err := visit(i, offset, data); err != nil {
				return err
			}
		}
	}
	return nil
}

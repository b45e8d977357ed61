package bloom

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// A dump's header is RedisBloom's, packed and little-endian. The log stores designs in the same form.
type dumpHeader struct {
	Items                      uint64
	Layers, Options, Expansion uint32
}

type dumpLayer struct {
	Bytes, Bits, Items uint64
	Rate, BitsPerItem  float64
	Probes             uint32
	Capacity           uint64
	// Scheme is RedisBloom's n2, which is 0 in all its current dumps.
	Scheme Scheme
}

const (
	dumpHeaderSize = 20
	dumpLayerSize  = 53

	optionNoRounding = 1
	option64BitHash  = 4
	optionNonScaling = 8
	redisOptions     = optionNoRounding | option64BitHash | optionNonScaling
	// optionOurs says that each layer names its hashing.
	optionOurs      = 1 << 8
	optionRedisHash = 1 << 9
	optionUnbounded = 1 << 10
	ourOptions      = redisOptions | optionOurs | optionRedisHash | optionUnbounded
)

// dumpTrailer ends a header that a client is given. RedisBloom would load our bitmaps, hash differently, and give
// false negatives. Its older versions ignore unknown options, but all refuse a header of the wrong length.
const dumpTrailer = "nextid"

// DumpHeader encodes the design as the first chunk of a dump.
func (d Design) DumpHeader() []byte { return append(d.AppendHeader(nil), dumpTrailer...) }

// TrimTrailer gives a dump's header in the form that every release of nextid reads. RedisBloom must not be sent it.
func TrimTrailer(header []byte) []byte {
	trimmed, _ := bytes.CutSuffix(header, []byte(dumpTrailer))
	if len(trimmed)%dumpLayerSize != dumpHeaderSize {
		return header
	}
	return trimmed
}

// AppendHeader encodes the design for our own files, with no trailer.
func (d Design) AppendHeader(data []byte) []byte {
	header := dumpHeader{Layers: uint32(len(d.Layers)), Expansion: d.Expansion}
	_, header.Items = d.Counts()
	header.Options = optionNoRounding | option64BitHash | optionOurs
	for option, set := range map[uint32]bool{
		optionNonScaling: d.Expansion == 0, optionRedisHash: d.RedisHash, optionUnbounded: d.Unbounded,
	} {
		if set {
			header.Options |= option
		}
	}
	layers := make([]dumpLayer, len(d.Layers))
	for i, s := range d.Layers {
		layers[i] = dumpLayer{
			Bytes: uint64(s.Bytes()), Bits: s.Bits, Items: s.Items, Rate: s.Rate, BitsPerItem: bitsPerItem(s.Rate),
			Probes: s.Probes, Capacity: s.Capacity, Scheme: s.Scheme,
		}
	}
	// Both types have a fixed size, so neither call can fail.
	data, _ = binary.Append(data, binary.LittleEndian, header)
	data, _ = binary.Append(data, binary.LittleEndian, layers)
	return data
}

// ParseHeader reads and checks the first chunk of our dump or RedisBloom's. It allocates no bitmap.
func ParseHeader(data []byte) (Design, error) {
	data = TrimTrailer(data)
	var header dumpHeader
	_, err := binary.Decode(data, binary.LittleEndian, &header)
	if err != nil || header.Layers == 0 || int64(len(data)) != dumpHeaderSize+dumpLayerSize*int64(header.Layers) {
		return Design{}, errors.New("it is not the header of a dump")
	}
	design, err := header.settings()
	if err != nil {
		return Design{}, err
	}
	layers := make([]dumpLayer, header.Layers)
	if _, err := binary.Decode(data[dumpHeaderSize:], binary.LittleEndian, layers); err != nil {
		return Design{}, err
	}
	for i, l := range layers {
		if header.Options&optionOurs == 0 && l.Scheme != Redis {
			return Design{}, errOldDump
		}
		if !l.isSound() {
			return Design{}, fmt.Errorf("the header of layer %d is impossible", i)
		}
		design.Layers = append(design.Layers, Shape{
			Bits: l.Bits, Probes: l.Probes, Scheme: l.Scheme, Capacity: l.Capacity, Rate: l.Rate, Items: l.Items,
		})
	}
	if _, items := design.Counts(); items != header.Items {
		return Design{}, errors.New("the header's item counts disagree")
	}
	return design, nil
}

var errOldDump = errors.New("the filter was made by an old RedisBloom, " +
	"with 32-bit hashes or sizes rounded to powers of two")

func (h dumpHeader) settings() (Design, error) {
	ours, scales := h.Options&optionOurs != 0, h.Options&optionNonScaling == 0
	switch {
	case h.Layers > maxLayers:
		return Design{}, fmt.Errorf("it has %d layers, and the limit is %d", h.Layers, maxLayers)
	case h.Options&^ourOptions != 0 || !ours && h.Options&^redisOptions != 0:
		return Design{}, fmt.Errorf("it has unknown options, %#x", h.Options)
	case h.Options&option64BitHash == 0:
		return Design{}, errOldDump
	case scales && (h.Expansion == 0 || h.Expansion > MaxExpansion || h.Options&optionUnbounded != 0):
		return Design{}, fmt.Errorf("it has an expansion of %d", h.Expansion)
	}
	design := Design{RedisHash: !ours || h.Options&optionRedisHash != 0, Unbounded: h.Options&optionUnbounded != 0}
	if scales {
		design.Expansion = h.Expansion
	}
	return design, nil
}

func (l dumpLayer) isSound() bool {
	return 0 < l.Bits && l.Bits <= maxBits && l.Bytes == wholeWords(l.Bits)/8 &&
		0 < l.Probes && l.Probes <= maxProbes && l.Scheme <= Mixed &&
		0 < l.Capacity && l.Capacity <= maxItems && l.Items <= 2*maxItems && 0 < l.Rate && l.Rate < 1
}

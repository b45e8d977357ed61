package server

import (
	"bytes"

	"github.com/nextid-project/nextid/internal/command"
)

// longestHeader fits a type byte, any 64-bit number and CRLF.
const longestHeader = 23

// A framer finds one request in bytes that arrive piece by piece. It resumes
// where it stopped, so its work is linear however the bytes are cut, and it
// judges each length before the data behind it arrives.
type framer struct {
	scanned int // bytes of the request that are checked
	missing int // words still to come, once the array header is read
	needed  int // the request is known to be at least this long
	spans   []span
}

// span locates a word within its request. Offsets survive the buffer's growth, as slices would not.
type span struct{ start, end int32 }

func protocolError(format string, args ...any) error {
	return command.Errorf("Protocol error: "+format, args...)
}

// frame examines the request at the start of input, and returns its size, or 0
// if it is incomplete. Until then, each call must pass the same bytes and more.
func (f *framer) frame(input []byte, limits *requestLimits) (size int, err error) {
	if len(input) == 0 {
		return 0, nil
	}
	if f.scanned == 0 {
		f.spans = f.spans[:0]
	}
	if input[0] == '*' {
		size, err = f.frameArray(input, limits)
	} else {
		size, err = f.frameInline(input)
	}
	if size > 0 {
		f.scanned, f.needed = 0, 0
	}
	return size, err
}

func (f *framer) frameArray(input []byte, limits *requestLimits) (int, error) {
	if f.scanned == 0 {
		count, size, ok := readHeader(input)
		switch {
		case !ok:
			return 0, protocolError("invalid multibulk length")
		case size == 0:
			return 0, nil
		case count > int64(limits.words):
			return 0, limits.exceeded("multibulk length", limits.words, "arguments")
		}
		f.scanned, f.missing = size, int(max(count, 0))
	}
	for ; f.missing > 0; f.missing-- {
		if complete, err := f.frameWord(input, limits); !complete {
			return 0, err
		}
	}
	return f.scanned, nil
}

func (f *framer) frameWord(input []byte, limits *requestLimits) (complete bool, err error) {
	rest := input[f.scanned:]
	if len(rest) == 0 {
		return false, nil
	}
	if rest[0] != '$' {
		return false, protocolError("expected '$', got '%s'", command.Excerpt(rest[:1]))
	}
	length, size, ok := readHeader(rest)
	switch {
	case !ok || length < 0:
		return false, protocolError("invalid bulk length")
	case size == 0:
		return false, nil
	case length > int64(limits.wordBytes):
		return false, limits.exceeded("bulk length", limits.wordBytes, "bytes an argument")
	}
	start := f.scanned + size
	end := start + int(length)
	f.needed = end + len("\r\n")
	switch {
	case f.needed > limits.bytes:
		return false, limits.exceeded("request length", limits.bytes, "bytes a request")
	case f.needed > len(input):
		return false, nil
	case input[end] != '\r' || input[end+1] != '\n':
		return false, protocolError("an argument is longer than its stated length")
	}
	f.spans = append(f.spans, span{int32(start), int32(end)})
	f.scanned = f.needed
	return true, nil
}

// readHeader reads a type byte, a number and CRLF. A size of 0 means that more must arrive.
func readHeader(input []byte) (number int64, size int, ok bool) {
	if len(input) >= 4 && input[1]-'0' <= 9 && input[2] == '\r' && input[3] == '\n' {
		return int64(input[1] - '0'), 4, true
	}
	end := bytes.IndexByte(input[:min(len(input), longestHeader)], '\n')
	if end < 0 {
		return 0, 0, len(input) < longestHeader
	}
	if input[end-1] != '\r' {
		return 0, 0, false
	}
	number, ok = command.ParseInt(input[1 : end-1])
	return number, end + 1, ok
}

func (l *requestLimits) exceeded(what string, limit int, unit string) error {
	if l == &guestLimits {
		return protocolError("unauthenticated %s: before AUTH, the limit is %d %s", what, limit, unit)
	}
	return protocolError("invalid %s: the limit is %d %s", what, limit, unit)
}

package command

import (
	"bytes"
	"strconv"
	"strings"
)

// SplitArray gives the encoded elements of a reply that a [Reply] wrote, which
// must be an array of count. If it is an error instead, that is returned, and EXEC's null is ErrChanged.
func SplitArray(reply []byte, count int) ([][]byte, error) {
	header, rest, _ := bytes.Cut(reply, []byte("\r\n"))
	if line, isError := strings.CutPrefix(string(header), "-"); isError {
		code, text, _ := strings.Cut(line, " ")
		return nil, Code(code).Errorf("%s", text)
	}
	if string(header) == "*-1" || string(header) == "_" {
		return nil, ErrChanged
	}
	elements := make([][]byte, count)
	for i := range elements {
		size := replySize(rest)
		elements[i], rest = rest[:size], rest[size:]
	}
	if string(header) != "*"+strconv.Itoa(count) || len(rest) > 0 {
		return nil, Uncertain.Errorf("another server's reply is malformed")
	}
	return elements, nil
}

// replySize is the length of the first reply in data, or of all there is.
func replySize(data []byte) int {
	header, _, whole := bytes.Cut(data, []byte("\r\n"))
	if !whole || len(header) == 0 {
		return len(data)
	}
	size := len(header) + len("\r\n")
	count, _ := strconv.Atoi(string(header[1:]))
	switch header[0] {
	case '$', '=':
		if count >= 0 {
			size += min(count, len(data)) + len("\r\n")
		}
	case '%':
		count *= 2
		fallthrough
	case '*', '~':
		for ; count > 0 && size < len(data); count-- {
			size += replySize(data[size:])
		}
	}
	return min(size, len(data))
}

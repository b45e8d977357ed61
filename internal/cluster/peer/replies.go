package peer

import (
	"bufio"
	"errors"
	"io"
	"slices"

	"github.com/nextid-project/nextid/internal/command"
)

// largestReply is far more than a brief command gives.
const largestReply = 1 << 20

var errMalformed = errors.New("its reply is malformed")

// readReply appends one reply, as it was encoded.
func readReply(from *bufio.Reader, to []byte) ([]byte, error) {
	for start, left := len(to), int64(1); left > 0; left-- {
		line, err := from.ReadSlice('\n')
		if err != nil {
			return to, err
		}
		if len(line) < len("_\r\n") || len(to)-start > largestReply {
			return to, errMalformed
		}
		to = append(to, line...)
		kind := line[0]
		if kind != '$' && kind != '=' && kind != '*' && kind != '~' && kind != '%' {
			continue
		}
		count, ok := command.ParseInt(line[1 : len(line)-2])
		switch {
		case !ok || count > largestReply:
			return to, errMalformed
		case count < 0:
		case kind == '%':
			left += 2 * count
		case kind == '*' || kind == '~':
			left += count
		default:
			at, size := len(to), int(count)+len("\r\n")
			to = slices.Grow(to, size)[:at+size]
			if _, err := io.ReadFull(from, to[at:]); err != nil {
				return to, err
			}
		}
	}
	return to, nil
}

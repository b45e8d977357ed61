package httpwire

import (
	"bytes"
	"net/http"
	"strconv"

	"github.com/nextid-project/nextid/internal/command"
)

const (
	largestHeader = 16 << 10
	// longestLine bounds a chunk's size with its extensions, and a trailer.
	longestLine = 1 << 10
	// chunked is the length that fasthttp gives such a body.
	chunked = -1
)

var (
	errMalformed  = WithStatus(http.StatusBadRequest, command.Errorf("the request is not valid HTTP/1.1"))
	errChunks     = WithStatus(http.StatusBadRequest, command.Errorf("the chunks of the request's body are malformed"))
	errIncomplete = WithStatus(http.StatusBadRequest,
		command.Errorf("the request was cut short, or took too long to arrive"))
	errLongHeader = WithStatus(http.StatusRequestHeaderFieldsTooLarge,
		command.Errorf("the address and the headers may have %d KiB", largestHeader>>10))
)

// progress is how far a request has been checked, so that the work is linear however its bytes arrive.
type progress struct {
	scanned, headerSize int
	inTrailers          bool
}

// Frame implements command.Protocol.
func (p *protocol) Frame(conn command.Conn, input []byte, isLast bool) (size int, err error) {
	if p.x == nil {
		err = p.frameHeader(conn, input)
	}
	if err == nil && p.x != nil {
		size, err = p.frameBody(input)
	}
	if err == nil && size == 0 && isLast && len(bytes.TrimLeft(input, "\r\n")) > 0 {
		err = errIncomplete
	}
	return size, err
}

func (p *protocol) frameHeader(conn command.Conn, input []byte) error {
	// A client that speaks TLS or RESP would otherwise wait for the timeout.
	if first := input[0]; (first < 'A' || first > 'z') && first != '\r' && first != '\n' {
		return errMalformed
	}
	p.headerSize = p.findEmptyLine(input[:min(len(input), largestHeader)])
	if p.headerSize == 0 {
		if len(input) >= largestHeader {
			return errLongHeader
		}
		return nil
	}
	x := exchanges.Get().(*Exchange)
	x.source.Reset(input[:p.headerSize])
	x.buffered.Reset(&x.source)
	if err := x.Header.Read(x.buffered); err != nil || x.buffered.Buffered() > 0 {
		x.release()
		return errMalformed // The parser's own error would quote the request, password and all.
	}
	x.Conn, p.x, p.scanned = conn, x, p.headerSize

	length := x.Header.ContentLength()
	if length > 0 {
		if err := p.site.CheckBody(x, length); err != nil {
			return err
		}
	}
	mayBeWaiting := (length > 0 || length == chunked) && len(input) == p.headerSize && x.Header.IsHTTP11()
	if mayBeWaiting && bytes.EqualFold(x.Header.Peek("Expect"), []byte("100-continue")) {
		conn.Write([]byte("HTTP/1.1 100 Continue\r\n\r\n"))
	}
	return nil
}

// findEmptyLine returns where the first one ends, or 0.
func (p *progress) findEmptyLine(input []byte) int {
	for {
		at := bytes.IndexByte(input[p.scanned:], '\n')
		if at < 0 {
			p.scanned = len(input)
			return 0
		}
		p.scanned += at + 1
		lines := input[:p.scanned]
		if bytes.HasSuffix(lines, []byte("\n\r\n")) || bytes.HasSuffix(lines, []byte("\n\n")) {
			return p.scanned
		}
	}
}

func (p *protocol) frameBody(input []byte) (int, error) {
	length := p.x.Header.ContentLength()
	if length == chunked {
		return p.frameChunks(input)
	}
	if size := p.headerSize + max(length, 0); size <= len(input) {
		return size, nil
	}
	return 0, nil
}

// frameChunks counts the sizes and the trailers as part of the body, so that the limit covers them too.
func (p *protocol) frameChunks(input []byte) (int, error) {
	for {
		rest := input[p.scanned:]
		line, _, isWhole := bytes.Cut(rest[:min(len(rest), longestLine)], []byte("\r\n"))
		switch {
		case !isWhole && len(rest) < longestLine:
			return 0, nil
		case !isWhole || bytes.ContainsAny(line, "\r\n"):
			return 0, errChunks
		case p.inTrailers && len(line) == 0:
			return p.scanned + len("\r\n"), nil
		}
		size, end := 0, len(line)+len("\r\n")
		if !p.inTrailers {
			size = chunkSize(line)
			if size < 0 {
				return 0, errChunks
			}
		}
		if size > 0 {
			end += size + len("\r\n")
		}
		if err := p.site.CheckBody(p.x, p.scanned+end-p.headerSize); err != nil || end > len(rest) {
			return 0, err
		}
		if !bytes.HasSuffix(rest[:end], []byte("\r\n")) {
			return 0, errChunks
		}
		p.scanned, p.inTrailers = p.scanned+end, size == 0
	}
}

// chunkSize returns -1 for a line that has none.
func chunkSize(line []byte) int {
	digits, _, _ := bytes.Cut(line, []byte(";"))
	size, err := strconv.ParseUint(string(bytes.TrimRight(digits, " \t")), 16, 30)
	if err != nil {
		return -1
	}
	return int(size)
}

// body joins the chunks of a framed request, in place.
func (p *protocol) body(request []byte) []byte {
	rest := request[p.headerSize:]
	if p.x.Header.ContentLength() != chunked {
		return rest
	}
	for body := rest[:0]; ; {
		line, data, _ := bytes.Cut(rest, []byte("\r\n"))
		size := chunkSize(line)
		if size == 0 {
			return body
		}
		body, rest = append(body, data[:size]...), data[size+len("\r\n"):]
	}
}

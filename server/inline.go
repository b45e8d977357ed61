package server

import (
	"bytes"
	"encoding/hex"
	"strings"
)

// byteOrderMark starts a file of commands that was saved on Windows.
const byteOrderMark = "\xef\xbb\xbf"

var errUnbalancedQuotes = protocolError("unbalanced quotes in request")

// frameInline frames a request that is a plain line, as typed into telnet.
func (f *framer) frameInline(input []byte) (int, error) {
	input = input[:min(len(input), maxInline)]
	end := bytes.IndexByte(input[f.scanned:], '\n')
	if end < 0 {
		f.scanned = len(input)
		if f.scanned == maxInline {
			return 0, protocolError("too big inline request")
		}
		return 0, nil
	}
	end += f.scanned

	line := input[:end]
	for at := len(line) - len(bytes.TrimPrefix(line, []byte(byteOrderMark))); at < len(line); {
		if isSpace(line[at]) {
			at++
			continue
		}
		length, used, ok := unquoteWord(line[at:])
		if !ok {
			return 0, errUnbalancedQuotes
		}
		f.spans = append(f.spans, span{int32(at), int32(at + length)})
		at += used
	}
	return end + 1, nil
}

// unquoteWord rewrites the word at the start of text in place, by Redis's
// rules. It returns the word's new length, and how much of text it took.
func unquoteWord(text []byte) (length, used int, ok bool) {
	for used < len(text) && !isSpace(text[used]) && text[used] != '"' && text[used] != '\'' {
		used++
	}
	length = used
	if used == len(text) || isSpace(text[used]) {
		return length, used, true
	}
	quote := text[used]
	for used++; used < len(text); length++ {
		if text[used] == quote {
			used++
			return length, used, used == len(text) || isSpace(text[used])
		}
		b, size := unescape(text[used:], quote)
		text[length] = b
		used += size
	}
	return 0, 0, false
}

// unescape reads one byte of quoted text. Within single quotes, only \' is an escape.
func unescape(text []byte, quote byte) (b byte, size int) {
	if text[0] != '\\' || len(text) == 1 || quote == '\'' && text[1] != '\'' {
		return text[0], 1
	}
	if text[1] == 'x' && len(text) >= 4 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if at := strings.IndexByte("nrtba", text[1]); at >= 0 {
		return "\n\r\t\b\a"[at], 2
	}
	return text[1], 2
}

func isSpace(b byte) bool { return b == ' ' || '\t' <= b && b <= '\r' }

// Package httpwire is HTTP/1.1 as a protocol of the server's, for the API and for redirects.
//
// A server such as net/http's gives each connection a goroutine, and spends most of a short request on
// waking it. Here a request is framed and answered on an event loop, and leaves that only if it must wait.
// fasthttp parses the header.
package httpwire

import (
	"bufio"
	"bytes"
	"errors"
	"net/http"
	"strconv"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/nextid-project/nextid/internal/command"
)

// pooledBytes is the largest buffer that is kept for another request.
const pooledBytes = 64 << 10

// A Site answers requests.
type Site interface {
	// Answer fills in the response. Its only error is that of Block, after which it is called again.
	Answer(x *Exchange) error
	// Refuse fills in the response to a request that could not be read or answered. x has no request.
	Refuse(x *Exchange, err error)
	// CheckBody is asked before a body that has at least this size is received.
	CheckBody(x *Exchange, size int) error
}

// An Exchange is a request and its response. It and its bytes are valid only while the Site has it.
type Exchange struct {
	command.Conn
	Header fasthttp.RequestHeader
	Body   []byte

	Status int
	// Content is the response's body, to append to.
	Content []byte
	fields  []byte

	source   bytes.Reader
	buffered *bufio.Reader
	head     []byte
	date     []byte
	dateUnix int64
}

var exchanges = sync.Pool{New: func() any { return &Exchange{buffered: bufio.NewReaderSize(nil, largestHeader)} }}

func (x *Exchange) release() {
	x.Conn, x.Body = nil, nil
	x.source.Reset(nil)
	if cap(x.Content) > pooledBytes {
		x.Content = nil
	}
	exchanges.Put(x)
}

// Target returns the path and the query, both still escaped.
func (x *Exchange) Target() (path, query []byte) {
	path, query, _ = bytes.Cut(x.Header.RequestURI(), []byte("?"))
	if len(path) == 0 || path[0] == '/' {
		return path, query
	}
	_, afterScheme, _ := bytes.Cut(path, []byte("://")) // as is sent to a proxy
	return bytes.TrimLeftFunc(afterScheme, func(r rune) bool { return r != '/' }), query
}

// Set adds a field to the response's header. A control character in the value becomes a space.
func (x *Exchange) Set(name, value string) {
	x.fields = append(append(x.fields, name...), ": "...)
	start := len(x.fields)
	x.fields = append(x.fields, value...)
	for i, b := range x.fields[start:] {
		if b < ' ' {
			x.fields[start+i] = ' '
		}
	}
	x.fields = append(x.fields, "\r\n"...)
}

func (x *Exchange) clearResponse() {
	x.Status, x.Content, x.fields = http.StatusOK, x.Content[:0], x.fields[:0]
}

// appendHead appends all of the response's header but the empty line that ends it.
func (x *Exchange) appendHead(head []byte) []byte {
	head = strconv.AppendInt(append(head, "HTTP/1.1 "...), int64(x.Status), 10)
	head = append(append(head, ' '), http.StatusText(x.Status)...)
	head = strconv.AppendInt(append(head, "\r\nContent-Length: "...), int64(len(x.Content)), 10)
	return append(append(head, "\r\n"...), x.fields...)
}

func (x *Exchange) send() {
	if now := x.Now(); now.Unix() != x.dateUnix {
		x.date, x.dateUnix = now.UTC().AppendFormat(x.date[:0], "Date: "+http.TimeFormat+"\r\n"), now.Unix()
	}
	x.head = append(x.appendHead(x.head[:0]), x.date...)
	switch {
	case x.Header.ConnectionClose():
		x.head = append(x.head, "Connection: close\r\n"...)
		x.Quit()
	case !x.Header.IsHTTP11():
		x.head = append(x.head, "Connection: keep-alive\r\n"...)
	}
	x.head = append(x.head, "\r\n"...)
	x.Write(x.head)
	if !x.Header.IsHead() {
		x.Write(x.Content)
	}
}

// A statusError is an error with an HTTP status of its own.
type statusError struct {
	status int
	error
}

// Unwrap keeps the cause's code.
func (e *statusError) Unwrap() error { return e.error }

// WithStatus gives an error an HTTP status.
func WithStatus(status int, err error) error { return &statusError{status, err} }

// StatusOf returns the status that [WithStatus] gave an error, and otherwise 0.
func StatusOf(err error) int {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status
	}
	return 0
}

// Protocol returns a [command.Service]'s NewProtocol.
func Protocol(site Site) func() command.Protocol {
	return func() command.Protocol { return &protocol{site: site} }
}

// A protocol is the state of one connection. Between requests it holds no memory.
type protocol struct {
	site Site
	x    *Exchange // nil until a header has been parsed
	progress
}

// Answer implements command.Protocol.
func (p *protocol) Answer(_ command.Conn, request []byte) error {
	x := p.x
	if x.Body == nil {
		x.Body = p.body(request)
	}
	x.clearResponse()
	if err := p.site.Answer(x); err != nil {
		return err
	}
	x.send()
	x.release()
	p.x, p.progress = nil, progress{}
	return nil
}

// Refuse implements command.Protocol.
func (p *protocol) Refuse(output []byte, err error) []byte {
	x := exchanges.Get().(*Exchange)
	defer x.release()
	x.clearResponse()
	p.site.Refuse(x, err)
	output = append(x.appendHead(output), "Connection: close\r\n\r\n"...)
	return append(output, x.Content...)
}

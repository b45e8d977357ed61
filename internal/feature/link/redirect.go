package link

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/netutil"

	"github.com/nextid-project/nextid/internal/clock"
)

const (
	largestHeader  = 16 << 10
	requestTimeout = 10 * time.Second
	idleTimeout    = 30 * time.Second
	// browserMemory is how long a browser may go on following a permanent link without asking.
	browserMemory = 24 * time.Hour
)

// A page is an answer other than a redirect. It holds nothing of the request.
type page struct {
	status int
	html   string
}

func newPage(status int, title, text string) page {
	return page{status, fmt.Sprintf(`<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">`+
		`<meta name="color-scheme" content="light dark"><title>%s</title>`+
		`<body style="font:1.1rem/1.5 system-ui,sans-serif;max-width:32rem;margin:20vh auto;padding:0 1.5rem"><h1>%[1]s</h1><p>%s</p></body></html>`, title, text)}
}

var (
	notFound    = newPage(http.StatusNotFound, "Link not found", "There is no link at this address. Check it for a missing character; capital letters matter.")
	gone        = newPage(http.StatusGone, "This link has ended", "It has expired, or has been opened as many times as it allows.")
	unavailable = newPage(http.StatusServiceUnavailable, "Please try again", "The link cannot be looked up at the moment.")
	wrongMethod = newPage(http.StatusMethodNotAllowed, "Method not allowed", "Links are opened with GET or HEAD.")
	badRequest  = newPage(http.StatusBadRequest, "Bad request", "The request is malformed, too large or too slow.")
	longHeader  = newPage(http.StatusRequestHeaderFieldsTooLarge, "Request too large", "The address and headers may have 16 KiB.")
)

// Serve answers browsers on a listener. stop finishes the requests that are under way, until its context ends.
func (l *Links) Serve(listener net.Listener, maxClients int) (stop func(context.Context) error) {
	server := &fasthttp.Server{
		ErrorHandler:                  l.refuse,
		ReadBufferSize:                largestHeader,
		MaxRequestBodySize:            1024,
		ReadTimeout:                   requestTimeout,
		WriteTimeout:                  requestTimeout,
		IdleTimeout:                   idleTimeout,
		NoDefaultServerHeader:         true,
		NoDefaultContentType:          true,
		DisablePreParseMultipartForm:  true,
		DisableHeaderNamesNormalizing: true,
		CloseOnShutdown:               true,
		SecureErrorLogMessage:         true,
		Logger:                        slog.NewLogLogger(l.Logger.Handler(), slog.LevelDebug),
	}
	server.Handler = func(request *fasthttp.RequestCtx) {
		if int(server.GetOpenConnectionsCount()) > maxClients*3/4 { // Idle connections must leave room for new visitors.
			request.SetConnectionClose()
		}
		l.answer(request)
	}
	go func() {
		if err := server.Serve(netutil.LimitListener(listener, maxClients)); err != nil {
			l.Logger.Error("the listener for links failed", "error", err)
		}
	}()
	return server.ShutdownWithContext
}

func (l *Links) answer(request *fasthttp.RequestCtx) {
	if !request.IsGet() && !request.IsHead() {
		request.Response.Header.Set("Allow", "GET, HEAD")
		l.show(request, wrongMethod)
		return
	}
	key := l.Site.keyAt(request.RequestURI())
	if !isKey(key) {
		l.show(request, notFound)
		return
	}
	entry, err := l.Finder.find(key, request.Time())
	if err != nil || !entry.exists() {
		l.showFailure(request, err, false)
		return
	}
	k, now := entry.link, l.records.Clock.At(request.Time())+entry.shift
	isLive := k.state(now) == live
	switch {
	case !isLive || request.IsHead():
	case k.maxVisits > 0:
		k, isLive, err = l.spendVisit(strings.Clone(key))
	default:
		l.visits.add(visited{key, k.createdMs}, request.Time().UnixMilli())
	}
	if err != nil || !isLive {
		l.showFailure(request, err, k.exists())
		return
	}
	l.redirect(request, k, now)
}

// keyAt takes a request's target. The result may share the bytes.
func (s Site) keyAt(uri []byte) string {
	path, _, _ := strings.Cut(unsafe.String(unsafe.SliceData(uri), len(uri)), "?")
	if _, afterScheme, isAbsolute := strings.Cut(path, "://"); isAbsolute && path[0] != '/' {
		path = strings.TrimLeftFunc(afterScheme, func(r rune) bool { return r != '/' })
	}
	return s.keyInPath(path)
}

func (l *Links) redirect(request *fasthttp.RequestCtx, k link, now clock.Time) {
	status, caching := http.StatusFound, "no-store"
	if k.permanent {
		status = http.StatusMovedPermanently
	}
	if k.permanent && k.maxVisits == 0 {
		memory := browserMemory
		if k.deadline != 0 {
			memory = min(k.deadline-now, clock.Of(memory)).Duration()
		}
		caching = "public, max-age=" + strconv.Itoa(int(memory.Seconds()))
	}
	header := &request.Response.Header
	header.SetStatusCode(status)
	header.Add("Location", k.url)
	header.Add("Cache-Control", caching)
	l.counts.note(status)
}

func (l *Links) showFailure(request *fasthttp.RequestCtx, err error, linkExists bool) {
	switch {
	case err != nil:
		l.Logger.Debug("a link could not be looked up", "error", err)
		request.Response.Header.Set("Retry-After", "1")
		l.show(request, unavailable)
	case linkExists:
		l.show(request, gone)
	default:
		l.show(request, notFound)
	}
}

func (l *Links) refuse(request *fasthttp.RequestCtx, err error) {
	if _, isTooLong := errors.AsType[*fasthttp.ErrSmallBuffer](err); isTooLong {
		skipHeader(request.Conn())
		l.show(request, longHeader)
	} else {
		l.show(request, badRequest)
	}
}

// skipHeader reads the rest of a header, within bounds. To close a connection
// that has unread bytes resets it, and the browser may then never see the answer.
func skipHeader(conn net.Conn) {
	if err := conn.SetReadDeadline(time.Now().Add(time.Second)); err != nil {
		return
	}
	lines := bufio.NewScanner(io.LimitReader(conn, 4*largestHeader))
	for lines.Scan() {
		if len(lines.Bytes()) == 0 {
			return
		}
	}
}

func (l *Links) show(request *fasthttp.RequestCtx, p page) {
	request.SetStatusCode(p.status)
	request.SetContentType("text/html; charset=utf-8")
	request.Response.Header.Set("Cache-Control", "no-store")
	request.SetBodyString(p.html)
	l.counts.note(p.status)
}

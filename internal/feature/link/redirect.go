package link

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/web/httpwire"
)

const (
	largestBody    = 1024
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

// pageHTML is a format that takes a title and a text.
const pageHTML = `<!doctype html><html lang="en"><meta charset="utf-8">` +
	`<meta name="viewport" content="width=device-width">` +
	`<meta name="color-scheme" content="light dark"><title>%s</title>` +
	`<body style="font:1.1rem/1.5 system-ui,sans-serif;max-width:32rem;margin:20vh auto;padding:0 1.5rem">` +
	`<h1>%[1]s</h1><p>%s</p></body></html>`

func newPage(status int, title, text string) page {
	return page{status, fmt.Sprintf(pageHTML, title, text)}
}

var (
	notFound = newPage(http.StatusNotFound, "Link not found",
		"There is no link at this address. Check it for a missing character; capital letters matter.")
	gone = newPage(http.StatusGone, "This link has ended",
		"It has expired, or has been opened as many times as it allows.")
	unavailable = newPage(http.StatusServiceUnavailable, "Please try again",
		"The link cannot be looked up at the moment.")
	wrongMethod = newPage(http.StatusMethodNotAllowed, "Method not allowed", "Links are opened with GET or HEAD.")
	badRequest  = newPage(http.StatusBadRequest, "Bad request", "The request is malformed, too large or too slow.")
	longHeader  = newPage(http.StatusRequestHeaderFieldsTooLarge, "Request too large",
		"The address and headers may have 16 KiB.")
)

var errBody = httpwire.WithStatus(http.StatusBadRequest, errors.New("the body is too large"))

// Redirects is the service that answers browsers.
func (l *Links) Redirects() *command.Service {
	return &command.Service{
		NewProtocol:    httpwire.Protocol(redirector{l}),
		RequestTimeout: requestTimeout,
		IdleTimeout:    idleTimeout,
		WaitsForRoom:   true,
	}
}

// A redirector is an [httpwire.Site].
type redirector struct{ *Links }

func (l redirector) Answer(x *httpwire.Exchange) error {
	if x.IsCrowded() { // Idle connections must leave room for new visitors.
		x.Header.SetConnectionClose()
	}
	if !x.Header.IsGet() && !x.Header.IsHead() {
		x.Set("Allow", "GET, HEAD")
		l.show(x, wrongMethod)
		return nil
	}
	key := l.Site.keyAt(x.Header.RequestURI())
	if !isKey(key) {
		l.show(x, notFound)
		return nil
	}
	entry, isAtHand := l.Finder.peek(key, x.Now())
	var err error
	if !isAtHand {
		if _, err := x.Block(); err != nil {
			return err
		}
		entry, err = l.Finder.find(key, x.Now())
	}
	k, now := entry.link, l.records.Clock.At(x.Now())+entry.shift
	isLive := err == nil && k.exists() && k.state(now) == live
	switch {
	case !isLive || x.Header.IsHead():
	case k.maxVisits > 0:
		if _, err := x.Block(); err != nil {
			return err
		}
		k, isLive, err = l.spendVisit(strings.Clone(key))
	default:
		l.visits.add(visited{key, k.createdMs}, l.records.Clock.WallAt(x.Now()).UnixMilli())
	}
	if err != nil || !isLive {
		l.showFailure(x, err, k.exists())
	} else {
		l.redirect(x, k, now)
	}
	return nil
}

func (l redirector) Refuse(x *httpwire.Exchange, err error) {
	pages := map[int]page{http.StatusBadRequest: badRequest, http.StatusRequestHeaderFieldsTooLarge: longHeader}
	l.show(x, cmp.Or(pages[httpwire.StatusOf(err)], unavailable))
}

func (redirector) CheckBody(_ *httpwire.Exchange, size int) error {
	if size > largestBody {
		return errBody
	}
	return nil
}

// keyAt finds the key in a request's target. The result may share the target's bytes.
func (s Site) keyAt(uri []byte) string {
	path, _, _ := strings.Cut(unsafe.String(unsafe.SliceData(uri), len(uri)), "?")
	if _, afterScheme, isAbsolute := strings.Cut(path, "://"); isAbsolute && path[0] != '/' {
		path = strings.TrimLeftFunc(afterScheme, func(r rune) bool { return r != '/' })
	}
	return s.keyInPath(path)
}

func (l *Links) redirect(x *httpwire.Exchange, k link, now clock.Time) {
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
	x.Status = status
	target := k.url
	if _, query, hasQuery := bytes.Cut(x.Header.RequestURI(), []byte("?")); k.passesQuery && hasQuery {
		target = withQuery(target, string(query))
	}
	x.Set("Location", target)
	x.Set("Cache-Control", caching)
	l.counts.note(status)
}

func (l *Links) showFailure(x *httpwire.Exchange, err error, linkExists bool) {
	switch {
	case err != nil:
		l.Logger.Debug("a link could not be looked up", "error", err)
		x.Set("Retry-After", "1")
		l.show(x, unavailable)
	case linkExists:
		l.show(x, gone)
	default:
		l.show(x, notFound)
	}
}

func (l *Links) show(x *httpwire.Exchange, p page) {
	x.Status, x.Content = p.status, append(x.Content, p.html...)
	x.Set("Content-Type", "text/html; charset=utf-8")
	x.Set("Cache-Control", "no-store")
	l.counts.note(p.status)
}

// Package api is the HTTP API: routes of our own under /v1, and those of Leaf and Tinyid.
//
// Each request logs in and runs one command, so it has no powers or guarantees but that command's.
package api

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/web/httpwire"
	"github.com/nextid-project/nextid/internal/web/respjson"
)

const (
	requestTimeout = time.Minute
	idleTimeout    = 2 * time.Minute

	jsonType = "application/json"
	textType = "text/plain; charset=utf-8"
)

// An API answers requests.
type API struct {
	routes   []*route
	unknown  *route
	requests *prometheus.CounterVec
}

// A route is a path and how it is answered.
type route struct {
	// path may end with {key}, which stands for the rest.
	path    string
	methods []string
	// serve appends the content, and returns its type. If it fails, what it appended is dropped.
	serve func(*httpwire.Exchange) (contentType string, err error)
	// fail answers an error in the way that the route's callers expect.
	fail func(*httpwire.Exchange, error) (contentType string)

	succeeded prometheus.Counter
}

var (
	onlyGet   = []string{http.MethodGet}
	onlyPost  = []string{http.MethodPost}
	getOrPost = []string{http.MethodGet, http.MethodPost}

	errNotFound = httpwire.WithStatus(http.StatusNotFound,
		command.Errorf("there is no such route; GET /v1/openapi.json lists them"))
)

// New returns the API of a server that has these commands.
func New(commands *command.Registry, metrics prometheus.Registerer) *API {
	a := &API{
		routes:  slices.Concat(ownRoutes(commands), leafRoutes(), tinyidRoutes()),
		unknown: &route{path: "other", fail: failInJSON},
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "nextid_api_requests_total",
			Help: "Answers of the HTTP API. An error of Leaf's or Tinyid's routes has the code that /v1 would give it.",
		}, []string{"route", "code"}),
	}
	for _, r := range a.routes {
		r.succeeded = a.requests.WithLabelValues(r.path, strconv.Itoa(http.StatusOK))
	}
	metrics.MustRegister(a.requests)
	return a
}

// Service is for a server to carry.
func (a *API) Service() *command.Service {
	return &command.Service{NewProtocol: httpwire.Protocol(a), RequestTimeout: requestTimeout, IdleTimeout: idleTimeout}
}

// Answer implements httpwire.Site.
func (a *API) Answer(x *httpwire.Exchange) error {
	r := a.routeOf(x)
	contentType, err := a.serve(x, r)
	switch {
	case err == nil:
		r.succeeded.Inc()
	case errors.Is(err, command.ErrMustBlock):
		return err
	default:
		x.CountError(err)
		err = respjson.WithCode(err)
		x.Content = x.Content[:0]
		a.count(r, statusOf(err))
		contentType = r.fail(x, err)
	}
	describe(x, contentType)
	return nil
}

func (a *API) serve(x *httpwire.Exchange, r *route) (contentType string, err error) {
	if r == a.unknown {
		return "", errNotFound
	}
	if !slices.Contains(r.methods, string(x.Header.Method())) {
		allowed := strings.Join(r.methods, ", ")
		x.Set("Allow", allowed)
		return "", httpwire.WithStatus(http.StatusMethodNotAllowed, command.Errorf("this route takes only %s", allowed))
	}
	if err := checkOrigin(x); err != nil {
		return "", err
	}
	return r.serve(x)
}

func (a *API) routeOf(x *httpwire.Exchange) *route {
	path, _ := x.Target()
	path = bytes.TrimSuffix(path, []byte("/"))
	for _, r := range a.routes {
		prefix, hasKey := strings.CutSuffix(r.path, "{key}")
		if string(path) == r.path || hasKey && len(path) > len(prefix) && string(path[:len(prefix)]) == prefix {
			return r
		}
	}
	return a.unknown
}

// Refuse implements httpwire.Site.
func (a *API) Refuse(x *httpwire.Exchange, err error) {
	// An error with neither a code nor a status, such as a panic, is not the request's fault.
	if statusOf(err) == http.StatusBadRequest && httpwire.StatusOf(err) == 0 {
		err = httpwire.WithStatus(http.StatusInternalServerError, err)
	}
	a.count(a.unknown, statusOf(err))
	describe(x, failInJSON(x, err))
}

func (a *API) count(r *route, status int) {
	a.requests.WithLabelValues(r.path, strconv.Itoa(status)).Inc()
}

// describe adds the fields that every response has. It forbids caching, since an ID from a cache would be a
// duplicate.
func describe(x *httpwire.Exchange, contentType string) {
	x.Set("Content-Type", contentType)
	x.Set("Cache-Control", "no-store")
	x.Set("X-Content-Type-Options", "nosniff")
}

func failInJSON(x *httpwire.Exchange, err error) (contentType string) {
	x.Status = statusOf(err)
	switch x.Status {
	case http.StatusUnauthorized:
		x.Set("WWW-Authenticate", `Basic realm="nextid", charset="UTF-8"`)
	case http.StatusServiceUnavailable:
		x.Set("Retry-After", "1")
	}
	x.Content = respjson.AppendError(x.Content, err)
	return jsonType
}

// statuses has 503 only for what surely had no effect, since clients and proxies repeat such a request.
var statuses = map[command.Code]int{
	command.Generic:       http.StatusBadRequest,
	command.NotLoggedIn:   http.StatusUnauthorized,
	command.WrongPassword: http.StatusUnauthorized,
	command.NoPermission:  http.StatusForbidden,
	command.Denied:        http.StatusForbidden,
	command.UnknownScript: http.StatusNotFound,
	command.Uncertain:     http.StatusInternalServerError,
	command.TryAgain:      http.StatusServiceUnavailable,
	command.BadClock:      http.StatusServiceUnavailable,
	command.OutOfMemory:   http.StatusInsufficientStorage,
}

// statusOf gives 409 to the other codes, such as WRONGTYPE and NOTHELD, which are about the state of the data.
func statusOf(err error) int {
	if errors.Is(err, command.ErrMaxClients) {
		return http.StatusServiceUnavailable
	}
	return cmp.Or(httpwire.StatusOf(err), statuses[command.CodeOf(err)], http.StatusConflict)
}

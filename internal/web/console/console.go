// Package console is the status page. It reads the names of the keys and the roles in etcd, and learns and does
// everything else by running commands, as the user who has logged in.
package console

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/command"
)

//go:embed assets
var assets embed.FS

const (
	viewTimeout = 5 * time.Second
	// These keep any number of open pages from competing with clients.
	viewsAtOnce   = 6
	actionsAtOnce = 4

	contentPolicy = "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
)

var (
	errStarting = errors.New("the server is starting or stopping")
	errBusy     = errors.New("the server is busy with other pages")
)

// A Source is a server that has started.
type Source struct {
	// Caller runs commands until its context ends.
	Caller func(context.Context) command.Caller
	Keys   *Keys
	// MayRead keeps the names of keys from a user whose patterns do not cover them.
	MayRead func(user, key string) bool
	// Roles gives each server's part in etcd, by its data folder. It is nil unless the cluster runs its own etcd.
	Roles func(context.Context) map[uuid.UUID]string
}

// Options are the page's surroundings.
type Options struct {
	// Source returns nil until the server has started.
	Source func() *Source
	// CheckAction says why a request may change nothing, or nil.
	CheckAction func(*http.Request) error
	Logger      *slog.Logger
}

type page struct {
	Options
	viewTurns, actionTurns chan struct{}
}

// Page serves the page at /, and what it asks for under /status/.
func Page(options Options) http.Handler {
	p := &page{options, make(chan struct{}, viewsAtOnce), make(chan struct{}, actionsAtOnce)}
	files, _ := fs.Sub(assets, "assets") // The folder is embedded.
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(files))
	for name, show := range views {
		routes.HandleFunc("GET /status/"+name, func(w http.ResponseWriter, r *http.Request) {
			shown, err := p.show(r, show)
			answer(w, shown, err)
		})
	}
	routes.HandleFunc("GET /status/session", p.describeSession)
	routes.Handle("POST /status/act", http.NewCrossOriginProtection().Handler(http.HandlerFunc(p.act)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		routes.ServeHTTP(w, r)
	})
}

func (p *page) show(r *http.Request, show view) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(r.Context(), viewTimeout)
	defer cancel()
	select {
	case p.viewTurns <- struct{}{}:
		defer func() { <-p.viewTurns }()
	case <-ctx.Done():
		return nil, errBusy
	}
	a, err := p.askerFor(ctx, r)
	if err != nil {
		return nil, err
	}
	return show(a, r.URL.Query())
}

func (p *page) askerFor(ctx context.Context, r *http.Request) (*asker, error) {
	source := p.Source()
	if source == nil {
		return nil, errStarting
	}
	user, password, _ := r.BasicAuth()
	return &asker{source, ctx, command.Login{User: user, Password: []byte(password)}}, nil
}

func (p *page) describeSession(w http.ResponseWriter, r *http.Request) {
	var session struct {
		User    string `json:"user"`
		Refusal string `json:"refusal,omitempty"`
	}
	session.User, _, _ = r.BasicAuth()
	if err := p.CheckAction(r); err != nil {
		session.Refusal = err.Error()
	}
	answer(w, encode(session), nil)
}

// answer gives 200 even with an error, since a mistyped ID is no failure of the page's.
func answer(w http.ResponseWriter, shown json.RawMessage, err error) {
	body := struct {
		Data  json.RawMessage `json:"data,omitempty"`
		Error string          `json:"error,omitempty"`
		Code  command.Code    `json:"code,omitempty"`
	}{Data: shown}
	if err != nil {
		body.Data, body.Error, body.Code = nil, err.Error(), command.CodeOf(err)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // The browser may have gone.
}

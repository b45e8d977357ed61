// Package console is the read-only status page. It keeps the names of a few keys,
// and learns everything else by running commands, as a client would.
package console

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"time"

	"github.com/nextid-project/nextid/internal/command"
)

//go:embed assets
var assets embed.FS

const (
	viewTimeout = 5 * time.Second
	// viewsAtOnce keeps any number of open pages from competing with clients.
	viewsAtOnce = 4
)

// A Source is a server that has started.
type Source struct {
	// Caller runs commands until its context ends.
	Caller func(context.Context) command.Caller
	// Sequences, Filters and Locks each name a few keys that are worth showing.
	Sequences, Filters, Locks func() []string
	// MayRead keeps those names from a user whose patterns do not cover them.
	MayRead func(user, key string) bool
}

// Page serves the page at /, and what it asks for under /status/. Until the server has started, source returns nil.
func Page(source func() *Source) http.Handler {
	files, _ := fs.Sub(assets, "assets") // The folder is embedded.
	routes, turns := http.NewServeMux(), make(chan struct{}, viewsAtOnce)
	routes.Handle("GET /", http.FileServerFS(files))
	for name, view := range views {
		routes.HandleFunc("GET /status/"+name, func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), viewTimeout)
			defer cancel()
			shown, err := json.RawMessage(nil), errors.New("the server is starting, or busy with other pages")
			select {
			case turns <- struct{}{}:
				if s := source(); s != nil {
					user, password, _ := r.BasicAuth()
					shown, err = view(&asker{s, s.Caller(ctx), command.Login{User: user, Password: []byte(password)}}, r.URL.Query())
				}
				<-turns
			case <-ctx.Done():
			}
			answer(w, shown, err)
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		routes.ServeHTTP(w, r)
	})
}

// answer gives 200 even with an error, since a mistyped ID is no failure of the page's.
func answer(w http.ResponseWriter, shown json.RawMessage, err error) {
	body := struct {
		Data  json.RawMessage `json:"data,omitempty"`
		Error string          `json:"error,omitempty"`
	}{Data: shown}
	if err != nil {
		body.Data, body.Error = nil, err.Error()
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // The browser may have gone.
}

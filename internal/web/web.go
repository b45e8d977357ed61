// Package web is the operator's HTTP address: metrics, probes, and the way in to the status page.
package web

import (
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// NewServer returns the HTTP server. ready says why requests should go elsewhere, or nil.
func NewServer(
	metrics prometheus.Gatherer, ready func() error, page http.Handler, access Access,
	maxClients int, log *slog.Logger,
) *http.Server {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	routes.Handle("GET /healthz", probe(func() error { return nil }))
	routes.Handle("GET /readyz", probe(ready))
	routes.HandleFunc("/v1/", pointToAPI)
	routes.Handle("/", access.guard(page))
	return &http.Server{
		Handler:        routes,
		ConnState:      (&connections{limit: maxClients}).track,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   30 * time.Second,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

func pointToAPI(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "This is --http-addr, for the status page, metrics and probes. "+
		"The HTTP API is at --api-addr, which is off unless you set it.", http.StatusNotFound)
}

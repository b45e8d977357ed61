package linkcmd

import (
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nextid-project/nextid/internal/command"
)

var statuses = [...]int{
	http.StatusFound, http.StatusMovedPermanently, http.StatusNotFound, http.StatusGone, http.StatusServiceUnavailable,
	http.StatusMethodNotAllowed, http.StatusBadRequest, http.StatusRequestHeaderFieldsTooLarge,
}

// counts are the answers given, by their place in statuses.
type counts [len(statuses)]atomic.Uint64

func (c *counts) note(status int) { c.of(status).Add(1) }

func (c *counts) of(status int) *atomic.Uint64 { return &c[slices.Index(statuses[:], status)] }

func (l *Links) serverInfo() []command.InfoField {
	usage := l.ledger.Usage()
	return []command.InfoField{
		command.Field("links", usage.Items),
		command.Field("links_bytes", usage.Bytes),
		command.Field("link_redirects", l.counts.of(http.StatusFound).Load()+l.counts.of(http.StatusMovedPermanently).Load()),
		command.Field("link_base_url", l.site.base),
	}
}

// RegisterMetrics exports the use of links as a whole.
func (l *Links) RegisterMetrics(registerer prometheus.Registerer) {
	factory := promauto.With(registerer)
	for _, status := range statuses {
		factory.NewCounterFunc(prometheus.CounterOpts{
			Name: "nextid_link_requests_total", Help: "Answers of the listener for links.", ConstLabels: prometheus.Labels{"code": strconv.Itoa(status)},
		}, func() float64 { return float64(l.counts.of(status).Load()) })
	}
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "nextid_link_cache_misses_total", Help: "Requests for a link that was not cached.",
	}, func() float64 { return float64(l.cache.misses.Load()) })
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "nextid_link_visits_lost_total", Help: "Visits that were not surely saved, because the store was failing or behind.",
	}, func() float64 { return float64(l.visits.lost.Load()) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "nextid_links", Help: "Links, whether live or ended.",
	}, func() float64 { return float64(l.ledger.Usage().Items) })
}

package link

import (
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"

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
	usage := l.records.Usage()
	redirects := l.counts.of(http.StatusFound).Load() + l.counts.of(http.StatusMovedPermanently).Load()
	return []command.InfoField{
		command.Field("links", usage.Items),
		command.Field("links_bytes", usage.Bytes),
		command.Field("link_redirects", redirects),
		command.Field("link_base_url", l.Site.base),
	}
}

func (l *Links) metrics() command.Metrics {
	all := command.Metrics{
		command.Gauge("nextid_links", "Links, whether live or ended.", func() int64 { return l.records.Usage().Items }),
		command.Counter("nextid_link_cache_misses_total", "Requests for a link that was not cached.", l.Finder.misses),
		command.Counter("nextid_link_stale_redirects_total",
			"Requests that the cache answered because the store did not.", l.Finder.stale),
		command.Counter("nextid_link_visits_lost_total",
			"Visits that were not surely saved, because the store was failing or behind.", l.visits.lost.Load),
	}
	for _, status := range statuses {
		answers := command.Counter("nextid_link_requests_total", "Answers of the listener for links.",
			l.counts.of(status).Load)
		all = append(all, command.Labelled("code", strconv.Itoa(status), answers))
	}
	return all
}

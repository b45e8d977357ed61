package server

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nextid-project/nextid/internal/command"
)

func (srv *Server) registerMetrics(registerer prometheus.Registerer) {
	stats := &srv.stats
	stats.errors = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "nextid_errors_total", Help: "Error replies, by their first word.",
	}, []string{"code"})
	stats.errors.WithLabelValues(string(command.Generic))
	srv.denials.counts = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "nextid_acl_denials_total", Help: "Refused logins, commands, keys and channels.",
	}, []string{"reason"})
	for _, reason := range []string{"auth", "command", "key", "channel"} {
		srv.denials.counts.WithLabelValues(reason)
	}
	if registerer == nil {
		return
	}
	registerer.MustRegister(
		stats.errors,
		srv.denials.counts,
		commandCollector{srv},
		command.Counter("nextid_panics_total", "Commands that panicked, each of which closed its connection.",
			stats.panics.Load),
		command.Counter("nextid_connections_stalled_total", "Connections closed for holding buffers without progress.",
			stats.stalls.Load),
		command.Counter("nextid_connections_accepted_total", "Connections accepted.", stats.accepted.Load),
		command.Counter("nextid_connections_rejected_total", "Connections refused by maxclients or protected mode.",
			stats.rejected.Load),
		command.Counter("nextid_subscribers_cut_off_total", "Subscribers closed for missing messages.",
			stats.subscribersCutOff.Load),
		command.Gauge("nextid_subscribers", "Connections that have subscriptions.", stats.subscribers.Load),
		command.Gauge("nextid_connections", "Open connections.", srv.sessionCount),
		command.Gauge("nextid_connections_blocked", "Connections whose command is waiting.", stats.blocked.Load),
		command.Gauge("nextid_client_buffer_bytes", "The part of the connections' shared buffer budget that is in use.",
			srv.budget.used.Load),
	)
	for _, family := range srv.options.Families {
		if family.Metrics != nil {
			registerer.MustRegister(family.Metrics()...)
		}
	}
}

var (
	commandsDesc = prometheus.NewDesc("nextid_commands_total", "Commands run.", []string{"command"}, nil)
	latencyDesc  = prometheus.NewDesc("nextid_command_duration_seconds",
		"Time spent running commands, waits included. Pipelined repeats of a command each count as their mean.",
		[]string{"command"}, nil)
)

// commandCollector reports the commands that have run at least once.
type commandCollector struct{ server *Server }

func (commandCollector) Describe(descs chan<- *prometheus.Desc) {
	descs <- commandsDesc
	descs <- latencyDesc
}

func (c commandCollector) Collect(out chan<- prometheus.Metric) {
	for _, cmd := range c.server.registry.All() {
		stats := &c.server.stats.commands[cmd.Index]
		var calls uint64
		buckets := make(map[float64]uint64, len(latencyBounds))
		for i, bound := range latencyBounds {
			calls += stats.buckets[i].Load()
			buckets[bound.Seconds()] = calls
		}
		calls += stats.buckets[len(latencyBounds)].Load()
		if calls == 0 {
			continue
		}
		seconds := time.Duration(stats.nanoseconds.Load()).Seconds()
		out <- prometheus.MustNewConstMetric(commandsDesc, prometheus.CounterValue, float64(calls), cmd.FullName)
		out <- prometheus.MustNewConstHistogram(latencyDesc, calls, seconds, buckets, cmd.FullName)
	}
}

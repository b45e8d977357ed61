package server

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nextid-project/nextid/internal/command"
)

func (srv *Server) registerMetrics(registerer prometheus.Registerer) {
	stats, factory := &srv.stats, promauto.With(registerer)
	counter := func(name, help string) prometheus.CounterOpts { return prometheus.CounterOpts{Name: name, Help: help} }
	gauge := func(name, help string) prometheus.GaugeOpts { return prometheus.GaugeOpts{Name: name, Help: help} }

	stats.errors = factory.NewCounterVec(
		counter("nextid_errors_total", "Error replies, by their first word."), []string{"code"})
	stats.errors.WithLabelValues(string(command.Generic))
	stats.panics = factory.NewCounter(
		counter("nextid_panics_total", "Commands that panicked, each of which closed its connection."))
	stats.stalls = factory.NewCounter(
		counter("nextid_connections_stalled_total", "Connections closed for holding buffers without progress."))
	factory.NewCounterFunc(
		counter("nextid_connections_accepted_total", "Connections accepted."),
		func() float64 { return float64(stats.accepted.Load()) })
	factory.NewCounterFunc(
		counter("nextid_connections_rejected_total", "Connections refused by maxclients or protected mode."),
		func() float64 { return float64(stats.rejected.Load()) })
	factory.NewGaugeFunc(
		gauge("nextid_connections", "Open connections."),
		func() float64 { return float64(srv.sessionCount()) })
	factory.NewGaugeFunc(
		gauge("nextid_connections_blocked", "Connections whose command is waiting."),
		func() float64 { return float64(stats.blocked.Load()) })
	factory.NewGaugeFunc(
		gauge("nextid_client_buffer_bytes", "The part of the connections' shared buffer budget that is in use."),
		func() float64 { return float64(srv.budget.used.Load()) })
	if registerer != nil {
		registerer.MustRegister(commandCollector{srv})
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
		if calls += stats.buckets[len(latencyBounds)].Load(); calls == 0 {
			continue
		}
		seconds := time.Duration(stats.nanoseconds.Load()).Seconds()
		out <- prometheus.MustNewConstMetric(commandsDesc, prometheus.CounterValue, float64(calls), cmd.FullName)
		out <- prometheus.MustNewConstHistogram(latencyDesc, calls, seconds, buckets, cmd.FullName)
	}
}

package bloomcmd

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nextid-project/nextid/internal/command"
)

func (b *Filters) serverInfo() []command.InfoField {
	status, state := b.vault.Status(), "ok"
	if status.Err != nil {
		state = status.Err.Error()
	}
	return []command.InfoField{
		command.Field("filters_status", state),
		command.Field("filters", status.Filters),
		command.Field("filters_memory", status.Memory),
		command.Field("maxmemory", status.MaxMemory),
		command.Field("maxmemory_policy", "noeviction"),
		command.Field("filters_log_bytes", status.LogBytes),
		command.Field("filters_snapshots", status.Snapshots),
	}
}

// RegisterMetrics exports the state of the filters as a whole.
func (b *Filters) RegisterMetrics(registerer prometheus.Registerer) {
	factory, status := promauto.With(registerer), b.vault.Status
	gauge := func(name, help string, value func() int64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("nextid_filters", "Bloom filters.", func() int64 { return int64(status().Filters) })
	gauge("nextid_filters_memory_bytes", "The memory that filters take.", func() int64 { return status().Memory })
	gauge("nextid_filters_max_memory_bytes", "The memory that filters may take.", func() int64 { return status().MaxMemory })
	gauge("nextid_filters_log_bytes", "The filters' log since the last snapshot.", func() int64 { return status().LogBytes })
	gauge("nextid_filters_log_failing", "1 while the filters' log cannot be written.", func() int64 {
		if status().Err != nil {
			return 1
		}
		return 0
	})
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "nextid_filters_max_rate_ratio", Help: "The largest ratio of a filter's false-positive rate to the one that it was made for.",
	}, func() (worst float64) {
		for _, strain := range b.space.Strains {
			worst = max(worst, strain)
		}
		return worst
	})
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "nextid_filters_snapshots_total", Help: "Snapshots of the filters written.",
	}, func() float64 { return float64(status().Snapshots) })
}

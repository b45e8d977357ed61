package bloomcmd

import (
	"github.com/nextid-project/nextid/internal/command"
)

func (b *Filters) serverInfo() []command.InfoField {
	status, state := b.catalog.WAL.Status(), "ok"
	if status.Err != nil {
		state = status.Err.Error()
	}
	return []command.InfoField{
		command.Field("filters_status", state),
		command.Field("filters", status.Filters),
		command.Field("filters_memory_bytes", status.Memory),
		command.Field("maxmemory", status.MaxMemory),
		command.Field("maxmemory_policy", "noeviction"),
		command.Field("filters_log_bytes", status.LogBytes),
		command.Field("filters_snapshots", status.Snapshots),
	}
}

func (b *Filters) metrics() command.Metrics {
	status := b.catalog.WAL.Status
	return command.Metrics{
		command.Gauge("nextid_filters", "Bloom filters.", func() int { return status().Filters }),
		command.Gauge("nextid_filters_memory_bytes", "The memory that filters take.", func() int64 { return status().Memory }),
		command.Gauge("nextid_filters_memory_limit_bytes", "The memory that filters may take.", func() int64 { return status().MaxMemory }),
		command.Gauge("nextid_filters_log_bytes", "The filters' log since the last snapshot.", func() int64 { return status().LogBytes }),
		command.Alarm("nextid_filters_log_failing", "1 while the filters' log cannot be written.", func() bool { return status().Err != nil }),
		command.Gauge("nextid_filters_max_rate_ratio", "The largest ratio of a filter's false-positive rate to the one that it was made for.", b.worstStrain),
		command.Counter("nextid_filters_snapshots_total", "Snapshots of the filters written.", func() uint64 { return status().Snapshots }),
	}
}

func (b *Filters) worstStrain() (worst float64) {
	for _, strain := range b.Strains {
		worst = max(worst, strain)
	}
	return worst
}

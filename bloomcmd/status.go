package bloomcmd

import "github.com/nextid-project/nextid/internal/command"

func (b *Filters) serverInfo() []command.InfoField {
	status, state := b.catalog.Status(), "ok"
	if status.Err != nil {
		state = status.Err.Error()
	}
	return []command.InfoField{
		command.Field("filters_status", state),
		command.Field("filters", status.Filters),
		command.Field("filters_copied", status.Copied),
		command.Field("filters_short_of_copies", status.Short),
		command.Field("filters_memory_bytes", status.Memory),
		command.Field("maxmemory", status.MaxMemory),
		command.Field("maxmemory_policy", "noeviction"),
		command.Field("filters_log_bytes", status.LogBytes),
		command.Field("filters_snapshots", status.Snapshots),
	}
}

func (b *Filters) metrics() command.Metrics {
	status := b.catalog.Status
	return command.Metrics{
		command.Gauge("nextid_filters", "The Bloom filters that this server owns.",
			func() int { return status().Filters }),
		command.Gauge("nextid_filters_copied", "Other servers' filters of which this one has a copy.",
			func() int { return status().Copied }),
		command.Gauge("nextid_filters_short_of_copies", "This server's filters that have too few copies in sync.",
			func() int { return status().Short }),
		command.Gauge("nextid_filters_memory_bytes", "The memory that filters take.",
			func() int64 { return status().Memory }),
		command.Gauge("nextid_filters_memory_limit_bytes", "The memory that filters may take.",
			func() int64 { return status().MaxMemory }),
		command.Gauge("nextid_filters_log_bytes", "The filters' log since the last snapshot.",
			func() int64 { return status().LogBytes }),
		command.Alarm("nextid_filters_log_failing", "1 while the filters' log cannot be written.",
			func() bool { return status().Err != nil }),
		command.Gauge("nextid_filters_max_rate_ratio",
			"The largest ratio of a filter's false-positive rate to the one that it was made for.", b.worstStrain),
		command.Counter("nextid_filters_snapshots_total", "Snapshots of the filters written.",
			func() uint64 { return status().Snapshots }),
	}
}

func (b *Filters) worstStrain() (worst float64) {
	for _, strain := range b.catalog.Strains {
		worst = max(worst, strain)
	}
	return worst
}

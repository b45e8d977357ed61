package idcmd

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nextid-project/nextid/internal/command"
)

// Ready returns why IDs are being refused, or nil.
func (ids *IDs) Ready() error { return ids.Status().Err }

func (ids *IDs) info() []command.InfoField {
	status, state := ids.Status(), "ok"
	if status.Err != nil {
		state = command.Printable(status.Err.Error())
	}
	return []command.InfoField{
		command.Field("generator_status", state),
		command.Field("node_id", ids.source.Load().node),
		command.Field("layout", ids.layout.String()),
		command.Field("epoch", ids.layout.Epoch().Format(timeFormat)),
		command.Field("last_usable_date", ids.layout.End().Add(-1).Format(timeFormat)),
		command.Field("lanes", status.Lanes),
		command.Field("ids_issued", status.Issued),
		command.Field("uuids_issued", ids.uuids.Load()),
		command.Field("clock_rollbacks", status.Rollbacks),
		command.Field("clock_lead_ms", status.Lead.Milliseconds()),
		command.Field("ceiling", status.Ceiling.Format(timeFormat)),
		command.Field("ceiling_headroom_ms", status.Headroom.Milliseconds()),
	}
}

// RegisterMetrics exports the generator's state.
func (ids *IDs) RegisterMetrics(registerer prometheus.Registerer) {
	factory, status := promauto.With(registerer), ids.Status
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "nextid_ids_total", Help: "IDs issued.",
	}, func() float64 { return float64(status().Issued) })
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "nextid_uuids_total", Help: "UUIDs issued.",
	}, func() float64 { return float64(ids.uuids.Load()) })
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "nextid_clock_rollbacks_total", Help: "Steps back of the wall clock.",
	}, func() float64 { return float64(status().Rollbacks) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "nextid_clock_lead_seconds", Help: "How far the time in new IDs is ahead of the wall clock.",
	}, func() float64 { return status().Lead.Seconds() })
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "nextid_ceiling_headroom_seconds", Help: "The time left below the durable ceiling.",
	}, func() float64 { return status().Headroom.Seconds() })
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "nextid_ceiling_save_failing", Help: "1 while the ceiling cannot be saved.",
	}, func() float64 {
		if status().StoreErr != nil {
			return 1
		}
		return 0
	})
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "nextid_node_id", Help: "The node ID in new IDs.",
	}, func() float64 { return float64(ids.source.Load().node) })
	factory.NewGauge(prometheus.GaugeOpts{
		Name: "nextid_layout_end_timestamp_seconds", Help: "When the layout's time field runs out.",
	}).Set(float64(ids.layout.End().Unix()))
}

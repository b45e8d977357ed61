package id

import (
	"fmt"
	"time"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/command"
)

// Ready returns why IDs are being refused, or nil.
func (ids *IDs) Ready() error { return ids.status().Err }

func (ids *IDs) info() []command.InfoField {
	status, state := ids.status(), "ok"
	if status.Err != nil {
		state = command.Printable(status.Err.Error())
	}
	return []command.InfoField{
		command.Field("generator_status", state),
		command.Field("node_id", ids.source.Load().node),
		command.Field("layout", ids.layout.String()),
		command.Field("epoch", ids.layout.Epoch().Format(timeFormat)),
		command.Field("last_usable_date", ids.layout.End().Add(-1).Format(timeFormat)),
		command.Field("layout_status", layoutStatus(status)),
		command.Field("lanes", status.Lanes),
		command.Field("ids_issued", status.Issued),
		command.Field("uuids_issued", ids.uuids.Load()),
		command.Field("clock_rollbacks", status.Rollbacks),
		command.Field("clock_lead_ms", status.Lead.Milliseconds()),
		command.Field("ceiling", status.Ceiling.Format(timeFormat)),
		command.Field("ceiling_headroom_ms", status.Headroom.Milliseconds()),
	}
}

func layoutStatus(status generator.Status) string {
	if !status.NearEnd {
		return "ok"
	}
	return fmt.Sprintf("near its end; days left before IDs are refused: %d", status.Remaining/(24*time.Hour))
}

func (ids *IDs) metrics() command.Metrics {
	status := ids.status
	return command.Metrics{
		command.Counter("nextid_ids_total", "IDs issued.", func() uint64 { return status().Issued }),
		command.Counter("nextid_uuids_total", "UUIDs, ULIDs and TypeIDs issued.", ids.uuids.Load),
		command.Counter("nextid_clock_rollbacks_total", "Steps back of the wall clock.",
			func() uint64 { return status().Rollbacks }),
		command.Gauge("nextid_clock_lead_seconds", "How far the time in new IDs is ahead of the wall clock.",
			func() float64 { return status().Lead.Seconds() }),
		command.Gauge("nextid_ceiling_headroom_seconds", "The time left below the durable ceiling.",
			func() float64 { return status().Headroom.Seconds() }),
		command.Alarm("nextid_ceiling_save_failing", "1 while the ceiling cannot be saved.",
			func() bool { return status().StoreErr != nil }),
		command.Gauge("nextid_node_id", "The node ID in new IDs.", func() int64 { return ids.source.Load().node }),
		command.Gauge("nextid_layout_end_timestamp_seconds", "When the layout's time field runs out.",
			ids.layout.End().Unix),
		command.Gauge("nextid_layout_remaining_seconds", "The ID time left before the layout ends.",
			func() float64 { return status().Remaining.Seconds() }),
	}
}

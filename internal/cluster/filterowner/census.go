package filterowner

import (
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// A census counts the filters of each group, as of the last reading of all the keys. It is a [keyspace.Observer].
type census struct {
	byGroup atomic.Pointer[map[uuid.UUID]int]
}

// Changed leaves all changes to the next reading, which those of other servers must wait for anyway.
func (*census) Changed(*keyspace.Change) {}

func (c *census) Recount() (visit func(string, keyspace.Record), done func()) {
	byGroup := map[uuid.UUID]int{}
	visit = func(_ string, record keyspace.Record) {
		if record.Kind == keyspace.Filter {
			byGroup[groupOf(record)]++
		}
	}
	return visit, func() { c.byGroup.Store(&byGroup) }
}

// Metrics shows the filters that no server could otherwise report, since none has them.
func (o *Owner) Metrics() command.Metrics {
	return command.Metrics{command.Gauge("nextid_filters_unavailable",
		"The cluster's filters that no running server has in sync.", o.countUnavailable)}
}

func (o *Owner) countUnavailable() (filters int) {
	v, byGroup := o.view.Load(), o.census.byGroup.Load()
	if v.number == 0 || byGroup == nil { // etcd has not been read yet.
		return 0
	}
	for id, count := range *byGroup {
		if !v.isAvailable(id) {
			filters += count
		}
	}
	return filters
}

package builtin

import (
	"time"

	"github.com/nextid-project/nextid/internal/engine/etcd"
)

const (
	// retention is how much history is kept while there is room. A backup reads one revision, and must end within it.
	retention = 5 * time.Minute
	// compactionPeriod is the time between compactions while there is room.
	compactionPeriod = time.Minute
	// restFactor keeps compactions, which read all the keys, to a small part of etcd's time.
	restFactor = 4
)

// A history knows when etcd had which revision, and decides when to compact.
type history struct {
	samples []sample
	// least is the fewest bytes in use since the last compaction, and so about what the data itself takes.
	least           int64
	last, restUntil time.Time
}

type sample struct {
	at       time.Time
	revision int64
}

// due notes etcd's state, and returns the revision to compact to now, or 0. Once history has
// taken half of the room that the data leaves, it keeps only what is newer than the last call.
func (h *history) due(now time.Time, revision int64, u etcd.Usage) int64 {
	h.samples, h.least = append(h.samples, sample{now, revision}), min(h.least, u.InUse)
	fullness := func(inUse int64) float64 { return etcd.Usage{InUse: inUse, Quota: u.Quota}.Fullness() }
	cutoff := now.Add(-retention)
	switch {
	case now.Before(h.restUntil):
		return 0
	case u.HasAlarm || fullness(u.InUse) >= min(1, (1+fullness(h.least))/2):
		cutoff = now
	case now.Sub(h.last) < compactionPeriod:
		return 0
	}
	var target int64
	for h.samples[0].at.Before(cutoff) {
		target, h.samples = h.samples[0].revision, h.samples[1:]
	}
	return target
}

// compacted takes the usage from before, since etcd frees the pages only later.
func (h *history) compacted(began, ended time.Time, before etcd.Usage) {
	h.least, h.last, h.restUntil = before.InUse, ended, ended.Add(restFactor*ended.Sub(began))
}

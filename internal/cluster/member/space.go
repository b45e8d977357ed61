package member

import (
	"context"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// warningFullness is reached at half of the default quota. If only history fills etcd, weeks are then left.
	warningFullness = 0.625
	// spaceReminder is how often a warning is repeated.
	spaceReminder = time.Hour
	// blindRounds is how many measurements must fail in a row before that is logged.
	blindRounds = 10
)

// A spaceLevel is how near etcd is to its quota.
type spaceLevel int

const (
	spaceAmple spaceLevel = iota
	spaceUnknown
	spaceLow
	spaceRefusing
	spaceAlarm
)

// watchSpace has its own goroutine, so that a slow answer costs no lease.
func (m *Member) watchSpace(ctx context.Context) {
	logged, loggedAt, failures := spaceAmple, time.Now(), 0
	for syncx.Sleep(ctx, m.period) {
		err := m.space.Measure(ctx)
		failures++
		if err == nil || m.current().err != nil { // The rounds report an outage.
			failures = 0
		}
		level := m.spaceLevel(failures)
		if level != logged || level != spaceAmple && time.Since(loggedAt) > spaceReminder {
			m.logSpace(level, err)
			logged, loggedAt = level, time.Now()
		}
	}
}

func (m *Member) spaceLevel(failures int) spaceLevel {
	switch u := m.space.Usage(); {
	case failures >= blindRounds:
		return spaceUnknown
	case u.HasAlarm:
		return spaceAlarm
	case u.Refusal() != nil:
		return spaceRefusing
	case u.Fullness() >= warningFullness:
		return spaceLow
	}
	return spaceAmple
}

func (m *Member) logSpace(level spaceLevel, err error) {
	u := m.space.Usage()
	log := m.Logger.With("size", u.Size, "in_use", u.InUse, "quota", u.Quota)
	switch level {
	case spaceAmple:
		log.Info("etcd has room")
	case spaceUnknown:
		log.Warn("cannot measure etcd, so writes may fill its quota and stop IDs; "+
			"let this server read its status and its /metrics", "error", err)
	case spaceLow:
		log.Warn("etcd is filling its quota; see that it runs with --auto-compaction-retention, and defragment it")
	case spaceRefusing:
		log.Error("etcd is nearly full, so only IDs, reads and deletions are served", "error", u.Refusal())
	case spaceAlarm:
		log.Error("etcd is full, so IDs stop after the grace", "error", u.Refusal())
	}
}

func (m *Member) spaceMetrics() command.Metrics {
	return command.Metrics{
		command.Gauge("nextid_etcd_size_bytes", "The size of etcd's file.",
			func() int64 { return m.space.Usage().Size }),
		command.Gauge("nextid_etcd_in_use_bytes", "The part of etcd's file that holds data and history.",
			func() int64 { return m.space.Usage().InUse }),
		command.Gauge("nextid_etcd_quota_bytes", "etcd's quota, or 0 if it is not known.",
			func() int64 { return m.space.Usage().Quota }),
		command.Alarm("nextid_etcd_full", "1 while writes are refused for lack of room in etcd.",
			func() bool { return m.space.Usage().Refusal() != nil }),
	}
}

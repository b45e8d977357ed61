package job

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/feature/job/timetable"
	"github.com/nextid-project/nextid/internal/ledger"
	"github.com/nextid-project/nextid/internal/store"
)

var (
	nameArg    = &command.Arg{Name: "name"}
	exprArg    = &command.Arg{Name: "expr"}
	zoneArg    = &command.Arg{Name: "zone", Token: "TZ"}
	misfireArg = &command.Arg{Name: "misfire", Token: "MISFIRE", Kind: command.Choice, Choices: []string{fireOnce, skip, fireAll}}
	overlapArg = &command.Arg{Name: "overlap", Token: "OVERLAP", Kind: command.Choice, Choices: []string{allow, skip}}
)

// CronFamily describes the commands about schedules.
func (js *Jobs) CronFamily() command.Family {
	return command.Family{
		Group: "cron",
		Title: "Schedules",
		Specs: []command.Spec{{
			Name:    "CRON.SET",
			Summary: "Makes or changes a schedule, which adds a job at each tick, and answers OK.",
			Details: "The expression has five or six fields, or is `@daily` or its kin, or like `@every 250ms`. " +
				"The next tick stays as it is unless the expression or the zone changes. The defaults are UTC, `ONCE` and `SKIP`.",
			Args:  []*command.Arg{nameArg, exprArg, queueArg, payloadArg, zoneArg, misfireArg, overlapArg, attemptsArg, backoffArg},
			Flags: command.Writes,
			Run:   js.updating(board.setSchedule), Batcher: js.ledger,
		}, {
			Name:    "CRON.DEL",
			Summary: "Removes a schedule, and gives 1, or 0 if there was none. Its jobs stay.",
			Args:    []*command.Arg{nameArg},
			Flags:   command.Writes,
			Run:     js.updating(board.delSchedule), Batcher: js.ledger,
		}, {
			Name:    "CRON.LIST",
			Summary: "Gives an array with a map for each schedule, by name.",
			Details: "Fields: `name`, `expr`, `queue`, `tz`, `misfire`, `overlap`, `last_ms` and `last_job` (null before the first firing), " +
				"`next_ms`, and `skips`, the times that a policy has passed over ticks.",
			Run: js.viewing(board.listSchedules),
		}},
	}
}

func (s *schedule) cost() int { return jobOverhead + s.PayloadBytes }

func (b board) nowMs() int64 { return b.jobs.ledger.Clock.Wall().UnixMilli() }

func requestedSchedule(call *command.Call) (name string, s schedule, err error) {
	name, nameErr := nameIn(call, nameArg)
	queue, queueErr := nameIn(call, queueArg)
	zone, zoneErr := timetable.Zone(cmp.Or(call.Text(zoneArg), "UTC"))
	if err := cmp.Or(nameErr, queueErr, zoneErr, checkSize("a payload", call.Bytes(payloadArg), largestPayload)); err != nil {
		return "", s, err
	}
	return name, schedule{
		timing: timing{timetable.Tidy(call.Text(exprArg)), zone.String()}, Queue: queue, PayloadBytes: len(call.Bytes(payloadArg)),
		Misfire: cmp.Or(call.Choice(misfireArg), fireOnce), Overlap: cmp.Or(call.Choice(overlapArg), skip),
		Attempts: call.IntOr(attemptsArg, defaultAttempts), Backoff: call.IntOr(backoffArg, defaultBackoff),
	}, nil
}

func (b board) setSchedule(call *command.Call) error {
	name, s, err := requestedSchedule(call)
	if err != nil {
		return err
	}
	b.Fetch(schedulePrefix+name, cronPrefix+name)
	old, existed := ledger.Load[schedule](b.Tx, schedulePrefix+name)
	if s.progress = old.progress; s.timing != old.timing {
		s.OriginMs, s.CatchUpMs = max(b.nowMs(), old.LastMs), 0
		table, err := s.table()
		if err != nil {
			return err
		}
		s.NextMs = table.After(s.OriginMs)
	}
	call.Reply.OK()
	if s == old && bytes.Equal(call.Bytes(payloadArg), b.Get(cronPrefix+name).Value) {
		return nil
	}
	b.Put(schedulePrefix+name, store.Encode(s))
	b.Put(cronPrefix+name, bytes.Clone(call.Bytes(payloadArg)))
	if b.Charge(0, s.cost()); existed {
		b.Charge(0, -old.cost())
	} else if b.changeTotals(func(t *totals) { t.Schedules++ }).Schedules > mostSchedules {
		return command.Errorf("there may be at most %d schedules", mostSchedules)
	}
	if existed && s.cost() <= old.cost() {
		return nil
	}
	return b.CheckSpace()
}

func (b board) delSchedule(call *command.Call) error {
	name, err := nameIn(call, nameArg)
	if err != nil {
		return err
	}
	s, exists := ledger.Load[schedule](b.Tx, schedulePrefix+name)
	if call.Reply.Flag(exists); exists {
		b.Delete(schedulePrefix + name)
		b.Delete(cronPrefix + name)
		b.Charge(0, -s.cost())
		b.changeTotals(func(t *totals) { t.Schedules-- })
	}
	return nil
}

// fire adds the jobs that are due in the same commit that moves the schedule past them.
func (b board) fire(name string) {
	s, exists := ledger.Load[schedule](b.Tx, schedulePrefix+name)
	nowMs := b.nowMs()
	if !exists || s.NextMs > nowMs {
		return
	}
	table, err := s.table()
	b.Fail(err)
	isUnfinished, payload := b.job(s.LastJob).isUnfinished(), b.Get(cronPrefix+name).Value
	for more := true; more && !b.Failed(); more = s.NextMs <= min(s.CatchUpMs, nowMs) && b.HasRoom(stepWrites) {
		if tickMs, fires := s.advance(table, nowMs, isUnfinished); fires {
			j := &job{Queue: s.Queue, Due: b.Now(), Allowed: s.Attempts, Backoff: clock.Time(s.Backoff), Schedule: name, TickMs: tickMs}
			b.Fail(b.add(j, payload, nil))
			s.LastJob = j.id
		} else {
			b.Then(b.jobs.metrics.skips.Inc)
		}
	}
	b.Put(schedulePrefix+name, store.Encode(s))
}

func (b board) listSchedules(call *command.Call) error {
	entries, reply := b.Scan(store.Prefix(schedulePrefix), mostSchedules), call.Reply
	reply.Array(len(entries))
	for _, entry := range entries {
		s, err := store.Decode[schedule](entry)
		if err = cmp.Or(err, call.Reserve(len(entry.Value)+512)); err != nil {
			return err
		}
		reply.Map(10)
		reply.TextField("name", entry.Key[len(schedulePrefix):])
		reply.TextField("expr", s.Expression)
		reply.TextField("queue", s.Queue)
		reply.TextField("tz", s.Zone)
		reply.TextField("misfire", strings.ToLower(s.Misfire))
		reply.TextField("overlap", strings.ToLower(s.Overlap))
		reply.IntOrNullField("last_ms", s.LastMs)
		reply.IDField("last_job", s.LastJob)
		reply.IntField("next_ms", min(s.NextMs, clock.LastUnixMs))
		reply.IntField("skips", s.Skips)
	}
	return nil
}

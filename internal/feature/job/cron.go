package job

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/job/timetable"
	"github.com/nextid-project/nextid/internal/zones"
)

var (
	nameArg    = &command.Arg{Name: "name"}
	exprArg    = &command.Arg{Name: "expr"}
	zoneArg    = &command.Arg{Name: "zone", Token: "TZ"}
	dialectArg = &command.Arg{
		Name: "dialect", Token: "DIALECT", Kind: command.Choice, Choices: timetable.DialectNames(),
	}
	misfireArg = &command.Arg{
		Name: "misfire", Token: "MISFIRE", Kind: command.Choice, Choices: []string{fireOnce, skip, fireAll},
	}
	overlapArg = &command.Arg{Name: "overlap", Token: "OVERLAP", Kind: command.Choice, Choices: []string{allow, skip}}
)

// CronFamily describes the commands about schedules.
func (js *Jobs) CronFamily() command.Family {
	return command.Family{
		Group: "cron",
		Title: "Schedules",
		Scope: Collection,
		Specs: []command.Spec{{
			Name:    "CRON.SET",
			Summary: "Makes or changes a schedule, which adds a job at each tick, and answers OK.",
			Details: "The expression has five or six fields, or is `@daily` or its kin, or like `@every 250ms`. " +
				"`DIALECT` reads it as [another scheduler](schedules.md#dialects) does. " +
				"The next tick stays as it is unless the expression, its meaning or the zone changes. " +
				"The defaults are UTC, `ONCE` and `SKIP`. " +
				"Each `THEN` adds another job to the tick's [graph](schedules.md#graphs), " +
				"after the steps that it names, with commas between them.",
			Args: []*command.Arg{
				nameArg, exprArg, queueArg, payloadArg, zoneArg, dialectArg, misfireArg, overlapArg,
				attemptsArg, backoffArg, priorityArg, timeoutArg, thenArg,
			},
			Flags: command.Writes,
			Access: named(category.Write|category.Slow).Writes(nameArg, queueArg).
				AlsoNeeds(toFollow).ChecksAtRunTime(),
			Run: js.updating((*jobTx).setSchedule),
		}, {
			Name:    "CRON.DEL",
			Summary: "Removes a schedule, and gives 1, or 0 if there was none. Its jobs stay.",
			Args:    []*command.Arg{nameArg},
			Flags:   command.Writes,
			Access:  named(category.Write | category.Fast).Writes(nameArg).ChecksAtRunTime(),
			Run:     js.updating((*jobTx).delSchedule),
		}, {
			Name:    "CRON.PAUSE",
			Summary: "Keeps a schedule from firing, even after another CRON.SET, and answers OK.",
			Args:    []*command.Arg{nameArg},
			Flags:   command.Writes,
			Access:  named(category.Write | category.Fast).Writes(nameArg).ChecksAtRunTime(),
			Run:     js.updating(onSchedule((*jobTx).pauseSchedule)),
		}, {
			Name:    "CRON.RESUME",
			Summary: "Ends a schedule's pause, and answers OK. The ticks of the pause do not fire.",
			Args:    []*command.Arg{nameArg},
			Flags:   command.Writes,
			Access:  named(category.Write | category.Fast).Writes(nameArg).ChecksAtRunTime(),
			Run:     js.updating(onSchedule((*jobTx).resumeSchedule)),
		}, {
			Name:    "CRON.RUN",
			Summary: "Adds a schedule's job, or its graph, now, and gives the ID of the first.",
			Details: "It heeds neither a pause nor `OVERLAP`, and leaves the next tick as it is. " +
				"The jobs have no `tick_ms`.",
			Args:   []*command.Arg{nameArg},
			Flags:  command.Writes,
			Access: named(category.Write | category.Slow).Writes(nameArg).ChecksAtRunTime(),
			Run:    js.updating(onSchedule((*jobTx).runSchedule)),
		}, {
			Name:    "CRON.LIST",
			Summary: "Gives an array with a map for each schedule, by name.",
			Details: "Fields: `name`, `expr`, `queue`, `tz`, `misfire`, `overlap`, " +
				"`last_ms` and `last_job` (null before the first firing), `next_ms` (null after the last), " +
				"`skips` (the times that a policy has passed over ticks), `dialect` if it has one, `paused`, " +
				"`priority`, `timeout_ms`, and `then`, which has a map of `step`, `queue`, `after` and `last_job` " +
				"for each further job of a tick.",
			Access: command.In(category.Read | category.Slow).ChecksAtRunTime(),
			Run:    js.viewing((*jobTx).listSchedules),
		}, {
			Name:    "CRON.NEXT",
			Summary: "Gives an array of an expression's next ticks, in Unix milliseconds, and stores nothing.",
			Details: "It reads the expression as `CRON.SET` does for a new schedule. " +
				"The ticks are later than `FROM`, which is now if it is 0 or absent. " +
				"There are up to 1,000, and 10 by default; fewer if the expression's years end.",
			Args:   []*command.Arg{exprArg, zoneArg, dialectArg, fromArg, ticksArg},
			Access: command.In(category.Read | category.Slow).TouchesNothing(),
			Run:    js.viewing((*jobTx).nextTicks),
		}},
	}
}

func (s *schedule) cost() int {
	cost := jobOverhead + s.PayloadBytes
	for _, f := range s.Followers {
		cost += 2*parentOverhead + f.PayloadBytes
	}
	return cost
}

func (tx *jobTx) nowMs() int64 { return tx.jobs.Wall().UnixMilli() }

func zoneIn(call *command.Call) (*time.Location, error) {
	return zones.Find(cmp.Or(call.Text(zoneArg), "UTC"))
}

// requestedSchedule reads a CRON.SET, all but its timing, which depends on what is stored.
func requestedSchedule(call *command.Call) (name string, s schedule, err error) {
	name, nameErr := nameIn(call, nameArg)
	queue, queueErr := nameIn(call, queueArg)
	if err := cmp.Or(nameErr, queueErr, checkSize("a payload", call.Bytes(payloadArg), largestPayload)); err != nil {
		return "", s, err
	}
	return name, schedule{
		IsDialectNamed: call.Has(dialectArg), Queue: queue, PayloadBytes: len(call.Bytes(payloadArg)),
		Misfire: cmp.Or(call.Choice(misfireArg), fireOnce), Overlap: cmp.Or(call.Choice(overlapArg), skip),
		Attempts: call.IntOr(attemptsArg, defaultAttempts), Backoff: call.IntOr(backoffArg, defaultBackoff),
		Priority: call.Int(priorityArg), Timeout: call.Int(timeoutArg),
	}, nil
}

// requestedTiming reads a CRON.SET's expression and zone. A stored expression that is sent again keeps its meaning,
// whatever the server would make of it now.
func (js *Jobs) requestedTiming(call *command.Call, old schedule) (timing, timetable.Dialect, error) {
	zone, err := zoneIn(call)
	if err != nil {
		return timing{}, "", err
	}
	expression := old.expression()
	isResent := !call.Has(dialectArg) && !old.IsDialectNamed && expression.Text == timetable.Tidy(call.Text(exprArg))
	if !isResent {
		expression, err = js.expressionIn(call)
	}
	if err == nil {
		_, err = expression.Table(zone, 0)
	}
	if err != nil {
		return timing{}, "", err
	}
	return timing{expression.Stored(zone), zone.String()}, expression.Dialect, nil
}

// warnOfOtherMeanings is for an expression that may have been pasted from a scheduler that reads it otherwise.
func (js *Jobs) warnOfOtherMeanings(name string, expression timetable.Expression) {
	if expression.Dialect != timetable.Native {
		return
	}
	meaning, others := timetable.OtherMeanings(expression.Text)
	if others != "" {
		js.Logger.Warn("another dialect reads this schedule differently; add DIALECT to its CRON.SET to choose one",
			"name", name, "expr", expression.Text, "meaning", meaning, "others", others)
	}
}

func (tx *jobTx) setSchedule(call *command.Call) error {
	name, s, err := requestedSchedule(call)
	if err != nil {
		return err
	}
	followers, payloads, err := followersIn(call, name)
	s.Followers, payloads = followers, slices.Concat(call.Bytes(payloadArg), payloads)
	if err := cmp.Or(err, checkSize("a schedule's payloads together", payloads, largestPayload)); err != nil {
		return err
	}
	tx.Prefetch(schedulePrefix+name, cronPrefix+name)
	old, existed := collection.Load[schedule](tx.Tx, schedulePrefix+name)
	if existed {
		if err := old.requireQueues(call); err != nil {
			return err
		}
	}
	s.timing, s.Dialect, err = tx.jobs.requestedTiming(call, old)
	if err != nil {
		return err
	}
	s.progress = old.progress
	if s.timing != old.timing {
		s.OriginMs, s.CatchUpMs = max(tx.nowMs(), old.LastMs), 0
		table, err := s.table()
		if err != nil {
			return err
		}
		s.NextMs = table.After(s.OriginMs)
		if s.NextMs == timetable.Never {
			return command.Errorf("%w: its years have passed, or the clocks skip its times", timetable.ErrNever)
		}
	}
	call.Reply.OK()
	if bytes.Equal(engine.Encode(s), engine.Encode(old)) && bytes.Equal(payloads, tx.Get(cronPrefix+name).Value) {
		return nil
	}
	if s.Priority+s.Timeout > 0 || len(s.Followers) > 0 {
		tx.Fail(tx.needFormat("a schedule with PRIORITY, TIMEOUT or THEN"))
	}
	tx.Put(schedulePrefix+name, engine.Encode(s))
	tx.Put(cronPrefix+name, payloads)
	tx.Charge(0, s.cost())
	if existed {
		tx.Charge(0, -old.cost())
	} else {
		count := tx.jobs.Index.addSchedules(tx, 1)
		if count > mostSchedules {
			return command.Errorf("there may be at most %d schedules", mostSchedules)
		}
	}
	if existed && s.cost() <= old.cost() {
		return nil
	}
	return tx.checkSpace(s.cost())
}

func (tx *jobTx) delSchedule(call *command.Call) error {
	name, err := nameIn(call, nameArg)
	if err != nil {
		return err
	}
	s, exists := collection.Load[schedule](tx.Tx, schedulePrefix+name)
	call.Reply.Flag(exists)
	if exists {
		if err := s.requireQueues(call); err != nil {
			return err
		}
		tx.removeSchedule(name, s)
	}
	return nil
}

func (tx *jobTx) removeSchedule(name string, s schedule) {
	tx.Delete(schedulePrefix + name)
	tx.Delete(cronPrefix + name)
	tx.Charge(0, -s.cost())
	tx.jobs.Index.addSchedules(tx, -1)
}

// fire adds the jobs that are due in the same commit that moves the schedule past them.
func (tx *jobTx) fire(name string) {
	s, exists := collection.Load[schedule](tx.Tx, schedulePrefix+name)
	nowMs := tx.nowMs()
	if !exists || s.IsPaused || s.NextMs > nowMs {
		return
	}
	table, err := s.table()
	tx.Fail(err)
	tx.Prefetch(cronPrefix + name)
	isUnfinished := tx.isUnfinished(&s)
	// A catch-up goes on while there is room, but each graph takes a commit of its own.
	hasMore := func() bool { return s.NextMs <= min(s.CatchUpMs, nowMs) && len(s.Followers) == 0 && tx.mayStep() }
	for more := true; more && !tx.Failed(); more = hasMore() {
		tickMs, fires := s.advance(table, nowMs, isUnfinished)
		if fires {
			tx.addJobsOf(name, &s, tickMs)
		} else {
			tx.OnCommit(tx.jobs.metrics.skips.Inc)
		}
	}
	tx.Put(schedulePrefix+name, engine.Encode(s))
}

func (tx *jobTx) listSchedules(call *command.Call) error {
	if err := tx.Lengthy(); err != nil {
		return err
	}
	entries := slices.DeleteFunc(tx.Scan(engine.Prefix(schedulePrefix), mostSchedules), func(entry engine.Entry) bool {
		return !call.Permits(command.ToRead, entry.Key[len(schedulePrefix):])
	})
	reply := call.Reply
	reply.Array(len(entries))
	for _, entry := range entries {
		s, err := engine.Decode[schedule](entry)
		replySize := 2*len(entry.Value) + 512 + len(s.Followers)*mostFollowers*longestName
		if err := cmp.Or(err, call.Reserve(replySize)); err != nil {
			return err
		}
		expression := s.expression()
		if expression.Dialect == timetable.Native {
			reply.Map(14)
		} else {
			reply.Map(15)
		}
		reply.TextField("name", entry.Key[len(schedulePrefix):])
		reply.TextField("expr", expression.Text)
		reply.TextField("queue", s.Queue)
		reply.TextField("tz", s.Zone)
		reply.TextField("misfire", strings.ToLower(s.Misfire))
		reply.TextField("overlap", strings.ToLower(s.Overlap))
		reply.IntOrNullField("last_ms", s.LastMs)
		reply.IDField("last_job", s.LastJob)
		if s.NextMs == timetable.Never {
			reply.IntOrNullField("next_ms", 0)
		} else {
			reply.IntField("next_ms", min(s.NextMs, clock.LastUnixMs))
		}
		reply.IntField("skips", s.Skips)
		if expression.Dialect != timetable.Native {
			reply.TextField("dialect", strings.ToLower(string(expression.Dialect)))
		}
		reply.FlagField("paused", s.IsPaused)
		reply.IntField("priority", s.Priority)
		reply.IntOrNullField("timeout_ms", s.Timeout)
		reply.Text("then")
		s.describeFollowers(reply, entry.Key[len(schedulePrefix):])
	}
	return nil
}

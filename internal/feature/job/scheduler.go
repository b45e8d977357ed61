package job

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/job/timetable"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// wallCheck is how soon a schedule notices a step of the wall clock.
	wallCheck = time.Second
	// failurePause is the rest after background work has failed.
	failurePause = 500 * time.Millisecond
)

// A scheduler follows the stored queues and schedules, and acts on each when its time comes.
//
//   - What it knows is only a hint. The work that it starts reads the records again, and does only what is due by them.
//   - Every server has one, and the first to commit wins. The others then find nothing to do.
//   - An item has at most one piece of work under way, and is read again after each, so none is forgotten.
//   - It wakes one waiting worker whenever a queue is seen to have a due job. That worker's claim wakes more.
type scheduler struct {
	jobs   *Jobs
	mirror *collection.Mirror

	mu         sync.Mutex
	items      map[string]*item // by key
	queueCount int64            // of the items
	shift      clock.Time
	working    sync.WaitGroup
	ctx        context.Context
	stop       context.CancelFunc
}

// An item is a queue, a pause, a schedule, or the UNIQUE keys of evicted jobs.
type item struct {
	key, name string
	queue     queue
	dueTimer  *time.Timer
	// expression is the schedule's last known one, so that the log warns of each only once.
	expression timetable.Expression
	// nextTick is set only for a schedule.
	nextTick time.Time

	// untilWork is the time until it is worth looking again. At 0 or less, there is work.
	untilWork            func() time.Duration
	work                 func(tx *jobTx, name string)
	workTimer            *time.Timer
	isWorking, isFailing bool
}

func startScheduler(js *Jobs) *scheduler {
	s := &scheduler{jobs: js, items: map[string]*item{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mirror = js.records.Mirror(scheduledPrefix, s.update,
		collection.Digest{Prefix: pausePrefix, Key: pauseDigestKey},
		collection.Digest{Prefix: schedulePrefix, Key: scheduleDigestKey})
	s.working.Go(func() {
		for syncx.Sleep(s.ctx, wallCheck) {
			s.followWall()
		}
	})
	return s
}

// followWall sets the timers of the ticks that are near again, since no timer follows a step of the wall clock.
func (s *scheduler) followWall() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.jobs.Wall()
	soon := now.Add(wallCheck)
	for _, it := range s.items {
		if !it.nextTick.IsZero() && it.nextTick.Before(soon) {
			it.workTimer.Reset(it.nextTick.Sub(now))
		}
	}
}

func (s *scheduler) close() {
	s.mirror.Close()
	s.mu.Lock()
	s.stop()
	for _, it := range s.items {
		it.stopTimers()
	}
	s.mu.Unlock()
	s.working.Wait()
}

func (it *item) stopTimers() {
	it.dueTimer.Stop()
	it.workTimer.Stop()
}

func (s *scheduler) update(entry engine.Entry, shift clock.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	it := s.itemAt(entry.Key)
	if !entry.Exists() {
		it.stopTimers()
		delete(s.items, entry.Key)
		if strings.HasPrefix(entry.Key, queuePrefix) {
			s.queueCount--
		}
		if strings.HasPrefix(entry.Key, pausePrefix) {
			s.jobs.waiters.Call(it.name)
		}
		return
	}
	c := s.jobs.records.Clock
	s.shift = shift
	// Whatever uses a damaged record reports it.
	switch {
	case strings.HasPrefix(entry.Key, pausePrefix):
		return
	case entry.Key == keptKey:
		first, _ := engine.Decode[clock.Time](entry)
		it.work = (*jobTx).endKeptKeys
		it.untilWork = func() time.Duration { return c.Until(first - shift) }
	case strings.HasPrefix(entry.Key, schedulePrefix):
		record, _ := engine.Decode[schedule](entry)
		if expression := record.expression(); expression != it.expression {
			it.expression = expression
			s.jobs.warnOfOtherMeanings(it.name, expression)
		}
		it.nextTick = time.UnixMilli(min(record.NextMs, clock.LastUnixMs))
		if record.IsPaused {
			it.nextTick = time.UnixMilli(clock.LastUnixMs)
		}
		it.work = (*jobTx).fire
		it.untilWork = func() time.Duration { return it.nextTick.Sub(s.jobs.Wall()) }
	default:
		it.queue, _ = decodeQueue(entry)
		it.work = (*jobTx).maintain
		it.untilWork = func() time.Duration { return c.Until(it.queue.maintenanceAt() - shift) }
		if until := c.Until(it.queue[waiting].due() - shift); until > 0 {
			it.dueTimer.Reset(until)
		} else {
			s.jobs.waiters.Call(it.name)
		}
	}
	it.workTimer.Reset(it.untilWork())
}

func (s *scheduler) itemAt(key string) *item {
	it := s.items[key]
	if it == nil {
		it = &item{key: key, name: key[len(queuePrefix):]}
		it.dueTimer = time.AfterFunc(clock.Longest, func() { s.jobs.waiters.Call(it.name) })
		it.workTimer = time.AfterFunc(clock.Longest, func() { s.startWork(it) })
		s.items[key] = it
		if strings.HasPrefix(key, queuePrefix) {
			s.queueCount++
		}
	}
	return it
}

func (s *scheduler) startWork(it *item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if it.isWorking || s.ctx.Err() != nil || s.items[it.key] != it {
		return
	}
	if until := it.untilWork(); until > 0 {
		it.workTimer.Reset(until)
		return
	}
	it.isWorking = true
	work := it.work
	s.working.Go(func() {
		err := s.jobs.background(func(tx *jobTx) { work(tx, it.name) })
		s.endWork(it, err)
	})
}

func (s *scheduler) endWork(it *item, err error) {
	if err != nil {
		if !it.isFailing {
			s.jobs.Logger.Warn("background work on a queue or schedule failed, and will be tried again",
				"name", it.name, "error", err)
		}
		syncx.Sleep(s.ctx, failurePause)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	it.isWorking, it.isFailing = false, err != nil
	s.mirror.Refresh(it.key)
}

// knownQueues returns the number of queues, and whether one of them has a name.
func (s *scheduler) knownQueues(name string) (count int64, isKnown bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queueCount, s.items[queuePrefix+name] != nil
}

// queues returns the queues by name, the names of those that are paused, and the collection's time.
func (s *scheduler) queues() (queues map[string]queue, paused []string, now clock.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queues = map[string]queue{}
	for key, it := range s.items {
		if strings.HasPrefix(key, queuePrefix) {
			queues[it.name] = it.queue
		}
		if strings.HasPrefix(key, pausePrefix) {
			paused = append(paused, it.name)
		}
	}
	return queues, paused, s.jobs.records.Clock.Now() + s.shift
}

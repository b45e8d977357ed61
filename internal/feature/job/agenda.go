package job

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/ledger"
	"github.com/nextid-project/nextid/internal/store"
)

const (
	// wallCheck is how soon a schedule notices a step of the wall clock.
	wallCheck = time.Second
	// failurePause is the rest after background work has failed.
	failurePause = 500 * time.Millisecond
)

// An agenda follows the queues and schedules in the store, and acts on each when its time comes.
// It is only a hint: what it starts reads the store again. Every server has one, and the first to commit wins.
type agenda struct {
	jobs   *Jobs
	mirror *ledger.Mirror

	mu      sync.Mutex
	items   map[string]*item // by key
	shift   clock.Time
	working sync.WaitGroup
	ctx     context.Context
	stop    context.CancelFunc
}

// An item is a queue or a schedule.
type item struct {
	key, name string
	queue     queue
	dueTimer  *time.Timer

	// untilWork is the time until it is worth looking again. At 0 or less, there is work.
	untilWork            func() time.Duration
	work                 func(b board, name string)
	workTimer            *time.Timer
	isWorking, isFailing bool
}

func startAgenda(js *Jobs) *agenda {
	a := &agenda{jobs: js, items: map[string]*item{}}
	a.ctx, a.stop = context.WithCancel(context.Background())
	a.mu.Lock()
	defer a.mu.Unlock()
	a.mirror = js.ledger.Mirror(agendaPrefix, a.update)
	return a
}

func (a *agenda) close() {
	a.mirror.Close()
	a.mu.Lock()
	a.stop()
	for _, it := range a.items {
		it.stopTimers()
	}
	a.mu.Unlock()
	a.working.Wait()
}

func (it *item) stopTimers() {
	it.dueTimer.Stop()
	it.workTimer.Stop()
}

func (a *agenda) update(entry store.Entry, shift clock.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	it := a.itemAt(entry.Key)
	if !entry.Exists() {
		it.stopTimers()
		delete(a.items, entry.Key)
		return
	}
	c := a.jobs.ledger.Clock
	a.shift = shift
	// Whatever uses a damaged record reports it.
	if strings.HasPrefix(entry.Key, schedulePrefix) {
		p, _ := store.Decode[progress](entry)
		next := time.UnixMilli(min(p.NextMs, clock.LastUnixMs))
		it.work, it.untilWork = board.fire, func() time.Duration { return min(next.Sub(c.Wall()), wallCheck) }
	} else {
		it.queue, _ = store.Decode[queue](entry)
		it.work, it.untilWork = board.care, func() time.Duration { return c.Until(it.queue.careAt() - shift) }
		if until := c.Until(it.queue[waiting].due() - shift); until > 0 {
			it.dueTimer.Reset(until)
		} else {
			a.jobs.waiters.Call(it.name)
		}
	}
	it.workTimer.Reset(it.untilWork())
}

func (a *agenda) itemAt(key string) *item {
	it := a.items[key]
	if it == nil {
		it = &item{key: key, name: key[len(queuePrefix):]}
		it.dueTimer = time.AfterFunc(clock.Longest, func() { a.jobs.waiters.Call(it.name) })
		it.workTimer = time.AfterFunc(clock.Longest, func() { a.startWork(it) })
		a.items[key] = it
	}
	return it
}

func (a *agenda) startWork(it *item) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if it.isWorking || a.ctx.Err() != nil || a.items[it.key] != it {
		return
	}
	if until := it.untilWork(); until > 0 {
		it.workTimer.Reset(until)
		return
	}
	it.isWorking = true
	work := it.work
	a.working.Go(func() {
		err := a.jobs.ledger.Change(func(tx *ledger.Tx) error {
			work(board{tx, a.jobs}, it.name)
			return nil
		})
		a.endWork(it, err)
	})
}

func (a *agenda) endWork(it *item, err error) {
	if err != nil {
		if !it.isFailing {
			a.jobs.Logger.Warn("background work on a queue or schedule failed, and will be tried again", "name", it.name, "error", err)
		}
		syncx.Sleep(a.ctx, failurePause)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	it.isWorking, it.isFailing = false, err != nil
	a.mirror.Refresh(it.key)
}

// queues returns them by name, with the ledger's time.
func (a *agenda) queues() (queues map[string]queue, now clock.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	queues = map[string]queue{}
	for key, it := range a.items {
		if strings.HasPrefix(key, queuePrefix) {
			queues[it.name] = it.queue
		}
	}
	return queues, a.jobs.ledger.Clock.Now() + a.shift
}

package server

import (
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	forever = -time.Millisecond
	// A read of more than quickRead bytes waits its turn, and a round gives turns for only so
	// long. So a client that sends one request does not wait for all those that send thousands.
	quickRead    = 1024
	turnsInRound = 500 * time.Microsecond
	// A data loop waits this long for a commit, if the last took less. The commit then runs on
	// the loop's own thread, and spares two wake-ups that would cost as much as a quick disk's sync.
	quickCommit = time.Millisecond
	// mostLooks bounds how long replies wait for more requests to share their commit.
	mostLooks = 4
)

// A loop drives many sessions from one goroutine. Without pipelining, most of a
// request's cost lies in waking threads, and a loop that is already awake avoids it.
type loop struct {
	poller   *poller
	busyPoll time.Duration
	// dataLoop takes over the connections that are heavy, so that the others never queue behind those.
	// It is nil in a data loop.
	dataLoop *loop
	// hot is set while requests come closer together than busyPoll, so that sparse traffic costs no polling.
	hot bool

	sockets   []*socket            // by descriptor
	turns     []*socket            // those with much to run, in order
	unsealed  []*socket            // those whose replies wait for the end of the round
	waiting   map[*socket]struct{} // those with a deadline
	nextSweep time.Time
	yield     bool // a blocked command has just been started
	scratch   [readSize]byte

	commitBegan time.Time     // zero unless replies wait for one
	lastCommit  time.Duration // what the last one took
	commitTimer *time.Timer

	mu       sync.Mutex
	tasks    []func()
	hasTasks atomic.Bool
	isParked bool // it waits on posted, and not in the poller
	posted   chan struct{}
	stopping bool
	stopped  chan struct{}
}

func startLoops(options Options) ([]*loop, error) {
	var pollers []*poller
	for range 2 * options.EventLoops {
		p, err := newPoller()
		if err != nil {
			for _, p := range pollers {
				p.close()
			}
			return nil, err
		}
		pollers = append(pollers, p)
	}
	start := func(p *poller, dataLoop *loop) *loop {
		l := &loop{
			poller:      p,
			busyPoll:    options.BusyPoll,
			dataLoop:    dataLoop,
			waiting:     map[*socket]struct{}{},
			commitTimer: time.NewTimer(0),
			posted:      make(chan struct{}, 1),
			stopped:     make(chan struct{}),
		}
		go l.run()
		return l
	}
	var loops []*loop
	for pair := range slices.Chunk(pollers, 2) {
		loops = append(loops, start(pair[0], start(pair[1], nil)))
	}
	return loops, nil
}

// adopt takes over a connection, unless it is not a plain socket.
func (l *loop) adopt(s *session, conn net.Conn) bool {
	fd, ok := detach(conn)
	if ok {
		sock := &socket{session: s, loop: l, fd: fd}
		s.wire = sock
		l.post(sock.open)
	}
	return ok
}

// stop ends a loop that has no connections left.
func (l *loop) stop() {
	l.post(func() { l.stopping = true })
	<-l.stopped
	if l.dataLoop != nil {
		l.dataLoop.stop()
	}
}

// post has the loop run a task. It is the only way in for other goroutines.
func (l *loop) post(task func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.poller == nil {
		return
	}
	l.tasks = append(l.tasks, task)
	switch {
	case l.hasTasks.Swap(true):
	case l.isParked:
		l.posted <- struct{}{}
	default:
		l.poller.wake()
	}
}

func (l *loop) run() {
	for !l.stopping {
		l.handle(l.await())
		l.gather()
		l.runTasks()
		l.giveTurns()
		l.sealAll()
		l.sweep()
		l.awaitCommit()
		if l.yield {
			l.yield = false
			runtime.Gosched() // This starts the blocked commands sooner than waking another thread would.
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.poller.close()
	l.poller = nil
	close(l.stopped)
}

func (l *loop) handle(events []unix.EpollEvent) {
	for _, event := range events {
		if fd := int(event.Fd); fd < len(l.sockets) && l.sockets[fd] != nil {
			l.sockets[fd].handle(event.Events)
		}
	}
}

// gather lets the requests that have come during a round share its write of the log.
func (l *loop) gather() {
	for before, looks := 1, 0; len(l.unsealed) > before && looks < mostLooks; looks++ {
		before = len(l.unsealed)
		l.handle(l.poller.check())
	}
}

// await returns the next events. While the loop is hot, it polls for a while before it sleeps.
func (l *loop) await() []unix.EpollEvent {
	if events := l.poller.check(); len(events) > 0 || len(l.turns) > 0 {
		return events
	}
	began := time.Now()
	for l.hot && time.Since(began) < l.busyPoll {
		if events := l.poller.check(); len(events) > 0 {
			return events
		}
	}
	timeout := forever
	if len(l.waiting) > 0 {
		timeout = readAheadDelay
	}
	events := l.poller.sleep(timeout)
	l.hot = time.Since(began) < 2*l.busyPoll
	return events
}

// awaitCommit leaves the sockets alone while a commit that is likely to be quick runs. The loop for IDs never does.
func (l *loop) awaitCommit() {
	if l.commitBegan.IsZero() || l.dataLoop != nil || len(l.turns) > 0 || l.lastCommit > quickCommit {
		return
	}
	left := quickCommit - time.Since(l.commitBegan)
	l.mu.Lock()
	l.isParked = left > 0 && !l.hasTasks.Load()
	l.mu.Unlock()
	if !l.isParked {
		return
	}
	l.commitTimer.Reset(left)
	select {
	case <-l.posted:
	case <-l.commitTimer.C:
	}
	l.commitTimer.Stop()
	l.mu.Lock()
	l.isParked = false
	if len(l.posted) > 0 {
		<-l.posted
	}
	l.mu.Unlock()
	l.hot = true
	l.runTasks()
}

func (l *loop) runTasks() {
	if !l.hasTasks.Load() {
		return
	}
	l.mu.Lock()
	tasks := l.tasks
	l.tasks = nil
	l.hasTasks.Store(false)
	l.mu.Unlock()
	for _, task := range tasks {
		task()
	}
}

func (l *loop) giveTurns() {
	if len(l.turns) == 0 {
		return
	}
	given, queued := 0, len(l.turns)
	for began := time.Now(); given < queued && time.Since(began) < turnsInRound; given++ {
		l.turns[given].hasTurn = false
		l.turns[given].serve()
	}
	l.turns = slices.Delete(l.turns, 0, given)
}

func (l *loop) sealAll() {
	for _, sock := range l.unsealed {
		sock.unsealed = false
		if !sock.closed {
			sock.seal()
			sock.proceed()
		}
	}
	clear(l.unsealed)
	l.unsealed = l.unsealed[:0]
}

// sweep looks at the deadlines, seldom enough that thousands of them cost little.
func (l *loop) sweep() {
	if len(l.waiting) == 0 {
		return
	}
	now := time.Now()
	if now.Before(l.nextSweep) {
		return
	}
	l.nextSweep = now.Add(max(readAheadDelay, time.Duration(len(l.waiting))*10*time.Microsecond))
	for sock := range l.waiting {
		sock.checkDeadline(now)
	}
}

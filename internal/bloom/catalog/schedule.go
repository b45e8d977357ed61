package catalog

import (
	"sync"
	"time"
)

const agingPeriod = time.Second

// A Filter's round is one of these, unless it is in a schedule.
const unscheduled, neverAgain = 0, -1

// A schedule has the windows by the round in which each is to be aged, so that a round costs only what is due.
// Rounds number the agingPeriods since the schedule began.
type schedule struct {
	began time.Time

	mu     sync.Mutex
	taken  int64 // the last round that is over
	rounds map[int64]map[*Filter]bool
}

func newSchedule() *schedule {
	return &schedule{began: time.Now(), rounds: map[int64]map[*Filter]bool{}}
}

func (s *schedule) roundAfter(wait time.Duration) int64 {
	return int64((time.Since(s.began) + wait) / agingPeriod)
}

// add makes a window due after a wait, unless it is scheduled already or has been removed.
func (s *schedule) add(f *Filter, wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	round := max(s.roundAfter(wait), s.taken+1)
	if !f.round.CompareAndSwap(unscheduled, round) {
		return
	}
	if s.rounds[round] == nil {
		s.rounds[round] = map[*Filter]bool{}
	}
	s.rounds[round][f] = true
}

// remove is for good.
func (s *schedule) remove(f *Filter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	round := f.round.Swap(neverAgain)
	delete(s.rounds[round], f)
	if len(s.rounds[round]) == 0 {
		delete(s.rounds, round)
	}
}

// takeDue unschedules the windows whose round has come.
func (s *schedule) takeDue() (due []*Filter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for now := s.roundAfter(0); s.taken < now; {
		s.taken++
		for f := range s.rounds[s.taken] {
			f.round.Store(unscheduled)
			due = append(due, f)
		}
		delete(s.rounds, s.taken)
	}
	return due
}

package job

import (
	"slices"
	"strings"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
)

const (
	defaultAttempts = 3
	defaultBackoff  = 5000
)

var longestBackoff = clock.Of(time.Hour)

// A state is stored as its number.
type state int64

const (
	blocked state = iota
	waiting
	running
	done
	dead
	cancelled
	states
)

var stateWords = [states]string{"BLOCKED", "WAITING", "RUNNING", "DONE", "DEAD", "CANCELLED"}

func (s state) String() string { return strings.ToLower(stateWords[s]) }

// The outcomes of an attempt that has ended.
const (
	succeeded = "done"
	failed    = "failed"
	lapsed    = "lapsed"
	timedOut  = "timed_out"
	stopped   = "cancelled"
)

// A job is the stored record of one. Its payload, result and parents have records of their own, since this one is
// rewritten at each step.
type job struct {
	id    int64
	Queue string `json:"queue"`
	State state  `json:"state"`
	// At orders the jobs of a state. It is when a waiting job is due, when a lease ends, and when a job that is
	// done or cancelled next needs maintenance.
	At        clock.Time `json:"at"`
	Due       clock.Time `json:"due"`
	KeepUntil clock.Time `json:"keep_until,omitempty"`

	CreatedMs  int64 `json:"created_ms"`
	FinishedMs int64 `json:"finished_ms,omitempty"`

	// Allowed is how many attempts a round has, and JOB.RETRY starts another round. Before counts the attempts of
	// earlier rounds.
	Allowed  int64      `json:"allowed"`
	Before   int64      `json:"before,omitempty"`
	Backoff  clock.Time `json:"backoff_ms"`
	Attempts []attempt  `json:"attempts,omitempty"`

	Parents     int64 `json:"parents,omitempty"`
	Unmet       int64 `json:"unmet,omitempty"`
	HasChildren bool  `json:"has_children,omitempty"`
	LastTold    int64 `json:"last_told,omitempty"` // the last child that has heard that it is done
	HasResult   bool  `json:"has_result,omitempty"`

	Unique   []byte `json:"unique,omitempty"`
	Schedule string `json:"schedule,omitempty"`
	TickMs   int64  `json:"tick_ms,omitempty"`
	Charged  int64  `json:"charged"`

	// Step is its name in a schedule's graph.
	Step     string `json:"step,omitempty"`
	Priority int64  `json:"priority,omitempty"`
	// Timeout bounds each attempt. Deadline is when the latest attempt times out.
	Timeout  clock.Time `json:"timeout_ms,omitempty"`
	Deadline clock.Time `json:"deadline,omitempty"`
}

type attempt struct {
	Number    int64  `json:"number"`
	Token     int64  `json:"token"`
	StartedMs int64  `json:"started_ms"`
	EndedMs   int64  `json:"ended_ms,omitempty"`
	Outcome   string `json:"outcome,omitempty"`
	Reason    []byte `json:"reason,omitempty"`
}

func (j *job) exists() bool { return j.Queue != "" }

func (j *job) isUnfinished() bool { return j.exists() && j.State != done && !j.hasFailed() }

// hasFailed reports whether the job keeps its children blocked until somebody steps in.
func (j *job) hasFailed() bool { return j.State == dead || j.State == cancelled }

// endOfLease is the outcome of an attempt that nobody ends.
func (j *job) endOfLease() string {
	if j.At == j.Deadline {
		return timedOut
	}
	return lapsed
}

func (j *job) latest() *attempt {
	if len(j.Attempts) == 0 {
		return &attempt{}
	}
	return &j.Attempts[len(j.Attempts)-1]
}

func (j *job) begin(token, nowMs int64) {
	next := attempt{Number: j.latest().Number + 1, Token: token, StartedMs: nowMs}
	j.Attempts = append(j.Attempts[max(0, len(j.Attempts)+1-mostAttempts):], next)
}

// hasEnded reports whether a request to end an attempt has been carried out before.
func (j *job) hasEnded(token int64, outcome string) bool {
	return slices.ContainsFunc(j.Attempts, func(a attempt) bool { return a.Token == token && a.Outcome == outcome })
}

func (j *job) checkHolder(token int64, now clock.Time) error {
	isLatest := j.latest().Token == token
	isOver := j.State == running && isLatest && now >= j.At
	switch {
	case !j.exists():
		return command.NotHeld.Errorf("there is no such job; it may have been deleted")
	case j.hasEnded(token, timedOut), isOver && j.endOfLease() == timedOut:
		return command.NotHeld.Errorf("the attempt has reached its TIMEOUT")
	case j.hasEnded(token, lapsed), isOver:
		return command.NotHeld.Errorf("the lease has lapsed")
	case j.State != running || !isLatest:
		return command.NotHeld.Errorf("the job is %v, and not held with that token", j.State)
	}
	return nil
}

func (j *job) hasAttemptsLeft() bool { return j.latest().Number < j.Before+j.Allowed }

// pause is the wait after a failed attempt. Jitter, from 0 to 1, adds up to a quarter.
func (j *job) pause(jitter float64) clock.Time {
	doublings := min(j.latest().Number-j.Before-1, 24)
	base := min(j.Backoff<<doublings, max(j.Backoff, longestBackoff))
	return base + clock.Time(jitter*float64(base)/4)
}

// later is the first time at which a span has surely passed, since now has lost its fraction of a millisecond.
func later(now, span clock.Time) clock.Time {
	if span == 0 {
		return now
	}
	return now + span + 1
}

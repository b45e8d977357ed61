package engine

import (
	"errors"
	"slices"
)

// ErrNotInMemory is a Source's answer to a read that it has noted, and will fetch before the next run.
var ErrNotInMemory = errors.New("the key must be fetched")

// A Source is an engine's part of a Tx: the state beneath the Tx's own writes.
type Source interface {
	// Get must copy the key to keep it.
	Get(key string) (Entry, error)
	// Scan is as [Tx.Scan].
	Scan(span Range, limit int) ([]Entry, error)
	// AssumeAbsent is Get, except that it may answer "absent" without looking, if the commit then checks that.
	AssumeAbsent(key string) (Entry, error)
	// IsStable is as [Tx.IsStable].
	IsStable(key string) bool
	// Rely is as [Tx.Rely].
	Rely(key string, reliance Reliance)
	// Compares counts the reads that would take up room in the commit.
	Compares() int
	// CheckSize ends every run that succeeds. It may find that the writes need a key which is not in memory.
	CheckSize(*Effects) error
}

// A Reliance says which commits of a transaction fail if another server has changed a key that it read.
type Reliance uint8

// The degrees of reliance.
const (
	// InAtomicCommit is the default.
	InAtomicCommit Reliance = iota
	// OnlyIfWritten lets a transaction read any number of such keys.
	OnlyIfWritten
	// InEveryCommit is for a key that fences all the writes.
	InEveryCommit
)

// Effects are what a run has done.
type Effects struct {
	Writes    Writes
	Hooks     Hooks
	SyncFirst Syncers
	MaySplit  bool
}

func (e *Effects) reset() {
	clear(e.Hooks)
	e.Writes.reset()
	e.Hooks, e.SyncFirst, e.MaySplit = e.Hooks[:0], nil, false
}

// An Outcome is what became of one run of a function.
type Outcome uint8

// The outcomes.
const (
	Committed Outcome = iota
	// Aborted runs have written nothing, though the function may be run again.
	Aborted
	// Unknown runs may have been applied, in whole or in part, or may yet be. No more will be heard of them.
	Unknown
)

// OutcomeOf is the Outcome that a commit's error, which may be nil, stands for.
func OutcomeOf(err error) Outcome {
	switch {
	case err == nil:
		return Committed
	case errors.Is(err, ErrUncertain):
		return Unknown
	}
	return Aborted
}

type hook struct {
	onCommit func()
	onEnd    func(Outcome)
}

// Hooks are the work that runs have left for their end, in order.
type Hooks []hook

// End calls the hooks: in order after a commit, and otherwise in reverse.
func (hooks Hooks) End(outcome Outcome) {
	for i := range hooks {
		h := hooks[i]
		if outcome != Committed {
			h = hooks[len(hooks)-1-i]
		}
		if h.onEnd != nil {
			h.onEnd(outcome)
		} else if outcome == Committed {
			h.onCommit()
		}
	}
}

// A Syncer is a log outside the engine.
type Syncer interface {
	// Persist makes all that the log holds durable.
	Persist() error
}

// Syncers is a set of logs.
type Syncers []Syncer

// Add puts in the logs that the set does not have yet.
func (all *Syncers) Add(more ...Syncer) {
	for _, log := range more {
		if !slices.Contains(*all, log) {
			*all = append(*all, log)
		}
	}
}

// Persist makes each log durable, and stops at the first error.
func (all Syncers) Persist() error {
	for _, log := range all {
		if err := log.Persist(); err != nil {
			return err
		}
	}
	return nil
}

package script

import (
	"errors"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/feature/script/sandbox"
	"github.com/nextid-project/nextid/internal/transact"
)

// How a script is run rests on these invariants.
//
//   - A script is one Body, so its writes are one commit, and one that fails or is stopped changes nothing.
//   - It is first run on a short budget, as any other update is, and so perhaps on an event loop.
//   - If it overruns that, the run is undone, and made again exclusively on the full budget.
//     Other updates wait for it then, but no event loop and no read does.
//   - The keys that it declares are fetched before it runs. One that it comes upon may be missed, and the run is then
//     made again. The commit rests on both kinds alike.
//   - How a script last ran only says which way to try first. It never changes the outcome.

const (
	maxKeys = 128
	// mostMisses is enough for a script to come upon its keys one by one, and again after a conflict.
	mostMisses = 2 * maxKeys
	// A script that has kept other updates waiting this long must then take turns with other slow ones.
	slowRun = 10 * time.Millisecond
)

var (
	errNoTurn        = command.TryAgain.Errorf("the script did not run, as the connection is ending")
	errTooManyMisses = command.TryAgain.Errorf("the script kept asking for keys that it had not declared; declare them")
)

func (s *Scripts) eval(call *command.Call, obtain func(*command.Call) (*entry, error)) error {
	switch count := call.Int(keyCountArg); {
	case count < 0:
		return command.Errorf("Number of keys can't be negative")
	case count > int64(len(call.List(wordsArg))):
		return command.Errorf("Number of keys can't be greater than number of args")
	case count > maxKeys:
		return command.Errorf("a script may declare at most %d keys", maxKeys)
	}
	script, err := obtain(call)
	if err != nil {
		return err
	}
	if script.wasLong.Load() {
		return s.runLong(call, script)
	}
	start := call.Reply.Len()
	err = s.runner.Update(call, func(call *command.Call, tx *transact.Tx) error {
		return s.run(call, tx, script, script.RunShort)
	})
	if !errors.Is(err, sandbox.ErrNotShort) {
		return err
	}
	call.Reply.Truncate(start)
	script.wasLong.Store(true)
	return s.runLong(call, script)
}

func (s *Scripts) runLong(call *command.Call, script *entry) error {
	if _, err := call.Block(); err != nil {
		return err
	}
	isAlone, err := transact.Alone(call) // In a mere pipeline, each script must have its own time.
	if err != nil {
		return err
	}
	if isAlone && script.wasSlow.Load() {
		select {
		case s.slowTurn <- struct{}{}:
			defer s.restSince(time.Now())
		case <-call.Hangup():
			return errNoTurn
		}
	}
	return s.runner.Update(call, func(call *command.Call, tx *transact.Tx) error {
		_ = tx.Exclusive() // If that fails, run stops once it has named the keys to fetch.
		return s.run(call, tx, script, func(request sandbox.Request) error {
			started := time.Now()
			wasShort, err := script.Run(request, tx.Began())
			script.wasLong.Store(!wasShort)
			script.wasSlow.Store(time.Since(started) > slowRun)
			return err
		})
	})
}

// restSince leaves other updates as long as a slow script has had, before the next one runs.
func (s *Scripts) restSince(began time.Time) {
	time.AfterFunc(min(time.Since(began), 10*slowRun), func() { <-s.slowTurn })
}

// run gives a script its keys, and a way to call commands within the Tx.
func (s *Scripts) run(call *command.Call, tx *transact.Tx, script *entry, start func(sandbox.Request) error) error {
	count, words := call.Int(keyCountArg), call.List(wordsArg)
	keys, args := words[:count], words[count:]
	return tx.Keys.Atomically(keys, func() error {
		if err := tx.Writable(); err != nil { // The keys must first be fetched.
			return err
		}
		if tx.Misses() >= mostMisses { // It may name another key in every run, while other updates wait.
			return errTooManyMisses
		}
		h := &host{scripts: s, tx: tx, outer: call, inner: tx.Nested(call), declared: keys}
		h.isReadOnly = script.IsReadOnly || !call.Command.Flags.Has(command.Writes)
		err := start(sandbox.Request{Host: h.call, Keys: keys, Args: args, Reply: call.Reply, Seed: tx.Seed()})
		if tx.IsPrefetch() {
			tx.KeepInputs()
		}
		return err
	})
}

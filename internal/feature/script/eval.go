package script

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/feature/script/sandbox"
	"github.com/nextid-project/nextid/internal/transact"
)

// How a script is run rests on these invariants.
//
//   - A script is one Body, so its writes are one commit, and one that fails or is stopped changes nothing.
//   - It is first run on a short budget, as any other update is, and so perhaps on an event loop.
//   - If it overruns that, the run is undone, and made again exclusively on the full budget.
//     Other updates wait for it then, but no event loop and no read does.
//   - How a script last ran only says which way to try first. It never changes the outcome.

const (
	maxKeys = 128
	// A script that has kept other updates waiting this long must then take turns with its like.
	slowRun = 10 * time.Millisecond
)

var errNoTurn = command.TryAgain.Errorf("the script did not run, as the connection is ending")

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
	err = s.runner.Update(call, func(call *command.Call, tx *transact.Tx) error { return s.run(call, tx, script.RunShort) })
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
		return s.run(call, tx, func(request sandbox.Request) error {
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
func (s *Scripts) run(call *command.Call, tx *transact.Tx, script func(sandbox.Request) error) error {
	count, words := call.Int(keyCountArg), call.List(wordsArg)
	keys, args := words[:count], words[count:]
	return tx.Keys.Atomically(keys, func() error {
		if err := tx.Writable(); err != nil { // The keys must first be fetched.
			return err
		}
		inner := tx.Nested(call)
		host := func(words [][]byte) []byte { return s.call(inner, tx, keys, words) }
		return script(sandbox.Request{Host: host, Keys: keys, Args: args, Reply: call.Reply})
	})
}

// call runs a command for a script, and returns its encoded reply.
func (s *Scripts) call(inner *command.Call, tx *transact.Tx, declared, words [][]byte) []byte {
	inner.Reply.Truncate(0)
	cmd, err := s.resolve(declared, words)
	if err == nil {
		err = inner.Run(cmd, words)
	}
	if errors.Is(err, command.ErrMustBlock) { // The whole script must move, even if it catches the error.
		tx.Fail(err)
	}
	if err != nil {
		inner.Reply.Error(err)
	}
	return inner.Reply.Buffer
}

func (s *Scripts) resolve(declared, words [][]byte) (*command.Command, error) {
	cmd, err := s.callable.Resolve(words)
	switch {
	case cmd != nil && err != nil:
		return nil, command.Errorf("Wrong number of args calling Redis command from script")
	case cmd == nil || len(cmd.Keys(words)) == 0 && !cmd.Access.Categories.Has(category.PubSub):
		return nil, command.Errorf("Unknown Redis command called from script: '%s'; only those on keys, strings and sequences are allowed",
			command.Excerpt(words[0]))
	}
	for _, key := range cmd.Keys(words) {
		if !slices.ContainsFunc(declared, func(name []byte) bool { return bytes.Equal(name, key) }) {
			return nil, command.Errorf("Script attempted to access the key '%s', which is not among its KEYS", command.Excerpt(key))
		}
	}
	return cmd, nil
}

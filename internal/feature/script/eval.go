package script

import (
	"bytes"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
)

const (
	maxKeys = 128
	// Other changes to keys wait while a script runs. One that has taken this long must then take turns with its like.
	slowRun = 10 * time.Millisecond
)

var errUnknownCommand = command.Errorf("Unknown Redis command called from script; only those on keys, strings and sequences are allowed")

func (s *Scripts) eval(call *command.Call, obtain func(*command.Call) (*entry, error)) error {
	count, words := call.Int(keyCountArg), call.List(wordsArg)
	switch {
	case count < 0:
		return command.Errorf("Number of keys can't be negative")
	case count > int64(len(words)):
		return command.Errorf("Number of keys can't be greater than number of args")
	case count > maxKeys:
		return command.Errorf("a script may declare at most %d keys", maxKeys)
	}
	found, err := obtain(call)
	if err != nil {
		return err
	}
	if found.isSlow.Load() && keyspace.MayWait(call) {
		if _, err := call.Block(); err != nil {
			return err
		}
		select {
		case s.slowTurn <- struct{}{}:
			defer s.restSince(time.Now())
		case <-call.Hangup():
			return command.TryAgain.Errorf("the script did not run, as the connection is ending")
		}
	}
	keys, args := words[:count], words[count:]
	return s.space.Update(call, func(tx *keyspace.Tx) error {
		return tx.Atomically(keys, func() error {
			if time.Since(tx.ScriptsBegan()) > slowRun {
				_ = keyspace.Alone(call) // In a mere pipeline, each script must have its own time.
			}
			if err := tx.Writable(); err != nil {
				return err
			}
			inner, began := tx.Nested(call), time.Now()
			defer func() { found.isSlow.Store(time.Since(began) > slowRun) }()
			return found.Run(func(words [][]byte) []byte { return s.call(inner, keys, words) }, tx.ScriptsBegan(), keys, args, call.Reply)
		})
	})
}

// restSince leaves other changes as long as a slow script has had, before the next one runs.
func (s *Scripts) restSince(began time.Time) {
	time.AfterFunc(min(time.Since(began), 10*slowRun), func() { <-s.slowTurn })
}

// call runs a command for a script, and returns its encoded reply.
func (s *Scripts) call(inner *command.Call, declared, words [][]byte) []byte {
	inner.Reply.Truncate(0)
	cmd, err := s.resolve(declared, words)
	if err == nil {
		err = inner.Run(cmd, words)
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
	case cmd == nil || len(cmd.Keys(words)) == 0:
		return nil, errUnknownCommand
	}
	for _, key := range cmd.Keys(words) {
		if !slices.ContainsFunc(declared, func(name []byte) bool { return bytes.Equal(name, key) }) {
			return nil, command.Errorf("Script attempted to access the key '%s', which is not among its KEYS", command.Excerpt(key))
		}
	}
	return cmd, nil
}

package script

import (
	"crypto/sha1"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/script/sandbox"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	// quickSource is the longest script that may be compiled within a short transaction.
	quickSource = 2 << 10
	mostNames   = 1024
)

var errNoScript = command.UnknownScript.Errorf("No matching script. Please use EVAL.")

// compile finds a script in the cache, or else compiles it off the event loop. It does not add to the cache.
func (s *Scripts) compile(call *command.Call, source []byte) (script *entry, isCached bool, err error) {
	if len(source) <= sandbox.MaxSource {
		script = s.cache.get(sandbox.SHA(source))
	}
	if script != nil {
		return script, true, nil
	}
	_, err = call.Block()
	if err == nil && len(source) > quickSource {
		err = s.allowLongWork(call)
	}
	if err != nil {
		return nil, false, err
	}
	compiled, err := sandbox.Compile(source)
	return &entry{Script: compiled}, false, err
}

// allowLongWork takes a command out of a pipeline. It cannot leave a MULTI, so it makes that exclusive.
func (s *Scripts) allowLongWork(call *command.Call) error {
	isAlone, err := transact.Alone(call)
	if isAlone || err != nil {
		return err
	}
	return s.runner.Update(call, func(_ *command.Call, tx *transact.Tx) error { return tx.Exclusive() })
}

func (s *Scripts) compileAndCache(call *command.Call, source []byte) (*entry, error) {
	script, isCached, err := s.compile(call, source)
	if err == nil && !isCached {
		s.cache.add(script)
	}
	return script, err
}

func (s *Scripts) bySource(call *command.Call) (*entry, error) {
	return s.compileAndCache(call, call.Bytes(sourceArg))
}

func (s *Scripts) bySHA(call *command.Call) (*entry, error) {
	sha, isValid := parseSHA(call.Bytes(shaArg))
	if !isValid {
		return nil, errNoScript
	}
	if script := s.cache.get(sha); script != nil {
		return script, nil
	}
	var source []byte
	err := s.runner.View(call, func(_ *command.Call, tx *transact.Tx) error {
		stored, found := s.store.Find(tx.Tx, sha)
		if !found {
			return errNoScript
		}
		source = stored
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s.compileAndCache(call, source)
}

func parseSHA(word []byte) (sha string, isValid bool) {
	if len(word) != 2*sha1.Size {
		return "", false
	}
	return strings.ToLower(string(word)), true
}

func (s *Scripts) exists(call *command.Call, tx *transact.Tx) error {
	if len(call.List(shasArg)) > mostNames {
		return command.Errorf("SCRIPT EXISTS takes at most %d names", mostNames)
	}
	call.Reply.Array(len(call.List(shasArg)))
	for _, word := range call.List(shasArg) {
		sha, found := parseSHA(word)
		if found && s.cache.get(sha) == nil {
			_, found = s.store.Find(tx.Tx, sha)
		}
		call.Reply.Flag(found)
	}
	return nil
}

func (s *Scripts) load(call *command.Call) error {
	script, _, err := s.compile(call, call.Bytes(sourceArg))
	if err != nil {
		return err
	}
	return s.runner.Update(call, func(call *command.Call, tx *transact.Tx) error {
		if err := tx.Writable(); err != nil {
			return err
		}
		s.store.Save(tx.Tx, script.Script)
		isNew := s.cache.add(script)
		if isNew {
			undoIfAborted(tx, func() { s.cache.remove(script) })
		}
		call.Reply.Text(script.SHA)
		return nil
	})
}

func (s *Scripts) flush(call *command.Call) error {
	if _, err := transact.Alone(call); err != nil { // It may write more than a pipeline's commit has room for.
		return err
	}
	return s.runner.Update(call, func(call *command.Call, tx *transact.Tx) error {
		if err := tx.Writable(); err != nil {
			return err
		}
		s.store.Clear(tx.Tx)
		forgotten := s.cache.clear()
		undoIfAborted(tx, func() {
			for _, script := range forgotten {
				s.cache.add(script)
			}
		})
		call.Reply.OK()
		return nil
	})
}

// undoIfAborted is for a change to the cache. That is made at once, for a MULTI's later
// commands to see, but its earlier ones must not see it if the MULTI is run again.
func undoIfAborted(tx *transact.Tx, undo func()) {
	tx.OnEnd(func(outcome engine.Outcome) {
		if outcome == engine.Aborted {
			undo()
		}
	})
}

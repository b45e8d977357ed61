package script

import (
	"bytes"
	"errors"
	"slices"
	"strconv"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/transact"
)

var errReadOnly = command.Errorf("Write commands are not allowed from read-only scripts.")

// A host runs a script's commands, within one run of its Tx.
type host struct {
	scripts      *Scripts
	tx           *transact.Tx
	outer, inner *command.Call
	isReadOnly   bool

	declared   [][]byte
	undeclared map[string]bool
}

// call runs a command, and returns its encoded reply.
func (h *host) call(words [][]byte) []byte {
	h.inner.Reply.Truncate(0)
	err := h.run(words)
	if errors.Is(err, command.ErrMustBlock) { // The whole script must move, even if it catches the error.
		h.tx.Fail(err)
	}
	if err != nil {
		h.inner.Reply.Error(err)
	}
	return h.inner.Reply.Buffer
}

func (h *host) run(words [][]byte) error {
	cmd, err := h.scripts.callable.Resolve(words)
	switch {
	case cmd == nil || cmd.Flags.Has(command.NoScript):
		return command.Errorf("Unknown Redis command called from script: '%s' (scripts may call only some commands)",
			command.Excerpt(words[0]))
	case err != nil:
		return command.Errorf("Wrong number of args calling Redis command from script")
	case h.isReadOnly && cmd.Flags.Has(command.Writes):
		return errReadOnly
	}
	keys := cmd.Keys(words)
	if !slices.ContainsFunc(keys, h.isNew) {
		return h.inner.Run(cmd, words)
	}
	if err := h.addKeys(keys); err != nil {
		return err
	}
	return h.tx.Keys.Atomically(keys, func() error { return h.inner.Run(cmd, words) })
}

func (h *host) isNew(key []byte) bool {
	isKey := func(name []byte) bool { return bytes.Equal(name, key) }
	return !slices.ContainsFunc(h.declared, isKey) && !h.undeclared[string(key)]
}

// addKeys counts those that the script did not declare. Each may cost a trip to the engine, and another run.
func (h *host) addKeys(keys [][]byte) error {
	if _, err := transact.Alone(h.outer); err != nil { // A pipeline's commit has kept no room for them.
		return err
	}
	if h.undeclared == nil {
		h.undeclared = map[string]bool{}
	}
	most := h.scripts.runner.Keys.Engine.Limits().Operations
	for _, key := range keys {
		if !h.isNew(key) {
			continue
		}
		if len(h.declared)+len(h.undeclared) >= most {
			return command.Errorf("a script may use at most %d keys, declared or not", most)
		}
		h.undeclared[string(key)] = true
	}
	return nil
}

// ownCommands are those that answer otherwise in a script than outside.
func ownCommands(runner *transact.Runner) command.Family {
	return command.Family{Group: "server", Specs: []command.Spec{{
		Name:   "TIME",
		Access: command.In(category.Fast).TouchesNothing(),
		Run:    runner.Viewing(frozenTime),
	}}}
}

// frozenTime stands still while a script runs, as in Redis.
func frozenTime(call *command.Call, tx *transact.Tx) error {
	now := tx.Wall()
	call.Reply.Array(2)
	call.Reply.Text(strconv.FormatInt(now.Unix(), 10))
	call.Reply.Text(strconv.Itoa(now.Nanosecond() / 1000))
	return nil
}

package transact

import (
	"context"
	"errors"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// A Tx is an engine's transaction, as commands see it.
type Tx struct {
	*engine.Tx
	Keys keyspace.Tx

	runner   *Runner
	sharing  sharing
	onLoop   bool
	isLookup bool

	step       int // of those that share it
	wantsAlone bool
	later      []laterStep
	waiter     *waiter // for the locks of the later steps, unless those have run
	places     []Place
	began      time.Time
	included   sharingClient // reused, so that Include allocates nothing
	inputs     inputs
}

// sharing is how commands come to have one Tx.
type sharing uint8

const (
	unshared sharing = iota
	pipelined
	isolated
)

func (tx *Tx) begin(inner *engine.Tx) {
	tx.Keys.Begin(tx.runner.Keys, inner)
	tx.Keys.Outer = tx
	tx.Tx, tx.later, tx.waiter = inner, nil, nil
	tx.places, tx.wantsAlone, tx.began = tx.places[:0], false, time.Time{}
	if inner == nil || !tx.inputs.areKept {
		tx.inputs = inputs{}
	}
	if tx.inputs.hasMissed {
		tx.inputs.misses, tx.inputs.hasMissed = tx.inputs.misses+1, false
	}
}

// Of is the Tx that some keys belong to, for a keyspace.Type's rule that only commands reach.
func Of(keys *keyspace.Tx) *Tx { return keys.Outer.(*Tx) }

// Abort is Fail for an error that may only mean that the Tx must run again, here or on another server.
func (tx *Tx) Abort(err error) {
	if _, isElsewhere := errors.AsType[elsewhere](err); !isElsewhere && !tx.Failed() {
		tx.Fail(err)
	}
}

func (tx *Tx) finish() error {
	if err := tx.checkServers(); err != nil {
		return err
	}
	// This hook comes before the Types', so the locks are taken before anyone can find a new object.
	if len(tx.later) > 0 {
		tx.waiter = tx.runner.newWaiter(tx.later, tx.sharing == isolated)
		tx.OnCommit(tx.waiter.enqueue)
	}
	return tx.Keys.Finish()
}

type savepoint struct {
	inner          engine.Savepoint
	changes, later int
}

func (tx *Tx) savepoint() savepoint {
	return savepoint{tx.Savepoint(), len(tx.Keys.Changes()), len(tx.later)}
}

func (tx *Tx) rollback(point savepoint) {
	tx.Rollback(point.inner)
	tx.Keys.Forget(point.changes)
	tx.later = tx.later[:point.later]
}

// Attempt runs a Body, and undoes it if it fails.
// In a prefetch its writes stay, to lead later Bodies to the keys that they will need.
func (tx *Tx) Attempt(call *command.Call, body Body) error {
	point := tx.savepoint()
	err := body(call, tx)
	if err == nil || tx.IsPrefetch() {
		return err
	}
	if _, isUnmet := errors.AsType[Precondition](err); isUnmet {
		tx.Fail(err)
	}
	tx.rollback(point)
	return err
}

// A laterStep is the part of a command that runs after the commit.
type laterStep struct {
	step  int
	run   func(*command.Call) error
	locks []*Lock
	// hasReplied says that the command's reply stands.
	hasReplied bool
}

// Then leaves the rest of the command, and its reply, for after the commit, with some locks held.
// It is for work on objects in memory that can be neither undone nor done twice.
func (tx *Tx) Then(run func(*command.Call) error, locks ...*Lock) {
	if tx.onLoop {
		tx.Fail(engine.ErrWouldBlock)
	}
	tx.later = append(tx.later, laterStep{step: tx.step, run: run, locks: locks})
}

// Finally is Then for a command that has made its reply, and may be within a script. The work cannot fail,
// and may use the Call only to hold that reply back.
func (tx *Tx) Finally(work func(*command.Call), locks ...*Lock) {
	tx.Then(func(call *command.Call) error {
		work(call)
		return nil
	}, locks...)
	tx.later[len(tx.later)-1].hasReplied = true
}

// HasLaterSteps reports whether earlier commands have left work for later.
func (tx *Tx) HasLaterSteps() bool { return len(tx.later) > 0 }

// Began is the start of a time limit. A MULTI's commands share one, which starts when the first of them asks.
func (tx *Tx) Began() time.Time {
	if tx.began.IsZero() || tx.sharing != isolated {
		tx.began = time.Now()
	}
	return tx.began
}

// sharingClient is the Client of the commands that share a Tx. It is how Update finds that.
type sharingClient struct {
	command.Client
	tx         *Tx
	replies    command.Reply
	isNested   bool
	isIncluded bool
}

// Block fails for a handler that is included in a Tx, since all other updates would wait with it.
func (c *sharingClient) Block() (context.Context, error) {
	if c.isIncluded {
		return nil, command.ErrMustBlock
	}
	return c.Client.Block()
}

// Reserve counts the replies so far, which will all be copied to the connection's.
func (c *sharingClient) Reserve(size int) error { return c.Client.Reserve(c.replies.Len() + size) }

// Repeats offers none, since the connection's next requests may be steps of the same group.
func (*sharingClient) Repeats() int { return 0 }

func sharedTx(call *command.Call) *Tx {
	if client, isShared := call.Client.(*sharingClient); isShared {
		return client.tx
	}
	return nil
}

func (c *sharingClient) newCall(outer *command.Call) command.Call {
	c.Client = outer.Client
	return command.Call{Client: c, Reply: &c.replies, Now: outer.Now, FollowsWrites: true}
}

// Nested returns a Call for running other commands within the Tx. Their replies are in RESP2.
func (tx *Tx) Nested(outer *command.Call) *command.Call {
	call := (&sharingClient{tx: tx, isNested: true}).newCall(outer)
	call.InScript = true
	return &call
}

// Include runs a handler as part of the Body that is running, so that its transactions are this one.
// If the handler would wait, it fails with [command.ErrMustBlock].
func (tx *Tx) Include(call *command.Call, handler func(*command.Call) error) error {
	client, followsWrites := call.Client, call.FollowsWrites
	defer func() { call.Client, call.FollowsWrites, tx.included = client, followsWrites, sharingClient{} }()
	tx.included = sharingClient{Client: client, tx: tx, isNested: IsIsolated(call), isIncluded: true}
	call.Client, call.FollowsWrites = &tx.included, true
	return handler(call)
}

// IsIsolated reports whether a command is part of a MULTI or a script.
func IsIsolated(call *command.Call) bool {
	client, isShared := call.Client.(*sharingClient)
	return isShared && (client.isNested || client.tx == nil || client.tx.sharing == isolated)
}

var errWantsAlone = errors.New("the command must run by itself")

// Alone reports whether a command has no Tx but its own, so that it may wait, or take long. In a MULTI
// or a script it is not alone. If it only happens to share one with a pipeline, Alone fails,
// and the command is run again by itself.
func Alone(call *command.Call) (bool, error) {
	client, isShared := call.Client.(*sharingClient)
	switch {
	case !isShared:
		return true, nil
	case IsIsolated(call), client.isIncluded:
		return false, nil
	}
	client.tx.wantsAlone = true
	return false, errWantsAlone
}

// Afterwards is for what a command does after Update, such as counting. Where
// commands share a Tx, it is done only if that is committed.
func Afterwards(call *command.Call, work func()) {
	if tx := sharedTx(call); tx != nil {
		tx.OnCommit(work)
	} else {
		work()
	}
}

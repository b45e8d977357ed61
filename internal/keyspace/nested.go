package keyspace

import (
	"time"

	"github.com/nextid-project/nextid/internal/command"
)

// Atomically runs part of a command whose changes to some keys must be one commit, or if it fails, not be made.
func (tx *Tx) Atomically(names [][]byte, body func() error) error {
	before := make(map[*slot]slot, len(names))
	for _, name := range names {
		s := tx.slot(string(name))
		before[s] = *s
	}
	wasAtomic := tx.isAtomic
	tx.isAtomic = true
	err := body()
	if tx.isAtomic = wasAtomic; err != nil {
		for s, saved := range before {
			*s = saved
		}
	}
	return err
}

// Nested returns a Call for running other commands within the Tx. Their replies are in RESP2.
func (tx *Tx) Nested(outer *command.Call) *command.Call {
	client := &transactionClient{Client: outer.Client, tx: tx, replies: new(command.Reply), isolated: true}
	return &command.Call{Client: client, Reply: client.replies, Now: outer.Now}
}

// ScriptsBegan is when it was first asked. A transaction's scripts share one limit on time.
func (tx *Tx) ScriptsBegan() time.Time {
	if tx.firstScript.IsZero() {
		tx.firstScript = time.Now()
	}
	return tx.firstScript
}

// Alone fails if the command only happens to share a Tx. It is then run again by itself, on its own goroutine.
func Alone(call *command.Call) error {
	if member, isMember := call.Client.(*transactionClient); isMember && !member.isolated {
		member.tx.Fail(errOutOfOrder)
		return errOutOfOrder
	}
	return nil
}

// MayWait is Alone, and reports whether the command may wait for other clients' changes, which in a transaction it may not.
func MayWait(call *command.Call) bool {
	_, isMember := call.Client.(*transactionClient)
	return Alone(call) == nil && !isMember
}

// Afterwards is for what a command does after Update, such as counting. Where
// commands share a Tx, it is done only if that is committed.
func Afterwards(call *command.Call, work func()) {
	if member, isMember := call.Client.(*transactionClient); isMember {
		member.tx.afterwards = append(member.tx.afterwards, work)
	} else {
		work()
	}
}

package lock

import (
	"bytes"
	"strconv"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/syncx/waitline"
	"github.com/nextid-project/nextid/internal/transact"
)

// longestSleep is how often the first waiter looks again, in case the engine has lost a hint.
const longestSleep = 5 * time.Second

var (
	errOwnerLength    = command.Errorf("an owner must have 1 to %d bytes", maxOwner)
	errStoppedWaiting = command.TryAgain.Errorf("stopped waiting for the lock, as the connection is ending")
)

func (l *Locks) acquire(call *command.Call) error {
	if length := len(call.Bytes(ownerArg)); length == 0 || length > maxOwner {
		return errOwnerLength
	}
	if call.Int(waitArg) == 0 {
		return l.Runner.Update(call, l.takeOrRefuse)
	}
	mayWait, err := transact.Alone(call)
	if err != nil {
		return err
	}
	if !mayWait {
		return l.Runner.Update(call, l.takeOrRefuse)
	}
	if _, err := call.Block(); err != nil { // A lock that is free needs no goroutine.
		return l.Runner.Update(call, l.takeOrBlock)
	}
	return l.await(call)
}

func (l *Locks) takeOrRefuse(call *command.Call, tx *transact.Tx) error {
	_, isTaken, err := l.take(call, tx, nil)
	if err == nil && !isTaken {
		call.Reply.Null()
		tx.OnCommit(func() { l.refusals.Add(1) })
	}
	return err
}

func (l *Locks) takeOrBlock(call *command.Call, tx *transact.Tx) error {
	_, isTaken, err := l.take(call, tx, nil)
	if err == nil && !isTaken {
		return command.ErrMustBlock
	}
	return err
}

// take returns the lock's record, and writes a reply only if the caller now holds the lock. w is the caller's place
// in the line, if it has one.
func (l *Locks) take(
	call *command.Call, tx *transact.Tx, w *waitline.Waiter,
) (record keyspace.Record, isTaken bool, err error) {
	name := call.Bytes(nameArg)
	record, err = find(call, tx)
	switch {
	case err != nil:
	case !record.Exists() && l.waiters.First(string(name)) == w:
		record, err = l.grant(call, tx)
	case record.Tag == 0 || !bytes.Equal(record.Value, call.Bytes(ownerArg)):
		return record, false, nil
	case record.Deadline != keyspace.Never && record.Deadline < deadline(call, tx):
		tx.Keys.SetDeadline(name, deadline(call, tx))
	}
	if err != nil {
		return record, false, err
	}
	call.Reply.Int(record.Tag)
	tx.OnCommit(func() { l.grants.Add(1) })
	return record, true, nil
}

func (l *Locks) grant(call *command.Call, tx *transact.Tx) (record keyspace.Record, err error) {
	name := call.Bytes(nameArg)
	token, err := nextToken(tx.Tx, l.Counters.KeyOf(name))
	if err != nil {
		return record, err
	}
	record = keyspace.Record{
		Kind:     keyspace.String,
		Value:    call.Bytes(ownerArg),
		Deadline: deadline(call, tx),
		Tag:      token,
		Grace:    l.Grace,
	}
	return record, tx.Keys.Put(name, record)
}

// await tries each time that it is woken. Only the first waiter hears of changes to the key, and of its deadline.
func (l *Locks) await(call *command.Call) error {
	name, giveUp := call.Text(nameArg), time.Now().Add(time.Duration(call.Int(waitArg))*time.Millisecond)
	w := l.waiters.Join(name)
	defer w.StepAside()
	defer l.resent.JoinAlso(ownerLine(name, call.Text(ownerArg)), w).Leave()
	for {
		found, err := l.tryInTurn(call, w)
		if err != nil {
			return err
		}
		l.resent.WakeAll(ownerLine(name, found.holder))
		if found.isTaken {
			return nil
		}
		wait := time.Until(giveUp)
		if l.waiters.First(name) == w {
			w.Follow(func() func() { // A lock that is never contended is spared this.
				return l.Runner.Keys.Notify(name, func(bool) { l.waiters.First(name).Wake() })
			})
			wait = min(wait, found.endsIn)
		}
		if !w.Await(wait, call.Hangup()) {
			return errStoppedWaiting
		}
		if !time.Now().Before(giveUp) {
			l.refusals.Add(1)
			call.Reply.Null()
			return nil
		}
	}
}

// An attempt is what one of a waiter's tries found.
type attempt struct {
	isTaken bool
	holder  string        // the owner of its grant, if there is one
	endsIn  time.Duration // when to look again
}

func (l *Locks) tryInTurn(call *command.Call, w *waitline.Waiter) (found attempt, err error) {
	err = l.Runner.Update(call, func(call *command.Call, tx *transact.Tx) error {
		record, isTaken, err := l.take(call, tx, w)
		found = attempt{isTaken: isTaken, endsIn: longestSleep}
		if record.Tag != 0 {
			found.holder = string(record.Value)
		}
		if end := record.End(); end != keyspace.Never {
			found.endsIn = min(end-tx.Now()+1, clock.Of(longestSleep)).Duration()
		}
		return err
	})
	return found, err
}

func ownerLine(name, owner string) string { return strconv.Itoa(len(name)) + " " + name + owner }

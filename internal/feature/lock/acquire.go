package lock

import (
	"bytes"
	"strconv"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/syncx/waitline"
)

// longestSleep bounds what a hint that etcd has lost can cost the first waiter.
const longestSleep = 5 * time.Second

var errStoppedWaiting = command.TryAgain.Errorf("stopped waiting for the lock, as the connection is ending")

// An attempt is what one try at a lock found.
type attempt struct {
	granted bool
	owner   string        // who has a grant of it, if anyone
	endsIn  time.Duration // when to look again
}

func (l *Locks) acquire(call *command.Call) (err error) {
	if length := len(call.Bytes(ownerArg)); length == 0 || length > maxOwner {
		return command.Errorf("an owner must have 1 to %d bytes", maxOwner)
	}
	var found attempt
	if call.Int(waitArg) > 0 && keyspace.MayWait(call) {
		found, err = l.await(call)
	} else {
		found, err = l.try(call, nil)
	}
	if err == nil && found.granted {
		count(call, &l.grants)
	} else if err == nil {
		count(call, &l.refusals)
		call.Reply.Null()
	}
	return err
}

// try writes a reply only if it gets the lock. A free lock goes to none but the first waiter, if there is one.
func (l *Locks) try(call *command.Call, w *waitline.Waiter) (found attempt, err error) {
	name, owner := call.Bytes(nameArg), call.Bytes(ownerArg)
	err = l.space.Update(call, func(tx *keyspace.Tx) error {
		record, err := find(call, tx)
		if found = (attempt{endsIn: longestSleep}); record.Token != 0 {
			found.owner = string(record.Value)
		}
		switch {
		case err != nil:
			return err
		case !record.Exists() && l.waiters.First(string(name)) == w:
			record.Token, err = tx.Grant(name, keyspace.Record{Kind: keyspace.String, Value: bytes.Clone(owner), Deadline: deadline(call, tx)})
		case record.Token == 0 || !bytes.Equal(record.Value, owner):
			if end := record.End(); record.Exists() && end != keyspace.Never {
				found.endsIn = min(end-tx.Now()+1, keyspace.Time(longestSleep.Milliseconds())).Duration()
			}
			return nil
		case record.Deadline != keyspace.Never:
			tx.SetDeadline(name, max(record.Deadline, deadline(call, tx)))
		}
		found.granted, found.owner = true, string(owner)
		call.Reply.Int(record.Token)
		return err
	})
	return found, err
}

// await tries each time that it is woken. Only the first waiter hears of changes to the key, and of its deadline.
func (l *Locks) await(call *command.Call) (attempt, error) {
	if _, err := call.Block(); err != nil {
		return attempt{}, err
	}
	name, giveUp := call.Text(nameArg), time.Now().Add(time.Duration(call.Int(waitArg))*time.Millisecond)
	w := l.waiters.Join(name)
	defer w.StepAside()
	defer l.resent.JoinAlso(ownerLine(name, call.Text(ownerArg)), w).Leave()
	for {
		found, err := l.try(call, w)
		if err != nil {
			return found, err
		}
		if l.resent.WakeAll(ownerLine(name, found.owner)); found.granted {
			return found, nil
		}
		wait := time.Until(giveUp)
		if l.waiters.First(name) == w {
			w.Follow(func() func() { // A lock that is never contended is spared this.
				return l.space.Notify(name, func() { l.waiters.First(name).Wake() })
			})
			wait = min(wait, found.endsIn)
		}
		if !w.Await(wait, call.Hangup()) {
			return found, errStoppedWaiting
		}
		if !time.Now().Before(giveUp) {
			return found, nil
		}
	}
}

func ownerLine(name, owner string) string { return strconv.Itoa(len(name)) + " " + name + owner }

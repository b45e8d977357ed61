package transact

import (
	"context"
	"strconv"
	"sync/atomic"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
)

var errWatchesStrings = command.WrongType.Errorf(
	"WATCH is for plain strings and hashes: a sequence or a filter changes without a commit")

// A watch is a key as WATCH found it.
type watch struct {
	name    string
	version int64
	// An absent key has no revision to show that it came and went. So the engine's hints set touched,
	// or where those may be late, a tripwire is asked before the transaction.
	touched  atomic.Bool
	tripwire engine.Tripwire
	stop     func()
}

func (w *watch) Close() {
	if w.stop != nil {
		w.stop()
	}
}

// Watch implements [command.Transactor].
func (r *Runner) Watch(call *command.Call) ([]command.Watch, error) {
	var watches []*watch
	err := r.View(call, func(call *command.Call, tx *Tx) error {
		watches = nil
		for _, key := range call.Command.Keys(call.Words) {
			if record := tx.Keys.Get(key); record.Exists() && !record.Kind.IsInline() {
				return errWatchesStrings
			}
			watches = append(watches, &watch{name: string(key), version: max(0, versionOf(tx, key))})
			if tx.Keys.Get(key).Exists() && versionOf(tx, key) < 0 { // It has no revision until its batch is committed.
				return tx.Exclusive()
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	opened := make([]command.Watch, len(watches))
	for i, w := range watches {
		opened[i] = w
		if w.version == 0 && err == nil {
			err = r.watchAbsent(call, w)
		}
	}
	if err != nil {
		for _, w := range watches {
			w.Close()
		}
		return nil, err
	}
	return opened, nil
}

// watchAbsent may begin after the key was read, since WATCH has not answered yet.
func (r *Runner) watchAbsent(call *command.Call, w *watch) error {
	late, isLate := r.Keys.Engine.(engine.LateWatcher)
	if !isLate {
		w.stop = r.Keys.Notify(w.name, func(isSure bool) { w.touched.CompareAndSwap(false, isSure) })
		return nil
	}
	ctx, err := call.Block()
	if err != nil {
		return err
	}
	w.tripwire, err = late.SetTripwire(ctx, keyspace.KeyOf(w.name))
	if err == nil {
		w.stop = w.tripwire.Close
	}
	return err
}

// checkTripwires fails with [command.ErrChanged] if a key that was absent may have been changed since.
func checkTripwires(ctx context.Context, watches []command.Watch) error {
	for _, each := range watches {
		tripwire := each.(*watch).tripwire
		if tripwire == nil {
			continue
		}
		isTripped, err := tripwire.IsTripped(ctx)
		if err != nil {
			return err
		}
		if isTripped {
			return command.ErrChanged
		}
	}
	return nil
}

// versionOf is a key's revision, 0 if it is absent, or -1 if its last change has yet to be committed.
func versionOf(tx *Tx, name []byte) int64 {
	switch record, stored := tx.Keys.Get(name), tx.Keys.Stored(name); {
	case record.Exists():
		return record.Revision
	case !stored.IsStored() && stored.Revision != 0:
		return -1
	}
	return 0
}

func (w *watch) holdsIn(tx *Tx) bool {
	return versionOf(tx, []byte(w.name)) == w.version && !w.touched.Load()
}

var (
	watchedArg = &command.Arg{Name: "key", Kind: command.Key}
	versionArg = &command.Arg{Name: "version", Kind: command.Integer}
)

// PeerFamily has the command that carries a WATCH along with a transaction that is forwarded.
func (r *Runner) PeerFamily() command.Family {
	return command.Family{Group: "cluster", Title: "Forwarded transactions", Scope: KeyScope, Specs: []command.Spec{{
		Name: "PEER.WATCHED",
		Summary: "Discards a forwarded transaction if a watched key has changed; " +
			"only the servers of a cluster may send it.",
		Args:   []*command.Arg{watchedArg, versionArg},
		Access: command.ForPeers(),
		Run: r.Viewing(func(call *command.Call, tx *Tx) error {
			if versionOf(tx, call.Bytes(watchedArg)) != call.Int(versionArg) {
				tx.Fail(command.ErrChanged)
			}
			call.Reply.OK()
			return nil
		}),
	}}}
}

// forwardWatched runs a MULTI on another server, which checks the watched keys in the same transaction.
func forwardWatched(call *command.Call, to Server, steps []command.Step, watches []command.Watch) error {
	all := make([]command.Step, 0, len(watches)+len(steps))
	for _, each := range watches {
		w := each.(*watch)
		words := [][]byte{[]byte("PEER.WATCHED"), []byte(w.name), strconv.AppendInt(nil, w.version, 10)}
		all = append(all, command.Step{Command: call.Command, Words: words})
	}
	all = append(all, steps...)
	err := to.Forward(call, all, true)
	copy(steps, all[len(watches):])
	return err
}

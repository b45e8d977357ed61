package keyspace

import (
	"sync/atomic"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
)

var (
	errWatchesStrings = command.Code("WRONGTYPE").Errorf("WATCH is for plain strings: a sequence or a filter changes without a commit")
	errWatchElsewhere = command.Code("CROSSHOME").Errorf("WATCH cannot guard a transaction on another server's filter")
)

// Notify calls hint, which must not wait, whenever a key may have changed. It may miss a change.
func (k *Keyspace) Notify(name string, hint func()) (stop func()) {
	return k.store.Watch(store.Only(storeKey(name)), func(string) { hint() })
}

// A watch is a key as WATCH found it.
type watch struct {
	name     string
	revision int64 // 0 if it was absent or expired
	// An absent key has no revision to show that it came and went.
	touched atomic.Bool
	stop    func()
}

func (w *watch) Close() {
	if w.stop != nil {
		w.stop()
	}
}

// Watch implements [command.Transactor].
func (k *Keyspace) Watch(call *command.Call) ([]command.Watch, error) {
	var watches []*watch
	err := k.View(call, func(tx *Tx) error {
		watches = nil
		for _, key := range call.Command.Keys(call.Words) {
			record := tx.Get(key)
			if record.Kind == Filter || record.Kind == Sequence {
				return errWatchesStrings
			}
			watches = append(watches, &watch{name: string(key), revision: tx.version(string(key))})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	opened := make([]command.Watch, len(watches))
	for i, w := range watches {
		if opened[i] = w; w.revision == 0 {
			w.stop = k.store.Watch(store.Only(storeKey(w.name)), func(key string) { w.touched.CompareAndSwap(false, key != "") })
		}
	}
	return opened, nil
}

// version is a key's revision, 0 if it is absent, or -1 if the batch has written it.
func (tx *Tx) version(name string) int64 {
	switch record, s := tx.Get([]byte(name)), tx.slot(name); {
	case s.rewritten || record.Exists() && !record.storesAs(s.stored):
		return -1
	case record.Exists():
		return s.stored.revision
	}
	return 0
}

func (w *watch) holdsIn(tx *Tx) bool {
	return tx.version(w.name) == w.revision && w.revision >= 0 && !w.touched.Load()
}

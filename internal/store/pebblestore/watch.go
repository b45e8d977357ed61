package pebblestore

import (
	"sync"

	"github.com/nextid-project/nextid/internal/store"
)

type watcher struct {
	span store.Range
	hint func(key string)
}

// watchers finds those of one key without a search, since there may be one for each client.
type watchers struct {
	mu    sync.Mutex
	byKey map[string]map[*watcher]bool // under "" for those of a wider range
}

// Watch implements [store.Store]. It misses nothing, and tells of a commit before that is acknowledged.
func (s *Store) Watch(span store.Range, hint func(key string)) (stop func()) {
	w, key := &watcher{span, hint}, ""
	if span == store.Only(span.From) {
		key = span.From
	}
	all := &s.watchers
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKey[key] == nil {
		all.byKey[key] = map[*watcher]bool{}
	}
	all.byKey[key][w] = true
	hint("")
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if delete(all.byKey[key], w); len(all.byKey[key]) == 0 {
			delete(all.byKey, key)
		}
	}
}

func (all *watchers) tell(group []*request) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, r := range group {
		if len(all.byKey) == 0 || r.err != nil {
			continue
		}
		for _, put := range r.txn.Puts {
			all.tellOf(put.Key)
		}
		for _, key := range r.txn.Deletes {
			all.tellOf(key)
		}
	}
}

func (all *watchers) tellOf(key string) {
	for w := range all.byKey[key] {
		w.hint(key)
	}
	for w := range all.byKey[""] {
		if w.span.From <= key && key < w.span.To {
			w.hint(key)
		}
	}
}

package local

import (
	"slices"
	"sync"

	"github.com/nextid-project/nextid/internal/engine"
)

type watcher struct {
	span engine.Range
	hint func(key string)
}

// watchers finds those of one key without a search, since there may be one for each client.
type watchers struct {
	mu       sync.Mutex
	ofKeys   map[string]map[*watcher]bool
	ofRanges []*watcher
}

// Watch implements [engine.Engine]. It misses nothing, and tells of a commit before that is acknowledged.
func (e *Engine) Watch(span engine.Range, hint func(key string)) (stop func()) {
	all, w, key := &e.watchers, &watcher{span, hint}, span.From
	all.mu.Lock()
	defer all.mu.Unlock()
	switch {
	case span != engine.Only(key):
		all.ofRanges = append(all.ofRanges, w)
	case all.ofKeys[key] == nil:
		all.ofKeys[key] = map[*watcher]bool{w: true}
	default:
		all.ofKeys[key][w] = true
	}
	hint("")
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.ofRanges = slices.DeleteFunc(all.ofRanges, func(other *watcher) bool { return other == w })
		delete(all.ofKeys[key], w)
		if len(all.ofKeys[key]) == 0 {
			delete(all.ofKeys, key)
		}
	}
}

func (all *watchers) tell(changed []engine.Entry) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for i := range changed {
		key := changed[i].Key
		if watchers := all.ofKeys[key]; watchers != nil {
			for w := range watchers {
				w.hint(key)
			}
		}
		for _, w := range all.ofRanges {
			if w.span.Has(key) {
				w.hint(key)
			}
		}
	}
}

package transact

import (
	"sync"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
)

var warmKeys = sync.Pool{New: func() any { return new([engine.WarmBatch][]byte) }}

// Warm is the [command.Spec.Warm] of a command whose first argument is a key.
// It assumes that the requests after it are alike.
func (r *Runner) Warm(_ *command.Call, requests [][][]byte) int {
	requests = requests[:min(len(requests), engine.WarmBatch)]
	keys, count := warmKeys.Get().(*[engine.WarmBatch][]byte), 0
	for _, words := range requests {
		if len(words) > 1 && len(words[1]) <= keyspace.MaxName {
			keys[count] = keyspace.AppendKey(keys[count][:0], words[1])
			count++
		}
	}
	r.Keys.Engine.Warm(keys[:count])
	warmKeys.Put(keys)
	return len(requests)
}

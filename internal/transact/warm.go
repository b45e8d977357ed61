package transact

import (
	"sync"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// keyBuffers let a name be turned into the engine's key with no allocation.
type keyBuffers [engine.WarmBatch][]byte

var keyPool = sync.Pool{New: func() any { return new(keyBuffers) }}

// Warm is the [command.Spec.Warm] of a command whose first argument is a key.
// It assumes that the requests after it are alike.
func (r *Runner) Warm(_ *command.Call, requests [][][]byte) int {
	requests = requests[:min(len(requests), engine.WarmBatch)]
	keys, count := keyPool.Get().(*keyBuffers), 0
	for _, words := range requests {
		if len(words) > 1 && len(words[1]) <= keyspace.MaxName {
			keys[count] = keyspace.AppendKey(keys[count][:0], words[1])
			count++
		}
	}
	r.Keys.Engine.Warm(keys[:count])
	keyPool.Put(keys)
	return len(requests)
}

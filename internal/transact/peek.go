package transact

import (
	"unsafe"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// Peek gives a key's string for a command that reads nothing else. A transaction would
// cost more than the lookup. If it does not know, or the key has expired or has another type, the command needs one.
func (r *Runner) Peek(call *command.Call, name []byte) (text []byte, exists, isKnown bool) {
	if call.FollowsWrites || sharedTx(call) != nil || len(name) > keyspace.MaxName {
		return nil, false, false
	}
	keys := keyPool.Get().(*keyBuffers)
	defer keyPool.Put(keys)
	keys[0] = keyspace.AppendKey(keys[0][:0], name)
	entry, isKnown := r.Keys.Engine.Peek(unsafe.String(unsafe.SliceData(keys[0]), len(keys[0])))
	if !isKnown || !entry.Exists() {
		return nil, false, isKnown
	}
	record, err := keyspace.Decode(entry)
	isLive := record.Deadline == keyspace.Never || !record.ExpiredAt(r.Keys.Clock.Now())
	return record.Value, true, err == nil && record.Kind == keyspace.String && isLive
}

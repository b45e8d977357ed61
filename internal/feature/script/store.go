package script

import (
	"fmt"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/script/sandbox"
)

// A Store is where servers find the scripts that others have loaded. Behind
// a load balancer, a client may load a script on one and run it on another.
type Store interface {
	// Find returns a script's source, if it has it. The SHA-1 has 40 bytes.
	Find(tx *engine.Tx, sha string) (source []byte, found bool)
	Save(tx *engine.Tx, script *sandbox.Script)
	Clear(tx *engine.Tx)
}

// NoStore keeps nothing, so scripts last until the server stops, as in Redis.
type NoStore struct{}

// Find implements [Store].
func (NoStore) Find(*engine.Tx, string) ([]byte, bool) { return nil, false }

// Save implements [Store].
func (NoStore) Save(*engine.Tx, *sandbox.Script) {}

// Clear implements [Store].
func (NoStore) Clear(*engine.Tx) {}

// SharedStore keeps scripts in the engine, in a slot for each first byte of a SHA-1, which bounds the space that
// they take. A script that is displaced is loaded again by its client. So the slots need take no room in a MULTI's
// atomic commit.
type SharedStore struct{}

const (
	slotPrefix = "scripts/"
	slots      = 256
)

func slotOf(sha string) string { return slotPrefix + sha[:2] }

// Find implements [Store].
func (SharedStore) Find(tx *engine.Tx, sha string) ([]byte, bool) {
	stored := tx.Get(slotOf(sha))
	tx.Rely(slotOf(sha), engine.OnlyIfWritten)
	return stored.Value, stored.Exists() && sandbox.SHA(stored.Value) == sha
}

// Save implements [Store].
func (SharedStore) Save(tx *engine.Tx, script *sandbox.Script) {
	tx.Write(slotOf(script.SHA), []byte(script.Source), engine.After)
}

// Clear implements [Store].
func (SharedStore) Clear(tx *engine.Tx) {
	for slot := range slots {
		tx.Remove(fmt.Sprintf("%s%02x", slotPrefix, slot), engine.After)
	}
}

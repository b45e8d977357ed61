package transact

import (
	"math/rand/v2"
	"time"
)

// inputs are what a Body may read besides keys. The commands of one run share them, and the next run has new ones.
type inputs struct {
	wall    time.Time
	seed    uint64
	areKept bool
	// misses counts the earlier runs that called KeepInputs, and hasMissed says that this one has.
	misses    int
	hasMissed bool
}

// Wall is the wall clock, as it was when this run first asked.
func (tx *Tx) Wall() time.Time {
	if tx.inputs.wall.IsZero() {
		tx.inputs.wall = tx.runner.Keys.Clock.Wall()
	}
	return tx.inputs.wall
}

// Seed is a random number, which differs for each command of the Tx.
func (tx *Tx) Seed() uint64 {
	if tx.inputs.seed == 0 {
		tx.inputs.seed = rand.Uint64()
	}
	return tx.inputs.seed + uint64(tx.step)
}

// KeepInputs gives all later runs this one's Wall and Seed. It is for a Body that has missed a key
// which it may have named after them. Otherwise each run could ask for another key, and none would end.
func (tx *Tx) KeepInputs() { tx.inputs.areKept, tx.inputs.hasMissed = true, true }

// Misses is how many earlier runs have called KeepInputs.
func (tx *Tx) Misses() int { return tx.inputs.misses }

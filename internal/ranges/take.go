package ranges

import (
	"math"
	"time"

	"github.com/nextid-project/nextid/internal/command"
)

// A client waits this often, and this long, for a busy counter before it starts a transaction of its own.
// Starting one at once would hold the counter against the others, who would then all start theirs.
const (
	mostWaits   = 3
	longestWait = 100 * time.Millisecond
)

// Take gives a call so many values from memory. If it cannot, and there is no error, the call needs a transaction.
//
// With withRepeats it also serves a pipeline of the same request all at once. The caller must then answer those too.
func (t *Table) Take(call *command.Call, name []byte, amount int64, withRepeats bool) (Taken, error) {
	for waits := 0; !call.FollowsWrites; waits++ {
		taken := t.takeAtOnce(call, name, amount, withRepeats)
		if taken.IsTaken || !taken.isLoaded {
			return taken, nil
		}
		busy := t.busy(name)
		_, err := call.Block()
		if err != nil {
			t.stalls.Add(1) // A request comes this way only once.
		}
		if busy == nil || waits == mostWaits {
			break
		}
		if err != nil {
			return Taken{}, err
		}
		select {
		case <-busy:
		case <-time.After(longestWait):
		}
		call.Now = time.Now() // The key may have expired meanwhile.
	}
	return Taken{}, nil
}

func (t *Table) takeAtOnce(call *command.Call, name []byte, amount int64, withRepeats bool) Taken {
	now, repeats := t.clock.At(call.Now), 0
	if withRepeats && amount <= math.MaxInt32 {
		repeats = call.Repeats()
	}
	if repeats > 0 {
		if taken := t.take(name, uint64(amount)*uint64(1+repeats), now); taken.IsTaken {
			taken.Repeats = int64(repeats)
			call.Answered(repeats)
			return taken
		}
	}
	return t.take(name, uint64(amount), now)
}

// Stalls counts the times that a client found a loaded counter used up or busy.
func (t *Table) Stalls() uint64 { return t.stalls.Load() }

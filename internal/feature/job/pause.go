package job

import (
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

// pauseCost is what a paused queue is charged.
const pauseCost = 300

// A pause is the record of a queue that gives no claims. It outlasts the queue's jobs.
type pause struct {
	SinceMs int64 `json:"since_ms"`
}

func (tx *jobTx) isPaused(name string) bool { return tx.Get(pausePrefix + name).Exists() }

func (tx *jobTx) pausedQueues() map[string]bool {
	names := map[string]bool{}
	for _, entry := range tx.Scan(engine.Prefix(pausePrefix), 2*mostQueues) {
		names[entry.Key[len(pausePrefix):]] = true
	}
	return names
}

func (tx *jobTx) pauseQueue(call *command.Call) error {
	name, err := nameIn(call, queueArg)
	call.Reply.OK()
	if err != nil || tx.isPaused(name) {
		return err
	}
	count := tx.jobs.Index.addPauses(tx, 1)
	if count > mostQueues {
		return command.Errorf("at most %d queues may be paused", mostQueues)
	}
	tx.Put(pausePrefix+name, engine.Encode(pause{tx.UnixMs(tx.Now())}))
	tx.Charge(0, pauseCost)
	return tx.needFormat("a paused queue")
}

func (tx *jobTx) resumeQueue(call *command.Call) error {
	name, err := nameIn(call, queueArg)
	call.Reply.OK()
	if err == nil {
		tx.removePause(pausePrefix + name)
	}
	return err
}

// removePause leaves it to each server's scheduler to wake the workers.
func (tx *jobTx) removePause(key string) {
	if tx.Get(key).Exists() {
		tx.Delete(key)
		tx.Charge(0, -pauseCost)
		tx.jobs.Index.addPauses(tx, -1)
	}
}

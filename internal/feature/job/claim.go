package job

import (
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/syncx/waitline"
	"github.com/nextid-project/nextid/internal/transact"
)

func (js *Jobs) claim(call *command.Call) error {
	name, err := nameIn(call, queueArg)
	if err != nil {
		return err
	}
	var mustBlock error
	waits := call.Int(waitArg) > 0
	if waits {
		if waits, err = transact.Alone(call); err != nil {
			return err
		}
		_, mustBlock = call.Block()
	}
	if waits && mustBlock == nil {
		return js.awaitJob(call, name)
	}
	found, err := js.tryClaim(call, name)
	switch {
	case found || err != nil:
		return err
	case waits: // It leaves the event loop only now that there is nothing to take.
		return mustBlock
	}
	call.Reply.Null()
	return nil
}

// awaitJob keeps these invariants, so that no job is left due while a worker waits for it.
//
//   - A worker joins the line before it tries, so no wake-up falls in between.
//   - A worker that is woken, and does not then try, or fails to take the job that it finds, wakes another.
//   - A claim that leaves a due job behind wakes two, so the workers on a backlog double with each commit.
func (js *Jobs) awaitJob(call *command.Call, name string) error {
	giveUp := time.Now().Add(time.Duration(call.Int(waitArg)) * time.Millisecond)
	for {
		w := js.waiters.Join(name)
		found, err := js.tryClaim(call, name)
		if found || err != nil {
			js.leave(w, name)
			if found && err != nil {
				js.waiters.Call(name)
			}
			return err
		}
		isPresent := w.Await(time.Until(giveUp), call.Hangup())
		if !isPresent || !time.Now().Before(giveUp) {
			js.leave(w, name)
			call.Reply.Null()
			return nil
		}
	}
}

// leave passes on a wake-up that the waiter has not used.
func (js *Jobs) leave(w *waitline.Waiter, queue string) {
	wasInLine := w.Leave()
	if !wasInLine {
		js.waiters.Call(queue)
	}
}

func (js *Jobs) tryClaim(call *command.Call, name string) (found bool, err error) {
	err = js.Runner.Update(call, js.body(func(tx *jobTx, call *command.Call) error {
		found = tx.take(call, name)
		return nil
	}))
	return found, err
}

// take writes a reply only if it finds a job.
func (tx *jobTx) take(call *command.Call, name string) (found bool) {
	js, now := tx.jobs, tx.Now()
	if tx.isPaused(name) {
		return false
	}
	first, found := js.Index.firstDue(tx, name)
	if !found {
		return false
	}
	j := tx.jobAt(waiting, first.place)
	// A prefetch finds no record, and must still take the job out of its queue.
	j.Queue, j.State, j.At, j.Priority = name, waiting, first.At, first.priority

	token := js.Index.nextToken(tx, j)
	tx.beginAttempt(j, token, tx.UnixMs(now))
	if j.Timeout > 0 {
		j.Deadline = tx.after(j.Timeout)
	}
	tx.move(j, running, tx.leaseEnd(j, call))
	hasMore, lateness := js.Index.mayHaveDue(tx, name), now-j.Due
	tx.OnCommit(func() {
		js.metrics.of(name).lateness.Observe(lateness.Duration().Seconds())
		if hasMore {
			js.waiters.Call(name)
			js.waiters.Call(name)
		}
	})

	reply, payload := call.Reply, tx.Get(payloadPrefix+hexOf(j.id)).Value
	tx.Fail(call.Reserve(command.BulkSize(len(payload)) + 256))
	reply.Map(7)
	reply.IDField("id", j.id)
	reply.IntField("token", token)
	reply.IntField("attempt", j.latest().Number)
	reply.Text("payload")
	reply.Bytes(payload)
	reply.IntField("due_ms", tx.UnixMs(j.Due))
	reply.IntOrNullField("tick_ms", j.TickMs)
	reply.IntOrNullField("timeout_ms", int64(j.Timeout))
	return true
}

package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
)

const (
	defaultListCount = 10
	largestListCount = 1000
	childrenShown    = 100
)

func (tx *jobTx) info(call *command.Call) error {
	id, reply := hexOf(call.Int(idArg)), call.Reply
	tx.Prefetch(jobPrefix+id, payloadPrefix+id, resultPrefix+id, parentsPrefix+id)
	j := tx.job(call.Int(idArg))
	if !j.exists() {
		reply.Null()
		return nil
	}
	payload, result, parentIDs := tx.Get(payloadPrefix+id), tx.Get(resultPrefix+id), tx.parentsOf(j)
	tx.prefetchJobs(parentIDs)
	parents := make([]*job, len(parentIDs))
	for i, id := range parentIDs {
		parents[i] = tx.job(id)
	}
	var leaseEnd clock.Time
	if j.State == running {
		leaseEnd = j.At
	}
	if err := call.Reserve(int(j.Charged) + len(payload.Value)); err != nil {
		return err
	}
	reply.Map(21)
	reply.IDField("id", j.id)
	reply.TextField("queue", j.Queue)
	reply.TextField("state", j.State.String())
	reply.TextOrNullField("why", why(j, parents))
	reply.TextField("payload", string(payload.Value))
	reply.Text("result")
	if result.Exists() {
		reply.Bytes(result.Value)
	} else {
		reply.Null()
	}
	reply.TextOrNullField("unique", string(j.Unique))
	reply.TextOrNullField("schedule", j.Schedule)
	reply.IntOrNullField("tick_ms", j.TickMs)
	reply.IntField("created_ms", j.CreatedMs)
	reply.IntField("due_ms", tx.UnixMs(j.Due))
	reply.IntOrNullField("lease_end_ms", tx.UnixMs(leaseEnd))
	reply.IntOrNullField("finished_ms", j.FinishedMs)
	reply.IntField("attempt", j.latest().Number)
	reply.IntField("max_attempts", j.Before+j.Allowed)
	tx.describeKin(call, j, parents)
	describeAttempts(reply, j)
	reply.IntField("priority", j.Priority)
	reply.IntOrNullField("timeout_ms", int64(j.Timeout))
	reply.TextOrNullField("step", j.Step)
	return nil
}

func why(j *job, parents []*job) string {
	if j.State == dead {
		last := j.latest()
		return fmt.Sprintf("attempt %d was its last, and %s", last.Number, strings.ReplaceAll(last.Outcome, "_", " "))
	}
	if j.State != blocked {
		return ""
	}
	reason := "its parents are done, and it is about to be released"
	for _, parent := range parents {
		if parent.hasFailed() {
			return fmt.Sprintf("its parent %d is %v; retry that, or delete this job", parent.id, parent.State)
		}
		if parent.isUnfinished() {
			reason = fmt.Sprintf("it waits for its parent %d, which is %v", parent.id, parent.State)
		}
	}
	return reason
}

func (tx *jobTx) describeKin(call *command.Call, j *job, parents []*job) {
	reply := call.Reply
	reply.Text("parents")
	reply.Array(len(parents))
	for _, parent := range parents {
		if !parent.exists() { // Only one that was done can have gone.
			parent.State = done
		}
		reply.Map(2)
		reply.IDField("id", parent.id)
		reply.TextField("state", parent.State.String())
	}
	var children []int64
	for _, id := range tx.children(j, waits, childrenShown) {
		if child := tx.job(id); child.exists() && call.Permits(command.ToInspect, child.Queue) {
			children = append(children, id)
		}
	}
	reply.Text("children")
	describeIDs(reply, children)
}

func describeIDs(reply *command.Reply, ids []int64) {
	reply.Array(len(ids))
	for _, id := range ids {
		reply.Decimal(uint64(id))
	}
}

func describeAttempts(reply *command.Reply, j *job) {
	reply.Text("attempts")
	reply.Array(len(j.Attempts))
	for _, a := range j.Attempts {
		reply.Map(6)
		reply.IntField("attempt", a.Number)
		reply.IntField("token", a.Token)
		reply.IntField("started_ms", a.StartedMs)
		reply.IntOrNullField("ended_ms", a.EndedMs)
		reply.TextField("outcome", cmp.Or(a.Outcome, running.String()))
		reply.TextOrNullField("reason", string(a.Reason))
	}
}

// A cursor is the next place: its time, and then its ID in idDigits digits.
const idDigits = 19

func parseCursor(text string) (p place, err error) {
	if text == "0" {
		return p, nil
	}
	cut := max(0, len(text)-idDigits)
	at, err1 := strconv.ParseUint(text[:cut], 10, 60)
	id, err2 := strconv.ParseUint(text[cut:], 10, 63)
	if err1 != nil || err2 != nil {
		return p, command.ErrCursor
	}
	return place{clock.Time(at), int64(id)}, nil
}

func (tx *jobTx) list(call *command.Call) error {
	name, nameErr := nameIn(call, queueArg)
	from, err := parseCursor(call.Text(cursorArg))
	if err = cmp.Or(nameErr, err); err != nil {
		return err
	}
	s, count := state(call.Int(stateArg)), int(min(call.IntOr(countArg, defaultListCount), largestListCount))
	var ids []int64
	cursor := "0"
	for i, p := range tx.jobs.Index.list(tx, name, s, from, count+1) {
		if i < count {
			ids = append(ids, p.ID)
		} else {
			cursor = fmt.Sprintf("%d%0*d", p.At, idDigits, p.ID)
		}
	}
	call.Reply.Array(2)
	call.Reply.Text(cursor)
	describeIDs(call.Reply, ids)
	return nil
}

func (tx *jobTx) stats(call *command.Call) error {
	reply := call.Reply
	if call.Has(someQueueArg) {
		name, err := nameIn(call, someQueueArg)
		if err == nil {
			tx.describeQueue(reply, tx.queue(name), tx.isPaused(name))
		}
		return err
	}
	if err := tx.Lengthy(); err != nil {
		return err
	}
	queues, paused := tx.jobs.Index.queues(tx), tx.pausedQueues()
	for name := range paused { // One with no jobs is listed too.
		queues[name] = queues[name].plus(queue{})
	}
	maps.DeleteFunc(queues, func(name string, _ queue) bool { return !call.Permits(command.ToInspect, name) })
	var all queue
	for _, q := range queues {
		all = all.plus(q)
	}
	tx.Fail(call.Reserve(len(queues) * (longestName + 250)))
	tx.describeCounts(reply, all)
	reply.Text("queues")
	reply.Map(len(queues))
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		reply.Text(name)
		tx.describeQueue(reply, queues[name], paused[name])
	}
	reply.IntField(cancelled.String(), all[cancelled].Count)
	return nil
}

// describeCounts starts a map with the fields of the first release, which keep their places. The caller adds two
// more.
func (tx *jobTx) describeCounts(reply *command.Reply, q queue) {
	reply.Map(int(cancelled) + 1 + 2)
	for s := range cancelled {
		reply.IntField(s.String(), q[s].Count)
	}
	reply.IntField("late_ms", int64(q.lateness(tx.Now())))
}

func (tx *jobTx) describeQueue(reply *command.Reply, q queue, isPaused bool) {
	tx.describeCounts(reply, q)
	reply.IntField(cancelled.String(), q[cancelled].Count)
	reply.FlagField("paused", isPaused)
}

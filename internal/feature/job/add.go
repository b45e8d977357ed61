package job

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
)

func checkSize(what string, data []byte, most int) error {
	if len(data) > most {
		return command.Errorf("%s may have at most %d bytes, and this has %d", what, most, len(data))
	}
	return nil
}

func (tx *jobTx) addCommand(call *command.Call) error {
	j, err := tx.requestedJob(call)
	if err != nil {
		return err
	}
	if j.Unique != nil {
		if known := tx.Get(uniqueKey(j.Queue, j.Unique)); known.Exists() {
			call.Reply.Bytes(known.Value)
			return nil
		}
	}
	parents, err := parentsIn(call)
	if err == nil { // A child keeps its parents from being removed.
		err = tx.requireJobs(call, command.ToWrite, parents...)
	}
	if err == nil {
		err = tx.add(j, bytes.Clone(call.Bytes(payloadArg)), parents)
	}
	call.Reply.Decimal(uint64(j.id))
	return err
}

func (tx *jobTx) requestedJob(call *command.Call) (*job, error) {
	name, err := nameIn(call, queueArg)
	if err != nil {
		return nil, err
	}
	j := &job{
		Queue:    name,
		Due:      later(tx.Now(), clock.Time(call.Int(delayArg))),
		Unique:   bytes.Clone(call.Bytes(uniqueArg)),
		Allowed:  call.IntOr(attemptsArg, defaultAttempts),
		Backoff:  clock.Time(call.IntOr(backoffArg, defaultBackoff)),
		Priority: call.Int(priorityArg),
		Timeout:  clock.Time(call.Int(timeoutArg)),
	}
	if at := call.Int(atArg); at != 0 {
		// The stored offset leaves out small steps of the wall clock, which could make the job early.
		j.Due = max(tx.Now(), tx.FromUnixMs(at), clock.Time(at+tx.jobs.records.Clock.Drift())+tx.Shift())
	}
	if call.Has(uniqueArg) && (len(j.Unique) == 0 || len(j.Unique) > longestUnique) {
		return nil, command.Errorf("a UNIQUE key must have 1 to %d bytes", longestUnique)
	}
	return j, checkSize("a payload", call.Bytes(payloadArg), largestPayload)
}

func parentsIn(call *command.Call) (ids []int64, err error) {
	if len(call.List(afterArg)) > mostParents {
		return nil, command.Errorf("a job may have at most %d parents; join more through jobs in between", mostParents)
	}
	for _, word := range call.List(afterArg) {
		id, ok := command.ParseInt(word)
		if !ok {
			return nil, command.Errorf("AFTER must be a job's ID, not '%s'", command.Excerpt(word))
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// add gives a job its ID, and stores it. The transaction keeps the payload's bytes.
func (tx *jobTx) add(j *job, payload []byte, parents []int64) (err error) {
	if j.id, err = tx.newID(); err != nil {
		return err
	}
	if err := tx.addEdges(j, parents); err != nil {
		return err
	}
	j.State, j.At, j.CreatedMs = waiting, j.Due, tx.UnixMs(tx.Now())
	if j.Unmet > 0 {
		j.State, j.At = blocked, tx.Now()
	}
	if j.Unique != nil {
		tx.Put(uniqueKey(j.Queue, j.Unique), strconv.AppendInt(nil, j.id, 10))
	}
	tx.Put(payloadPrefix+hexOf(j.id), payload)
	tx.charge(j, jobOverhead+len(payload)+4*len(j.Unique)+4*len(j.Queue)+parentOverhead*len(parents))
	if j.Priority > 0 {
		tx.charge(j, levelOverhead)
	}
	if j.Priority+int64(j.Timeout) > 0 {
		tx.Fail(tx.needFormat("a job with PRIORITY or TIMEOUT"))
	}
	tx.insert(j)
	tx.OnCommit(func() { tx.jobs.metrics.of(j.Queue).added.Inc() })
	return tx.checkSpace(int(j.Charged))
}

func (tx *jobTx) retry(call *command.Call) error {
	j := tx.job(call.Int(idArg))
	switch {
	case !j.exists():
		return command.Errorf("there is no job %d", j.id)
	case !j.hasFailed():
		return command.Errorf("the job is %v, and only a dead one can be retried, or a cancelled one", j.State)
	case j.Unmet > 0:
		return command.Errorf("the job was cancelled before its parents were done; add it again")
	}
	tx.requeue(j)
	call.Reply.OK()
	return nil
}

func (tx *jobTx) requeue(j *job) {
	j.Before, j.Due, j.FinishedMs, j.KeepUntil = j.latest().Number, tx.Now(), 0, 0
	tx.move(j, waiting, j.Due)
}

func (tx *jobTx) cancel(call *command.Call) error {
	j := tx.job(call.Int(idArg))
	mayBeCancelled := j.isUnfinished() || j.exists() && j.State == dead
	call.Reply.Flag(mayBeCancelled)
	if !mayBeCancelled {
		return nil
	}
	if j.State == blocked {
		tx.dropEdges(j, waits, holds)
	}
	if j.State == running {
		tx.endAttempt(j, stopped)
	}
	j.FinishedMs, j.KeepUntil = tx.UnixMs(tx.Now()), tx.endOfRetention()
	tx.move(j, cancelled, j.KeepUntil)
	return tx.needFormat("a cancelled job")
}

func (tx *jobTx) del(call *command.Call) error {
	j := tx.job(call.Int(idArg))
	call.Reply.Flag(j.exists())
	if !j.exists() {
		return nil
	}
	child, has := tx.blockedChild(j)
	if has {
		return command.Errorf("the job has blocked children, such as %d; delete those first", child)
	}
	tx.remove(j)
	return nil
}

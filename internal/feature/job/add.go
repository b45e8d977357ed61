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

func (b board) addCommand(call *command.Call) error {
	j, err := b.requestedJob(call)
	if err != nil {
		return err
	}
	if j.Unique != nil {
		if known := b.Get(uniqueKey(j.Queue, j.Unique)); known.Exists() {
			call.Reply.Bytes(known.Value)
			return nil
		}
	}
	parents, err := parentsIn(call)
	if err == nil {
		err = b.add(j, call.Bytes(payloadArg), parents)
	}
	call.Reply.Decimal(uint64(j.id))
	return err
}

func (b board) requestedJob(call *command.Call) (*job, error) {
	name, err := nameIn(call, queueArg)
	if err != nil {
		return nil, err
	}
	j := &job{
		Queue: name, Due: later(b.Now(), clock.Time(call.Int(delayArg))), Unique: bytes.Clone(call.Bytes(uniqueArg)),
		Allowed: call.IntOr(attemptsArg, defaultAttempts), Backoff: clock.Time(call.IntOr(backoffArg, defaultBackoff)),
	}
	if at := call.Int(atArg); at != 0 { // The stored offset leaves out small steps of the wall clock, which could make the job early.
		j.Due = max(b.Now(), b.FromUnixMs(at), clock.Time(at+b.jobs.ledger.Clock.Drift())+b.Shift())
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

// add gives a job its ID, and stores it.
func (b board) add(j *job, payload []byte, parents []int64) (err error) {
	if j.id, err = b.jobs.NewID(); err != nil {
		return err
	}
	if err := b.addEdges(j, parents); err != nil {
		return err
	}
	if j.State, j.At, j.CreatedMs = waiting, j.Due, b.UnixMs(b.Now()); j.Unmet > 0 {
		j.State, j.At = blocked, b.Now()
	}
	if j.Unique != nil {
		b.Put(uniqueKey(j.Queue, j.Unique), strconv.AppendInt(nil, j.id, 10))
	}
	b.Put(payloadPrefix+hexOf(j.id), bytes.Clone(payload))
	b.charge(j, jobOverhead+len(payload)+4*len(j.Unique)+4*len(j.Queue)+parentOverhead*len(parents))
	b.insert(j)
	b.Then(func() { b.jobs.metrics.of(j.Queue).added.Inc() })
	return b.CheckSpace()
}

func (b board) retry(call *command.Call) error {
	j := b.job(call.Int(idArg))
	switch {
	case !j.exists():
		return command.Errorf("there is no job %d", j.id)
	case j.State != dead:
		return command.Errorf("the job is %v, and only a dead one can be retried", j.State)
	}
	j.Before, j.Due, j.FinishedMs = j.latest().Number, b.Now(), 0
	b.move(j, waiting, j.Due)
	call.Reply.OK()
	return nil
}

func (b board) del(call *command.Call) error {
	j := b.job(call.Int(idArg))
	if call.Reply.Flag(j.exists()); !j.exists() {
		return nil
	}
	if child, has := b.blockedChild(j); has {
		return command.Errorf("the job has blocked children, such as %d; delete those first", child)
	}
	b.remove(j)
	return nil
}

package job

import (
	"bytes"
	"math/rand/v2"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
)

// lookAhead is how far a claim looks for the job after its own.
const lookAhead clock.Time = 1000

// take writes a reply only if it finds a job. It also reports whether another is due.
func (b board) take(call *command.Call, name string) (found, hasMore bool) {
	now := b.Now()
	b.findFront(name, waiting, now+lookAhead)
	l := b.queue(name)[waiting]
	if l.due() > now {
		return false, false
	}
	payloadKey := payloadPrefix + hexOf(l.Front.ID)
	b.Fetch(jobKey(l.Front.ID), payloadKey, totalsKey)
	j := b.jobAt(waiting, l.Front)
	j.Queue, j.State, j.At = name, waiting, l.Front.At // so that even a guess takes it out of the queue

	token := b.changeTotals(func(t *totals) { t.Token++ }).Token
	j.begin(token, b.UnixMs(now))
	b.charge(j, attemptOverhead)
	b.move(j, running, b.leaseEnd(call))
	b.findFront(name, waiting, now+lookAhead)
	b.Then(func() { b.jobs.metrics.of(name).lateness.Observe((now - j.Due).Duration().Seconds()) })

	reply := call.Reply
	payload := b.Get(payloadKey).Value
	b.Fail(call.Reserve(command.BulkSize(len(payload)) + 256))
	reply.Map(6)
	reply.IDField("id", j.id)
	reply.IntField("token", token)
	reply.IntField("attempt", j.latest().Number)
	reply.Text("payload")
	reply.Bytes(payload)
	reply.IntField("due_ms", b.UnixMs(j.Due))
	reply.IntOrNullField("tick_ms", j.TickMs)
	return true, b.queue(name)[waiting].due() <= now
}

// leaseEnd allows in a cluster for a server whose clock is ahead of this one's.
func (b board) leaseEnd(call *command.Call) clock.Time {
	end := later(b.Now(), clock.Time(call.Int(leaseArg)))
	if b.jobs.ledger.Shared {
		end += clock.MaxLag
	}
	return end
}

func (b board) renew(call *command.Call) error {
	j := b.job(call.Int(idArg))
	if err := j.checkHolder(call.Int(tokenArg), b.Now()); err != nil {
		return err
	}
	b.move(j, running, b.leaseEnd(call))
	call.Reply.OK()
	return nil
}

// toEnd returns the job whose attempt a request ends, or nil if it has ended that way already.
func (b board) toEnd(call *command.Call, outcome string) (*job, error) {
	j, token := b.job(call.Int(idArg)), call.Int(tokenArg)
	if call.Reply.OK(); j.hasEnded(token, outcome) {
		return nil, nil
	}
	return j, j.checkHolder(token, b.Now())
}

func (b board) done(call *command.Call) error {
	if err := checkSize("a result", call.Bytes(resultArg), largestResult); err != nil {
		return err
	}
	j, err := b.toEnd(call, succeeded)
	if j == nil || err != nil {
		return err
	}
	if j.HasResult = call.Has(resultArg); j.HasResult {
		b.Put(resultPrefix+hexOf(j.id), bytes.Clone(call.Bytes(resultArg)))
		b.charge(j, len(call.Bytes(resultArg)))
	}
	b.endAttempt(j, succeeded)
	j.FinishedMs, j.KeepUntil = j.latest().EndedMs, wholeSecond(b.Now()+clock.Of(b.jobs.Retention))
	careAt := j.KeepUntil
	if !b.tellChildren(j) { // The rest are told in the background, ahead of any removals.
		careAt = min(b.Now(), b.queue(j.Queue)[done].due())
	}
	b.move(j, done, careAt)
	return nil
}

// wholeSecond rounds up, so that removals share commits.
func wholeSecond(t clock.Time) clock.Time { return t + 1000 - t%1000 }

func (b board) fail(call *command.Call) error {
	j, err := b.toEnd(call, failed)
	if j == nil || err != nil {
		return err
	}
	reason := call.Bytes(reasonArg)
	j.latest().Reason = reason[:min(len(reason), longestReason)]
	b.charge(j, 2*len(j.latest().Reason))
	b.giveUpAttempt(j, failed)
	return nil
}

func (b board) giveUpAttempt(j *job, outcome string) {
	if b.endAttempt(j, outcome); j.hasAttemptsLeft() {
		j.Due = later(b.Now(), j.pause(rand.Float64()))
		b.move(j, waiting, j.Due)
		return
	}
	j.FinishedMs = j.latest().EndedMs
	b.move(j, dead, b.Now())
	b.Then(func() { b.jobs.metrics.of(j.Queue).died.Inc() })
}

func (b board) endAttempt(j *job, outcome string) {
	a := j.latest()
	a.Outcome, a.EndedMs = outcome, b.UnixMs(min(b.Now(), j.At))
	b.Then(func() { b.jobs.metrics.of(j.Queue).noteEnd(outcome, a.EndedMs-a.StartedMs) })
}

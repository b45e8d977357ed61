package job

import (
	"bytes"
	"cmp"
	"math/rand/v2"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
)

func (tx *jobTx) leaseEnd(j *job, call *command.Call) clock.Time {
	return min(tx.after(clock.Time(call.Int(leaseArg))), cmp.Or(j.Deadline, forever))
}

// after returns when a span from now ends, with a margin for a server whose clock is ahead of this one's.
func (tx *jobTx) after(span clock.Time) clock.Time {
	return later(tx.Now(), span) + tx.jobs.LeaseMargin
}

func (tx *jobTx) endOfRetention() clock.Time {
	return wholeSecond(tx.Now() + clock.Of(tx.jobs.Retention))
}

// beginAttempt gives back the charge for the oldest attempt, if that must make room.
func (tx *jobTx) beginAttempt(j *job, token, nowMs int64) {
	if len(j.Attempts) >= mostAttempts {
		oldest := attemptOverhead + j.Attempts[0].reasonCost()
		tx.charge(j, -min(oldest, int(j.Charged))) // A job in a table keeps no charge.
	}
	j.begin(token, nowMs)
	tx.charge(j, attemptOverhead)
}

func (a *attempt) reasonCost() int { return 2 * len(a.Reason) }

func (tx *jobTx) renew(call *command.Call) error {
	j := tx.job(call.Int(idArg))
	if err := j.checkHolder(call.Int(tokenArg), tx.Now()); err != nil {
		return err
	}
	tx.move(j, running, tx.leaseEnd(j, call))
	call.Reply.OK()
	return nil
}

// toEnd returns the job whose attempt a request ends, or nil if it has ended that way already.
func (tx *jobTx) toEnd(call *command.Call, outcome string) (*job, error) {
	j, token := tx.job(call.Int(idArg)), call.Int(tokenArg)
	call.Reply.OK()
	if j.hasEnded(token, outcome) {
		return nil, nil
	}
	return j, j.checkHolder(token, tx.Now())
}

func (tx *jobTx) done(call *command.Call) error {
	if err := checkSize("a result", call.Bytes(resultArg), largestResult); err != nil {
		return err
	}
	j, err := tx.toEnd(call, succeeded)
	if j == nil || err != nil {
		return err
	}
	j.HasResult = call.Has(resultArg)
	if j.HasResult {
		tx.Put(resultPrefix+hexOf(j.id), bytes.Clone(call.Bytes(resultArg)))
		tx.charge(j, len(call.Bytes(resultArg)))
	}
	tx.endAttempt(j, succeeded)
	j.FinishedMs, j.KeepUntil = j.latest().EndedMs, tx.endOfRetention()
	nextStepAt := j.KeepUntil
	toldAll := tx.tellChildren(j)
	if !toldAll { // The rest are told in the background, ahead of any removals.
		nextStepAt = min(tx.Now(), tx.queue(j.Queue)[done].due())
	}
	tx.move(j, done, nextStepAt)
	return nil
}

// wholeSecond rounds up, so that removals share commits.
func wholeSecond(t clock.Time) clock.Time { return t + 1000 - t%1000 }

func (tx *jobTx) fail(call *command.Call) error {
	j, err := tx.toEnd(call, failed)
	if j == nil || err != nil {
		return err
	}
	reason := call.Bytes(reasonArg)
	j.latest().Reason = reason[:min(len(reason), longestReason)]
	tx.charge(j, j.latest().reasonCost())
	tx.giveUpAttempt(j, failed)
	return nil
}

func (tx *jobTx) giveUpAttempt(j *job, outcome string) {
	tx.endAttempt(j, outcome)
	if j.hasAttemptsLeft() {
		j.Due = later(tx.Now(), j.pause(rand.Float64()))
		tx.move(j, waiting, j.Due)
		return
	}
	j.FinishedMs = j.latest().EndedMs
	tx.move(j, dead, tx.Now())
	tx.OnCommit(func() { tx.jobs.metrics.of(j.Queue).died.Inc() })
}

func (tx *jobTx) endAttempt(j *job, outcome string) {
	a := j.latest()
	a.Outcome, a.EndedMs = outcome, tx.UnixMs(min(tx.Now(), j.At))
	tx.OnCommit(func() { tx.jobs.metrics.of(j.Queue).noteEnd(outcome, a.EndedMs-a.StartedMs) })
}

package job

import (
	"context"
	"strings"

	"github.com/nextid-project/nextid/internal/collection"
)

// Flush removes the schedules and the jobs. The counter of tokens stays.
func (js *Jobs) Flush(ctx context.Context) error {
	each := func(prefix string, change func(tx *jobTx, key string)) error {
		return js.records.UpdateEach(ctx, prefix, stepWrites, func(tx *collection.Tx, key string) {
			change(&jobTx{Tx: tx, jobs: js}, key)
		})
	}
	err := each(schedulePrefix, (*jobTx).flushSchedule)
	if err == nil { // A blocked job keeps its parents, so those go first.
		err = each(jobPrefix, (*jobTx).flushBlocked)
	}
	if err == nil {
		err = each(jobPrefix, (*jobTx).flushJob)
	}
	if err == nil {
		err = each(pausePrefix, (*jobTx).removePause)
	}
	if err == nil { // The scheduler then finds that none is left.
		err = each(keptPrefix, func(tx *jobTx, key string) { tx.dropKeptKey(tx.Get(key)) })
	}
	return err
}

func (tx *jobTx) flushSchedule(key string) {
	if s, exists := collection.Load[schedule](tx.Tx, key); exists {
		tx.removeSchedule(strings.TrimPrefix(key, schedulePrefix), s)
	}
}

// flushBlocked does not wait for the job's own children. They stay blocked until their turn.
func (tx *jobTx) flushBlocked(key string) {
	if j := tx.job(lastNumber(key)); j.exists() && j.State == blocked {
		tx.remove(j)
	}
}

// flushJob spares a job that has been given a child since the flush began.
func (tx *jobTx) flushJob(key string) {
	j := tx.job(lastNumber(key))
	if _, isNeeded := tx.blockedChild(j); j.exists() && !isNeeded {
		tx.remove(j)
	}
}

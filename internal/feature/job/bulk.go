package job

import (
	"cmp"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/transact"
)

// bulkPage is how many jobs one commit looks at. Other clients come between the commits.
const bulkPage = 100

var errTooManyForMulti = command.Errorf("the queue has too many such jobs for one commit; " +
	"send the command outside a transaction")

// A bulk is work on all the jobs in a lane, in their order.
type bulk struct {
	name  string
	state state
	// step works on one job. It reports whether it has changed the job, or wants it again after the others.
	step func(*jobTx, *job) (isChanged, isPutOff bool)
	bulkProgress
}

// bulkProgress is how far a bulk has come. Each transaction works on a copy, which counts only if it commits.
type bulkProgress struct {
	began    clock.Time
	next     place
	isListed bool
	putOff   []int64
	changed  int64
}

func (js *Jobs) retryAll(call *command.Call) error {
	return js.runBulk(call, dead, func(tx *jobTx, j *job) (isChanged, isPutOff bool) {
		tx.requeue(j)
		return true, false
	})
}

// purge puts a parent off, since its blocked children may be further on in the same lane.
func (js *Jobs) purge(call *command.Call) error {
	return js.runBulk(call, state(call.Int(stateArg)), func(tx *jobTx, j *job) (isChanged, isPutOff bool) {
		_, isNeeded := tx.blockedChild(j)
		if !isNeeded {
			tx.remove(j)
		}
		return !isNeeded, isNeeded && j.State == blocked
	})
}

func (js *Jobs) runBulk(call *command.Call, s state, step func(*jobTx, *job) (isChanged, isPutOff bool)) error {
	name, err := nameIn(call, queueArg)
	if err != nil {
		return err
	}
	isAlone, err := transact.Alone(call)
	if err != nil {
		return err
	}
	if isAlone {
		if _, err := call.Block(); err != nil {
			return err
		}
	}
	b := bulk{name: name, state: s, step: step}
	for !b.isListed || len(b.putOff) > 0 {
		var after bulk
		err := js.Runner.Update(call, js.body(func(tx *jobTx, _ *command.Call) error {
			after = b
			after.advance(tx)
			if !isAlone && (!after.isListed || len(after.putOff) > 0) {
				return errTooManyForMulti
			}
			return nil
		}))
		if err != nil && b.changed > 0 {
			return command.Uncertain.Errorf("it stopped after %s; send it again for the rest: %v",
				command.Counted(b.changed, "job", "jobs"), err)
		}
		if err != nil {
			return err
		}
		b = after
	}
	call.Reply.Int(b.changed)
	return nil
}

// advance does as much as fits in the commit.
func (b *bulk) advance(tx *jobTx) {
	b.began = cmp.Or(b.began, tx.Now())
	if !b.isListed {
		b.takePage(tx)
	}
	// A child is younger than its parents, so the youngest go first.
	for b.isListed && len(b.putOff) > 0 && tx.mayStep() {
		last := len(b.putOff) - 1
		b.visit(tx, b.putOff[last])
		b.putOff = b.putOff[:last]
	}
}

func (b *bulk) takePage(tx *jobTx) {
	size := min(bulkPage, tx.jobs.records.Engine.Limits().Operations/4)
	places := tx.jobs.Index.list(tx, b.name, b.state, b.next, size)
	tx.prefetchPlaces(places)
	for _, p := range places {
		if b.state == dead && p.At > b.began { // It may have been retried already, and the work would never end.
			b.isListed = true
			return
		}
		if !tx.mayStep() {
			return
		}
		if b.visit(tx, p.ID) {
			b.putOff = append(b.putOff, p.ID)
		}
		b.next = place{p.At, p.ID + 1}
	}
	b.isListed = len(places) < size
}

func (b *bulk) visit(tx *jobTx, id int64) (isPutOff bool) {
	j := tx.job(id)
	if !j.exists() || j.State != b.state {
		return false
	}
	isChanged, isPutOff := b.step(tx, j)
	if isChanged {
		b.changed++
	}
	return isPutOff
}

package job

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/engine"
)

// A level is a queue's waiting jobs of one priority above 0, as inRecords keeps them. Each such job has a second
// entry in the index, under the level's name. A claim takes from the highest level that has a job due, and failing
// that from the queue's own lane.
type level struct {
	Priority int64 `json:"priority"`
	lane
}

// levelName has a control character, so that it is no queue's name.
func levelName(queue string, priority int64) string {
	return queue + "\x01" + strconv.FormatInt(priority, 10)
}

// changeLevels gives change a queue's levels, highest first, and stores those that are left with jobs.
func (tx *jobTx) changeLevels(queue string, change func([]level) []level) {
	old, _ := collection.Load[[]level](tx.Tx, levelsPrefix+queue)
	levels := slices.DeleteFunc(change(slices.Clone(old)), func(l level) bool { return l.Count <= 0 })
	switch {
	case slices.Equal(levels, old):
	case len(levels) == 0:
		tx.Delete(levelsPrefix + queue)
	default:
		tx.Put(levelsPrefix+queue, engine.Encode(levels))
	}
}

func (tx *jobTx) changeLevel(j *job, change func(*lane, place)) {
	tx.changeLevels(j.Queue, func(levels []level) []level {
		highestFirst := func(l level, priority int64) int { return cmp.Compare(priority, l.Priority) }
		at, found := slices.BinarySearchFunc(levels, j.Priority, highestFirst)
		if !found {
			levels = slices.Insert(levels, at, level{Priority: j.Priority})
		}
		change(&levels[at].lane, j.place())
		return levels
	})
}

func (inRecords) enterWaiting(tx *jobTx, j *job) {
	if j.Priority > 0 {
		tx.changeLevel(j, (*lane).enter)
		tx.Put(indexKey(levelName(j.Queue, j.Priority), waiting, j.place()), nil)
	}
}

func (inRecords) leaveWaiting(tx *jobTx, j *job) {
	if j.Priority > 0 {
		tx.changeLevel(j, (*lane).leave)
		tx.Delete(indexKey(levelName(j.Queue, j.Priority), waiting, j.place()))
	}
}

// firstDueWithPriority returns the first due job of the highest level that has one.
func (tx *jobTx) firstDueWithPriority(queue string) (first candidate, found bool) {
	if !tx.Get(levelsPrefix + queue).Exists() {
		return first, false
	}
	tx.changeLevels(queue, func(levels []level) []level {
		for i := 0; i < len(levels) && !found; i++ {
			l := &levels[i]
			if l.due() <= tx.Now() {
				tx.seekFront(&l.lane, levelName(queue, l.Priority), waiting, tx.Now()+lookAhead)
			}
			first, found = candidate{l.Front, l.Priority}, l.due() <= tx.Now()
		}
		return levels
	})
	return first, found
}

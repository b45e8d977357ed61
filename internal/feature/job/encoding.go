package job

import (
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/engine"
)

// The records that most commands rewrite are coded by hand, for speed. Each layout lists a record's fields just as
// its JSON tags do.

func (t *totals) layout(c *collection.Coder) {
	c.Begin('{')
	c.Int("token", &t.Token)
	c.Int("queues", &t.Queues)
	c.Int("schedules", &t.Schedules)
	c.IntUnlessZero("pauses", &t.Pauses)
	c.End('}')
}

// The first release has no lane of cancelled jobs, so that is left out while it is empty.
func (q *queue) layout(c *collection.Coder) {
	c.Begin('[')
	for s := blocked; s < cancelled || s == cancelled && c.HasItem(q[s] != lane{}); s++ {
		l := &q[s]
		c.Begin('{')
		c.IntUnlessZero("count", &l.Count)
		if c.Field("front", l.Front != place{}) {
			c.Begin('{')
			c.IntUnlessZero("at", (*int64)(&l.Front.At))
			c.IntUnlessZero("id", &l.Front.ID)
			c.End('}')
		}
		c.Flag("exact", &l.IsExact)
		c.End('}')
	}
	c.End(']')
}

func (q queue) encode() []byte {
	c := collection.Encoder(192)
	q.layout(&c)
	return c.Bytes()
}

func decodeQueue(entry engine.Entry) (q queue, err error) {
	c := collection.Decoder(entry.Value)
	q.layout(&c)
	if c.Matched() {
		return q, nil
	}
	return engine.Decode[queue](entry)
}

func (j *job) layout(c *collection.Coder) {
	c.Unlisted(len(j.Unique) > 0)
	c.Begin('{')
	c.Text("queue", &j.Queue)
	c.Int("state", (*int64)(&j.State))
	c.Int("at", (*int64)(&j.At))
	c.Int("due", (*int64)(&j.Due))
	c.IntUnlessZero("keep_until", (*int64)(&j.KeepUntil))
	c.Int("created_ms", &j.CreatedMs)
	c.IntUnlessZero("finished_ms", &j.FinishedMs)
	c.Int("allowed", &j.Allowed)
	c.IntUnlessZero("before", &j.Before)
	c.Int("backoff_ms", (*int64)(&j.Backoff))
	if c.Field("attempts", len(j.Attempts) > 0) {
		c.Begin('[')
		for i := 0; c.HasItem(i < len(j.Attempts)); i++ {
			if i == len(j.Attempts) {
				j.Attempts = append(j.Attempts, attempt{})
			}
			j.Attempts[i].layout(c)
		}
		c.End(']')
	}
	c.IntUnlessZero("parents", &j.Parents)
	c.IntUnlessZero("unmet", &j.Unmet)
	c.Flag("has_children", &j.HasChildren)
	c.IntUnlessZero("last_told", &j.LastTold)
	c.Flag("has_result", &j.HasResult)
	c.Text("schedule", &j.Schedule)
	c.IntUnlessZero("tick_ms", &j.TickMs)
	c.Int("charged", &j.Charged)
	c.Text("step", &j.Step)
	c.IntUnlessZero("priority", &j.Priority)
	c.IntUnlessZero("timeout_ms", (*int64)(&j.Timeout))
	c.IntUnlessZero("deadline", (*int64)(&j.Deadline))
	c.End('}')
}

func (a *attempt) layout(c *collection.Coder) {
	c.Unlisted(len(a.Reason) > 0)
	c.Begin('{')
	c.Int("number", &a.Number)
	c.Int("token", &a.Token)
	c.Int("started_ms", &a.StartedMs)
	c.IntUnlessZero("ended_ms", &a.EndedMs)
	c.Text("outcome", &a.Outcome)
	c.End('}')
}

func (j *job) encode() []byte {
	c := collection.Encoder(192 + 128*len(j.Attempts))
	j.layout(&c)
	if c.Matched() {
		return c.Bytes()
	}
	return engine.Encode(j)
}

func decodeJob(entry engine.Entry) (j job, err error) {
	c := collection.Decoder(entry.Value)
	j.layout(&c)
	if c.Matched() {
		return j, nil
	}
	return engine.Decode[job](entry)
}

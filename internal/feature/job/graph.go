package job

import (
	"bytes"
	"slices"
	"strings"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
)

// mostFollowers leaves all the jobs of a tick within one commit of etcd.
const mostFollowers = 19

var (
	followerNameArg  = &command.Arg{Name: "step"}
	followerQueueArg = &command.Arg{Name: "queue"}
	thenArg          = &command.Arg{
		Name: "then", Token: "THEN", Kind: command.Block, Repeats: true,
		Parts: []*command.Arg{followerNameArg, followerQueueArg, {Name: "payload"}, {Name: "after"}},
	}
)

// A follower is a job that each tick adds besides the schedule's own. Its payload is stored after those of the
// earlier followers.
type follower struct {
	Name         string `json:"name"`
	Queue        string `json:"queue"`
	PayloadBytes int    `json:"payload_bytes"`
	// After are earlier jobs of the tick, counted from the schedule's own, which is 0.
	After []int `json:"after"`
}

// followersIn reads a request's THENs. Each may name only earlier ones, so there can be no cycle.
func followersIn(call *command.Call, scheduleName string) (followers []follower, payloads []byte, err error) {
	names := []string{scheduleName}
	for words := range slices.Chunk(call.List(thenArg), len(thenArg.Parts)) {
		f, err := followerOf(words, names)
		if err != nil {
			return nil, nil, err
		}
		if len(followers) == mostFollowers {
			return nil, nil, command.Errorf("THEN may be given at most %d times", mostFollowers)
		}
		followers, names, payloads = append(followers, f), append(names, f.Name), append(payloads, words[2]...)
	}
	return followers, payloads, nil
}

func followerOf(words [][]byte, earlier []string) (f follower, err error) {
	f.PayloadBytes = len(words[2])
	if f.Name, err = checkName(words[0], followerNameArg); err != nil {
		return f, err
	}
	if f.Queue, err = checkName(words[1], followerQueueArg); err != nil {
		return f, err
	}
	if slices.Contains(earlier, f.Name) || strings.Contains(f.Name, ",") {
		return f, command.Errorf("each step needs a name of its own, with no comma, and '%s' is not one", f.Name)
	}
	for name := range strings.SplitSeq(string(words[3]), ",") {
		parent := slices.Index(earlier, strings.TrimSpace(name))
		if parent < 0 {
			return f, command.Errorf(
				"the step '%s' must come after the schedule's name or earlier steps, and '%s' is neither",
				f.Name, command.Excerpt([]byte(name)))
		}
		if !slices.Contains(f.After, parent) {
			f.After = append(f.After, parent)
		}
	}
	return f, nil
}

// toFollow lists the permissions that a request needs on the queues of its THENs.
func toFollow(call *command.Call) (needs []command.Need) {
	for words := range slices.Chunk(call.List(thenArg), len(thenArg.Parts)) {
		needs = append(needs, command.Need{Permission: command.ToWrite, Name: bytes.TrimSpace(words[1])})
	}
	return needs
}

// requireQueues fails unless the user may add jobs to all of a schedule's queues.
func (s *schedule) requireQueues(call *command.Call) error {
	err := call.Require(command.ToWrite, s.Queue)
	for i := 0; i < len(s.Followers) && err == nil; i++ {
		err = call.Require(command.ToWrite, s.Followers[i].Queue)
	}
	return err
}

// addJobsOf adds a schedule's job and its followers, and notes them in the schedule.
func (tx *jobTx) addJobsOf(name string, s *schedule, tickMs int64) {
	payloads := tx.Get(cronPrefix + name).Value
	tx.steps += len(payloads) / stepBytes
	first := follower{Queue: s.Queue, PayloadBytes: s.PayloadBytes}
	if len(s.Followers) > 0 { // A job by itself is no step.
		first.Name = name
	}
	var ids []int64
	for _, f := range slices.Concat([]follower{first}, s.Followers) {
		j := &job{
			Queue: f.Queue, Due: tx.Now(), Allowed: s.Attempts, Backoff: clock.Time(s.Backoff),
			Priority: s.Priority, Timeout: clock.Time(s.Timeout),
			Schedule: name, Step: f.Name, TickMs: tickMs,
		}
		var parents []int64
		for _, earlier := range f.After {
			parents = append(parents, ids[earlier])
		}
		size := min(f.PayloadBytes, len(payloads)) // A prefetch has none.
		tx.Fail(tx.add(j, payloads[:size], parents))
		ids, payloads = append(ids, j.id), payloads[size:]
	}
	s.LastJob, s.LastFollowers = ids[0], ids[1:]
}

// isUnfinished reports whether the jobs of the last tick can still go on by themselves.
func (tx *jobTx) isUnfinished(s *schedule) bool {
	var isActive, isBlocked, isStuck bool
	for _, id := range slices.Concat([]int64{s.LastJob}, s.LastFollowers) {
		j := tx.job(id)
		if j.exists() {
			isActive = isActive || j.State == waiting || j.State == running
			isBlocked, isStuck = isBlocked || j.State == blocked, isStuck || j.hasFailed()
		}
	}
	return isActive || isBlocked && !isStuck
}

func (s *schedule) describeFollowers(reply *command.Reply, scheduleName string) {
	names := []string{scheduleName}
	reply.Array(len(s.Followers))
	for i, f := range s.Followers {
		reply.Map(4)
		reply.TextField("step", f.Name)
		reply.TextField("queue", f.Queue)
		reply.Text("after")
		reply.Array(len(f.After))
		for _, earlier := range f.After {
			reply.Text(names[earlier])
		}
		var lastJob int64
		if i < len(s.LastFollowers) {
			lastJob = s.LastFollowers[i]
		}
		reply.IDField("last_job", lastJob)
		names = append(names, f.Name)
	}
}

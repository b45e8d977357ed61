package job

import (
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

var (
	queueArg   = &command.Arg{Name: "queue"}
	payloadArg = &command.Arg{Name: "payload"}
	idArg      = &command.Arg{Name: "id", Kind: command.Integer}
	tokenArg   = &command.Arg{Name: "token", Kind: command.Integer}
	leaseArg   = &command.Arg{Name: "lease-ms", Kind: command.Integer, Min: 1, Max: 7 * dayMs}
	waitArg    = &command.Arg{Name: "ms", Token: "WAIT", Kind: command.Integer, Max: 7 * dayMs}
	resultArg  = &command.Arg{Name: "result", Optional: true}
	reasonArg  = &command.Arg{Name: "reason", Optional: true}

	delayArg    = &command.Arg{Name: "ms", Token: "DELAY", Kind: command.Integer, Max: 36500 * dayMs}
	atArg       = &command.Arg{Name: "unix-ms", Token: "AT", Kind: command.UnixMs, Min: 1e11, Max: clock.LastUnixMs}
	uniqueArg   = &command.Arg{Name: "key", Token: "UNIQUE"}
	afterArg    = &command.Arg{Name: "id", Token: "AFTER", Repeats: true}
	attemptsArg = &command.Arg{Name: "n", Token: "ATTEMPTS", Kind: command.Integer, Min: 1, Max: mostAttempts}
	backoffArg  = &command.Arg{Name: "ms", Token: "BACKOFF", Kind: command.Integer, Max: 30 * dayMs}

	priorityArg = &command.Arg{Name: "n", Token: "PRIORITY", Kind: command.Integer, Max: highestPriority}
	timeoutArg  = &command.Arg{Name: "ms", Token: "TIMEOUT", Kind: command.Integer, Min: 1, Max: 30 * dayMs}

	stateArg     = &command.Arg{Name: "state", Kind: command.Choice, Choices: stateWords[:]}
	cursorArg    = &command.Arg{Name: "cursor"}
	countArg     = &command.Arg{Name: "n", Token: "COUNT", Kind: command.Integer, Min: 1, Max: 1 << 53}
	someQueueArg = &command.Arg{Name: "queue", Optional: true}
)

// Family describes the commands about jobs.
func (js *Jobs) Family() command.Family {
	return command.Family{
		Group:     "job",
		Title:     "Jobs",
		Intro:     "Each change is durable before its reply. See [Jobs and schedules](jobs.md).",
		Scope:     Collection,
		InfoTitle: "Jobs",
		Info:      js.serverInfo,
		Metrics:   js.allMetrics,
		Specs: []command.Spec{{
			Name:    "JOB.ADD",
			Summary: "Adds a job to a queue, and gives its ID.",
			Details: "`UNIQUE` gives the queue's job with that key, for as long as there is one. " +
				"`AFTER` names a parent, which must be done first. " +
				"The defaults are 3 attempts and a backoff from 5,000 ms. " +
				"Of the jobs that are due, those with a higher `PRIORITY`, from 0 to 100, go first. " +
				"`TIMEOUT` ends an attempt, however often it is renewed.",
			Args: []*command.Arg{
				queueArg, payloadArg, command.NewOneOf("due", delayArg, atArg), uniqueArg, afterArg,
				attemptsArg, backoffArg, priorityArg, timeoutArg,
			},
			Flags:  command.Writes,
			Access: named(category.Write | category.Fast).Writes(queueArg).ChecksAtRunTime(),
			Run:    js.updating((*jobTx).addCommand),
		}, {
			Name: "JOB.CLAIM",
			Summary: "Takes the due job with the highest priority that has waited longest, " +
				"and gives a map, or null if there is none.",
			Details: "Fields: `id`, `token`, `attempt` (from 1), `payload`, `due_ms`, " +
				"`tick_ms` for a schedule's job, and `timeout_ms`. `WAIT` waits for one for up to so long.",
			Args:   []*command.Arg{queueArg, leaseArg, waitArg},
			Flags:  command.Writes,
			Access: named(category.Write | category.Slow | category.Blocking).Updates(queueArg),
			Run:    js.claim,
		}, {
			Name:    "JOB.RENEW",
			Summary: "Gives an attempt a new lease, from now, and answers OK, or an error that starts `NOTHELD`.",
			Args:    []*command.Arg{idArg, tokenArg, leaseArg},
			Flags:   command.Writes,
			Access:  command.In(category.Write | category.Fast).ChecksAtRunTime(),
			Run:     js.updating(onJob(command.ToWrite, (*jobTx).renew)),
		}, {
			Name:    "JOB.DONE",
			Summary: "Completes a job, and answers OK, or an error that starts `NOTHELD`.",
			Details: "Sent again with the same token, it is OK and changes nothing.",
			Args:    []*command.Arg{idArg, tokenArg, resultArg},
			Flags:   command.Writes,
			Access:  command.In(category.Write | category.Fast).ChecksAtRunTime(),
			Run:     js.updating(onJob(command.ToWrite, (*jobTx).done)),
		}, {
			Name:    "JOB.FAIL",
			Summary: "Ends an attempt as failed, and answers OK, or an error that starts `NOTHELD`.",
			Details: "Sent again with the same token, it is OK and changes nothing. " +
				"The first 1,024 bytes of the reason are kept.",
			Args:   []*command.Arg{idArg, tokenArg, reasonArg},
			Flags:  command.Writes,
			Access: command.In(category.Write | category.Fast).ChecksAtRunTime(),
			Run:    js.updating(onJob(command.ToWrite, (*jobTx).fail)),
		}, {
			Name:    "JOB.INFO",
			Summary: "Gives a map, or null if the job is unknown.",
			Details: "Fields: `id`, `queue`, `state` (blocked, waiting, running, done, dead or cancelled), " +
				"`why` (a sentence, if it is blocked or dead), `payload`, `result`, `unique`, `schedule`, `tick_ms`, " +
				"`created_ms`, `due_ms`, `lease_end_ms`, `finished_ms`, `attempt` (the latest), `max_attempts`, " +
				"`parents` (maps of `id` and `state`), `children` (the first 100 IDs that wait for it) and " +
				"`attempts` (the last 100, as maps of `attempt`, `token`, `started_ms`, `ended_ms`, `outcome` and " +
				"`reason`), `priority`, `timeout_ms` and `step`. What does not apply is null.",
			Args:   []*command.Arg{idArg},
			Access: command.In(category.Read | category.Slow).ChecksAtRunTime(),
			Run:    js.viewing(onJob(command.ToRead, (*jobTx).info)),
		}, {
			Name:    "JOB.LIST",
			Summary: "Gives `[cursor, ids]`, a page at a time, from cursor 0 until the cursor is 0 again.",
			Details: "A page has up to 1,000 jobs, and 10 by default. " +
				"Waiting jobs come in the order in which they are due. " +
				"A cursor is a string of digits, of any length.",
			Args:   []*command.Arg{queueArg, stateArg, cursorArg, countArg},
			Access: named(category.Read | category.Slow).Reads(queueArg),
			Run:    js.viewing((*jobTx).list),
		}, {
			Name: "JOB.STATS",
			Summary: "Gives a map of the number of jobs in each state, and `late_ms`, " +
				"for how long a job has been due.",
			Details: "With no queue it covers them all, and adds `queues`, a map from each name to its own such map. " +
				"A queue's also has `paused`.",
			Args:   []*command.Arg{someQueueArg},
			Access: named(category.Read | category.Slow).Inspects(someQueueArg).ChecksAtRunTime(),
			Run:    js.viewing((*jobTx).stats),
		}, {
			Name:    "JOB.RETRY",
			Summary: "Makes a dead or cancelled job due now, with as many attempts as it first had, and answers OK.",
			Args:    []*command.Arg{idArg},
			Flags:   command.Writes,
			Access:  command.In(category.Write | category.Fast).ChecksAtRunTime(),
			Run:     js.updating(onJob(command.ToWrite, (*jobTx).retry)),
		}, {
			Name:    "JOB.CANCEL",
			Summary: "Cancels a job, and gives 1, or 0 if it is done, cancelled or unknown.",
			Details: "A worker that has it gets `NOTHELD`. It is kept for as long as a done one, " +
				"and its children stay blocked.",
			Args:   []*command.Arg{idArg},
			Flags:  command.Writes,
			Access: command.In(category.Write | category.Fast).ChecksAtRunTime(),
			Run:    js.updating(onJob(command.ToWrite, (*jobTx).cancel)),
		}, {
			Name: "JOB.PAUSE",
			Summary: "Keeps a queue from giving claims, and answers OK. It still takes jobs, " +
				"and those that are running go on.",
			Args:   []*command.Arg{queueArg},
			Flags:  command.Writes,
			Access: named(category.Write | category.Slow).Writes(queueArg),
			Run:    js.updating((*jobTx).pauseQueue),
		}, {
			Name:    "JOB.RESUME",
			Summary: "Ends a queue's pause, and answers OK.",
			Args:    []*command.Arg{queueArg},
			Flags:   command.Writes,
			Access:  named(category.Write | category.Fast).Writes(queueArg),
			Run:     js.updating((*jobTx).resumeQueue),
		}, {
			Name:    "JOB.RETRYALL",
			Summary: "Retries all of a queue's dead jobs, and gives their number.",
			Details: "It takes any number, in many commits. " +
				"In a transaction it takes only as many as fit in one, and fails if there are more.",
			Args:   []*command.Arg{queueArg},
			Flags:  command.Writes,
			Access: named(category.Write | category.Slow).Writes(queueArg),
			Run:    js.retryAll,
		}, {
			Name:    "JOB.PURGE",
			Summary: "Removes all of a queue's jobs in a state, and gives their number.",
			Details: "It leaves a job that has a blocked child. It commits as JOB.RETRYALL does.",
			Args:    []*command.Arg{queueArg, stateArg},
			Flags:   command.Writes,
			Access:  named(category.Write | category.Slow).Writes(queueArg),
			Run:     js.purge,
		}, {
			Name:    "JOB.DEL",
			Summary: "Removes a job in any state, and gives 1, or 0 if there was none.",
			Details: "It is an error while a child is blocked. A worker that has the job gets `NOTHELD`.",
			Args:    []*command.Arg{idArg},
			Flags:   command.Writes,
			Access:  command.In(category.Write | category.Fast).ChecksAtRunTime(),
			Run:     js.updating(onJob(command.ToWrite, (*jobTx).del)),
		}},
	}
}

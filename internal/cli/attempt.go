package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/nextid-project/nextid/internal/child"
)

const (
	// stopGrace is the time from SIGTERM to SIGKILL, while the lease is being renewed.
	stopGrace  = 5 * time.Second
	reportTime = 4 * time.Second
	tailSize   = 900
)

var errStopped = errors.New("the worker was stopped")

// attempt runs the command for a job, and reports how that went.
func (w *worker) attempt(stopping context.Context, job fields, since time.Time) {
	id, token, began := job["id"], job["token"], time.Now()
	log := w.log.With("job", id, "attempt", job["attempt"])
	lost, stopRenewing := keepRenewed(since, w.lease, func(ctx context.Context) error {
		return w.client.Do(ctx, "JOB.RENEW", id, token, w.lease.Milliseconds()).Err()
	})
	defer stopRenewing()

	work := w.execute
	if w.poster != nil {
		work = w.post
	}
	failure := work(stopping, job, lost)
	report := []any{"JOB.DONE", id, token}
	if failure != nil {
		report = []any{"JOB.FAIL", id, token, failure.Error()}
	}
	err := w.report(stopping, report)
	switch took := time.Since(began).Round(time.Millisecond); {
	case redis.HasErrorPrefix(err, "NOTHELD the job is cancelled"):
		log.Info("cancelled", "took", took)
	case err != nil:
		log.Warn("the outcome was not accepted, so the job may run again",
			"took", took, "error", errors.Join(failure, err))
	case failure != nil:
		log.Warn("failed", "took", took, "reason", failure)
	default:
		log.Info("done", "took", took)
	}
}

// report goes on even once the lease may have lapsed, since the server's answer is the only way to know.
func (w *worker) report(stopping context.Context, words []any) error {
	for giveUp := time.Now().Add(w.lease); ; time.Sleep(retryPause) {
		ctx, cancel := context.WithTimeout(context.Background(), reportTime)
		err := w.client.Do(ctx, words...).Err()
		cancel()
		if err == nil || isFinal(err) || stopping.Err() != nil || time.Now().After(giveUp) {
			return err
		}
	}
}

// execute returns nil if the command has succeeded. Nothing that it started is left running.
func (w *worker) execute(stopping context.Context, job fields, lost <-chan loss) error {
	var complaints tail
	cmd := exec.Command(w.words[0], w.words[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(job["payload"]), os.Stdout, &complaints
	cmd.WaitDelay = 100 * time.Millisecond // What the command leaves behind may hold its pipes open.
	cmd.Env = append(os.Environ(), "NEXTID_JOB_ID="+job["id"], "NEXTID_JOB_TOKEN="+job["token"],
		"NEXTID_JOB_ATTEMPT="+job["attempt"], "NEXTID_JOB_QUEUE="+w.queue, "NEXTID_JOB_TICK_MS="+job["tick_ms"])
	running, err := child.Start(cmd)
	if err != nil { // Going on would use up the attempts of every job in the queue.
		w.drain(ExitError{child.StartFailure(err), err})
		return err
	}
	timeout, timedOut := w.timeoutOf(job)
	grace := min(stopGrace, w.lease/2) // A lease that is lost meanwhile must outlast this.
	select {
	case <-running.Exited():
		grace = min(grace, time.Second)
		if running.ExitCode() != 0 {
			err = fmt.Errorf("exit code %d", running.ExitCode())
		}
	case <-timeout:
		err = timedOut
	case <-stopping.Done():
		err = errStopped
	case loss := <-lost:
		grace, err = time.Until(loss.killAt), loss.reason()
	}
	running.Stop(time.Now().Add(grace))
	return withWords(err, complaints)
}

// timeoutOf is the shorter of the worker's and the job's own. With neither, it never comes.
func (w *worker) timeoutOf(job fields) (<-chan time.Time, error) {
	own := time.Duration(job.number("timeout_ms")) * time.Millisecond
	limit := min(cmp.Or(own, w.timeout), cmp.Or(w.timeout, own))
	if limit == 0 {
		return nil, nil
	}
	return time.After(limit), fmt.Errorf("timed out after %v", limit)
}

// reason is what the job's attempt fails with.
func (l loss) reason() error {
	return fmt.Errorf("stopped, since the lease could not be renewed: %w", l.cause)
}

// withWords adds to a failure what the command or the endpoint has said.
func withWords(failure error, words []byte) error {
	said := strings.TrimSpace(strings.ToValidUTF8(string(words), ""))
	if failure == nil || said == "" {
		return failure
	}
	return fmt.Errorf("%w: %s", failure, said)
}

// A tail passes on to standard error what is written to it, and keeps the end.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	_, _ = os.Stderr.Write(data) // A closed log must not fail the job.
	all := append(*t, data[max(0, len(data)-tailSize):]...)
	*t = all[max(0, len(all)-tailSize):]
	return len(data), nil
}

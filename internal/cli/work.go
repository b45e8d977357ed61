package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/internal/child"
	"github.com/nextid-project/nextid/internal/syncx"
)

var workCommand = subcommand{
	name: "work", summary: "run a command for each job of a queue",
	usage: `Runs a command, or posts to an address, for each job of a queue.

Usage:
  nextid work QUEUE [flags] -- COMMAND [ARGS...]
  nextid work QUEUE [flags] --url URL

The command is run with no shell. It gets the payload on standard input, and NEXTID_JOB_ID,
NEXTID_JOB_TOKEN, NEXTID_JOB_ATTEMPT, NEXTID_JOB_QUEUE and, for a schedule's job, NEXTID_JOB_TICK_MS.
Exit code 0 completes the job. Any other fails the attempt, with the end of standard error as the reason.

With --url, each payload is posted there, with the job's ID in Idempotency-Key. A status of
2xx completes the job. Any other fails the attempt, with the start of the body as the reason.

Within a second of SIGTERM, SIGHUP or Ctrl-C it stops taking jobs, and it exits once the running ones
have ended. A second signal stops them, and fails their attempts. It exits with an error if the
server is down at its start, or if the command cannot be started.
`,
	declare: declareWork,
}

const (
	// longestPoll bounds how long a drain waits for a claim. To cut one off could lose the reply, and so an attempt.
	longestPoll = time.Second
	claimPause  = 500 * time.Millisecond
)

// A worker is one run of "nextid work".
type worker struct {
	client         *redis.Client
	log            *slog.Logger
	queue          string
	words          []string
	poster         *poster // nil for a command
	lease, timeout time.Duration
	drain          context.CancelCauseFunc
}

func declareWork(flags *pflag.FlagSet) action {
	w := &worker{log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	concurrency := flags.IntP("concurrency", "c", 1, "how many jobs to run at once, up to 1000")
	flags.DurationVar(&w.lease, "lease", 30*time.Second,
		"how long a job stays taken if this process dies; it is renewed at a third of this")
	flags.DurationVar(&w.timeout, "timeout", 0,
		"stop a command or a post after this long, and fail its attempt (default: never)")
	address := flags.String("url", "", "post each job to this `address`, in the place of a command")
	headers := flags.StringArray("header", nil,
		"a `line` for each post, such as 'Authorization: Bearer $TOKEN'; a $NAME comes from the environment")
	server := serverFlags(flags)
	return func(ctx context.Context, line commandLine) (err error) {
		switch {
		case w.lease < shortestGrant:
			return usageErrorf("--lease must be at least %v", shortestGrant)
		case w.timeout < 0:
			return usageErrorf("--timeout cannot be negative")
		case *concurrency < 1 || *concurrency > 1000:
			return usageErrorf("--concurrency must be from 1 to 1000")
		case *address == "" && len(*headers) == 0:
			err = checkCommandAfter("QUEUE", flags)
		case len(line.args) != 1:
			err = usageErrorf("with --url, expected one QUEUE and no command")
		default:
			w.poster, err = newPoster(*address, *headers)
		}
		if err != nil {
			return err
		}
		if w.client, err = server.connect(ctx); err != nil {
			return err
		}
		defer w.client.Close()

		w.queue, w.words = line.args[0], line.args[1:]
		draining, stopping := w.followSignals(child.Relay())
		if ctx.Err() != nil {
			return nil
		}
		w.log.Info("waiting for jobs", "queue", w.queue, "concurrency", *concurrency)
		return w.run(draining, stopping, *concurrency)
	}
}

// followSignals returns contexts that end at the first signal and at the second.
func (w *worker) followSignals(signals <-chan os.Signal) (draining, stopping context.Context) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A closed log must not end the worker.
	draining, w.drain = context.WithCancelCause(context.Background())
	stopping, stop := context.WithCancel(context.Background())
	go func() {
		<-signals
		w.drain(nil)
		w.log.Info("draining; another signal stops the running jobs")
		<-signals
		stop()
	}()
	return draining, stopping
}

func (w *worker) run(draining, stopping context.Context, concurrency int) error {
	slots := make(chan struct{}, concurrency)
	var running sync.WaitGroup
	defer running.Wait()
	for {
		select {
		case slots <- struct{}{}:
		case <-draining.Done():
		}
		job, since, err := w.claim(draining)
		if exit, cannotStart := errors.AsType[ExitError](context.Cause(draining)); cannotStart && job == nil {
			return exit
		}
		if job == nil {
			return err
		}
		running.Go(func() {
			w.attempt(stopping, job, since)
			<-slots
		})
	}
}

// claim returns a job and a moment from which its lease is sure to last, or none once ctx has ended.
func (w *worker) claim(ctx context.Context) (job fields, since time.Time, err error) {
	wait := min(longestPoll, w.lease/5)
	for wasFailing := false; ctx.Err() == nil; {
		since = time.Now()
		job, err = fieldsOf(w.client.WithTimeout(wait+answerTime).
			Do(context.WithoutCancel(ctx), "JOB.CLAIM", w.queue, w.lease.Milliseconds(), "WAIT", wait.Milliseconds()))
		switch {
		case err == nil:
			return job, since, nil
		case errors.Is(err, redis.Nil):
			wasFailing = false
		case isRejected(err) && !redis.HasErrorPrefix(err, "max number of clients"):
			return nil, since, fmt.Errorf("claiming a job: %w", err)
		default:
			if !wasFailing {
				w.log.Warn("cannot claim a job, and will keep trying", "error", err)
			}
			wasFailing = syncx.Sleep(ctx, claimPause)
		}
	}
	return nil, since, nil
}

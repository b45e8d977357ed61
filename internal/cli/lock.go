package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/internal/child"
)

var lockCommand = subcommand{
	name: "lock", summary: "run a command under a lock",
	usage: `Runs a command while holding a lock, so that it runs on one machine at a time.

Usage:
  nextid lock NAME [flags] -- COMMAND [ARGS...]

The command is run with no shell, and finds the token in NEXTID_LOCK_TOKEN. Its exit
code is passed on, and so are signals. If the lock cannot be renewed, the command's
process group is stopped before the TTL ends, and the exit code is 76.
`,
	declare: declareLock,
}

const (
	heldExitCode = 75 // sysexits.h's "try again later"
	lostExitCode = 76
)

func declareLock(flags *pflag.FlagSet) action {
	l := &lock{}
	flags.DurationVar(&l.ttl, "ttl", 30*time.Second,
		"how long the lock outlives this process; it is renewed at a third of this")
	wait := flags.Duration("wait", 0, "how long to wait for the lock (default: skip the command at once)")
	heldCode := flags.Uint8("held-exit-code", heldExitCode,
		"the exit code if another holds the lock; 0 also says nothing, for cron")
	server := serverFlags(flags)
	return func(ctx context.Context, line commandLine) (err error) {
		switch {
		case l.ttl < shortestGrant:
			return usageErrorf("--ttl must be at least %v", shortestGrant)
		case *wait < 0:
			return usageErrorf("--wait cannot be negative")
		}
		if err := checkCommandAfter("NAME", flags); err != nil {
			return err
		}
		if l.client, err = server.connect(ctx); err != nil {
			return err
		}
		defer l.client.Close()

		l.name = line.args[0]
		since, err := l.acquire(ctx, *wait)
		switch {
		case errors.Is(err, redis.Nil) && *heldCode == 0:
			return nil
		case errors.Is(err, redis.Nil):
			held := fmt.Errorf("another holds the lock %q, so the command was not run", l.name)
			return ExitError{int(*heldCode), held}
		case err != nil:
			return fmt.Errorf("taking the lock: %w", err)
		}
		return l.run(ctx, since, line.args[1:])
	}
}

// checkCommandAfter wants one argument, two dashes, and a command that exists.
func checkCommandAfter(argument string, flags *pflag.FlagSet) error {
	if flags.ArgsLenAtDash() != 1 || flags.NArg() < 2 {
		return usageErrorf("expected %s -- COMMAND", argument)
	}
	if _, err := exec.LookPath(flags.Arg(1)); err != nil {
		return ExitError{child.StartFailure(err), err}
	}
	return nil
}

type lock struct {
	client *redis.Client
	name   string
	ttl    time.Duration
	token  int64
}

// acquire returns a moment from which the lock is sure to last its TTL, or redis.Nil.
func (l *lock) acquire(ctx context.Context, wait time.Duration) (since time.Time, err error) {
	defer context.AfterFunc(ctx, func() { _ = l.client.Close() })() // Nothing else ends a read.
	host, _ := os.Hostname()
	owner := fmt.Sprintf("%s:%d:%s", host, os.Getpid(), rand.Text())
	for giveUp := time.Now().Add(wait); ctx.Err() == nil; {
		since = time.Now()
		left := max(0, time.Until(giveUp))
		l.token, err = l.client.WithTimeout(left+answerTime).
			Do(ctx, "LOCK.ACQUIRE", l.name, owner, l.ttl.Milliseconds(), "WAIT", left.Milliseconds()).Int64()
		switch {
		case err == nil && time.Since(since) < l.ttl/3:
			return since, nil
		case err == nil && time.Since(giveUp) > answerTime:
			return since, errors.New("the server takes more than a third of the TTL to answer")
		case err == nil: // The grant was made at some time during the wait. Asking again dates it.
		case isFinal(err) || time.Now().After(giveUp):
			return since, err
		default:
			time.Sleep(retryPause)
		}
	}
	return since, errors.New("interrupted")
}

func (l *lock) run(ctx context.Context, since time.Time, words []string) error {
	signals := child.Relay()
	if ctx.Err() != nil {
		return errors.Join(errors.New("interrupted"), l.release())
	}
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), fmt.Sprint("NEXTID_LOCK_TOKEN=", l.token))
	running, err := child.Start(cmd)
	if err != nil {
		return ExitError{child.StartFailure(err), errors.Join(err, l.release())}
	}
	lost, stopRenewing := keepRenewed(since, l.ttl, func(ctx context.Context) error {
		return l.client.Do(ctx, "LOCK.RENEW", l.name, l.token, l.ttl.Milliseconds()).Err()
	})
	defer stopRenewing()
	for {
		select {
		case s := <-signals:
			running.Signal(s)
		case loss := <-lost:
			running.Stop(loss.killAt)
			err := fmt.Errorf("stopped the command, since the lock %q could not be renewed: %w", l.name, loss.cause)
			return ExitError{lostExitCode, err}
		case <-running.Exited():
			running.Stop(time.Now().Add(min(l.ttl/10, time.Second))) // What it left behind must not outlive the lock.
			stopRenewing()
			return ExitError{running.ExitCode(), l.release()}
		}
	}
}

func (l *lock) release() error {
	ctx, cancel := context.WithTimeout(context.Background(), min(l.ttl, answerTime))
	defer cancel()
	if err := l.client.Do(ctx, "LOCK.RELEASE", l.name, l.token).Err(); err != nil {
		return fmt.Errorf("the lock will end with its TTL, as it could not be released: %w", err)
	}
	return nil
}

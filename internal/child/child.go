// Package child runs a command, with no shell, as a process group that can be stopped as a whole.
package child

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"time"
)

// The exit codes of a shell for a command that does not start.
const (
	cannotRun = 126
	notFound  = 127
)

// A Child is a running command.
type Child struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs a command that has been given its input, output and environment.
func Start(cmd *exec.Cmd) (*Child, error) {
	c, started := &Child{cmd, make(chan struct{})}, make(chan error)
	go func() {
		runtime.LockOSThread() // Linux signals the child when the thread that started it ends.
		defer close(c.exited)
		defer isolate(cmd)()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ProcessState has the outcome.
		}
	}()
	return c, <-started
}

// Relay returns the signals that a wrapper should pass on, other than those that it inherited as ignored. It also keeps
// the wrapper from being suspended, which would leave its command unwatched.
func Relay() <-chan os.Signal {
	signals := make(chan os.Signal, len(relayed))
	for _, s := range relayed {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	for _, s := range suspending {
		signal.Notify(make(chan os.Signal, 1), s)
	}
	return signals
}

// StartFailure is the exit code for an error of Start, or of [exec.LookPath].
func StartFailure(err error) int {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return notFound
	}
	return cannotRun
}

// Exited closes when the command itself has ended.
func (c *Child) Exited() <-chan struct{} { return c.exited }

// Stop asks the whole group to end, and kills what is left of it at a deadline.
func (c *Child) Stop(killAt time.Time) {
	c.Signal(terminate)
	for c.isRunning() && time.Now().Before(killAt) {
		time.Sleep(min(5*time.Millisecond, time.Until(killAt)))
	}
	c.Signal(os.Kill)
	<-c.exited
}

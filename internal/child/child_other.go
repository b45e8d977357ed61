//go:build !unix

package child

import (
	"os"
	"os/exec"
)

// Without process groups, only the command itself can be ended, and only at once.
var terminate = os.Kill

var relayed = []os.Signal{os.Interrupt}

var suspending []os.Signal

func isolate(*exec.Cmd) (restore func()) { return func() {} }

// Signal goes to the command, which may have ended.
func (c *Child) Signal(s os.Signal) { _ = c.cmd.Process.Signal(s) }

func (*Child) isRunning() bool { return false }

// ExitCode is the command's, once it has exited.
func (c *Child) ExitCode() int { return c.cmd.ProcessState.ExitCode() }

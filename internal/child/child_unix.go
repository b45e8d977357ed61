//go:build unix

package child

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

const terminate = syscall.SIGTERM

var relayed = []os.Signal{
	syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2,
}

var suspending = []os.Signal{syscall.SIGTSTP}

// isolate gives a command a process group of its own, and the terminal if this process has it. The function that it
// returns takes the terminal back.
func isolate(cmd *exec.Cmd) (restore func()) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	terminal := int(os.Stdin.Fd())
	ours, _ := unix.Getpgid(0)
	foreground, err := unix.IoctlGetInt(terminal, unix.TIOCGPGRP)
	if err != nil || foreground != ours || cmd.Stdin != os.Stdin {
		return func() {}
	}
	cmd.SysProcAttr.Foreground, cmd.SysProcAttr.Ctty = true, terminal
	return func() {
		signal.Ignore(syscall.SIGTTOU)
		_ = unix.IoctlSetPointerInt(terminal, unix.TIOCSPGRP, ours) // A shell would take it back anyway.
	}
}

// Signal goes to the whole group, which may have ended.
func (c *Child) Signal(s os.Signal) { _ = syscall.Kill(-c.cmd.Process.Pid, s.(syscall.Signal)) }

func (c *Child) isRunning() bool { return syscall.Kill(-c.cmd.Process.Pid, 0) == nil }

// ExitCode is as a shell gives it, once the command has exited.
func (c *Child) ExitCode() int {
	if status := c.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return c.cmd.ProcessState.ExitCode()
}

//go:build unix

package test

import (
	"slices"
	"strings"
	"syscall"
	"testing"
)

func (n *node) lockArgs(flags string, command ...string) []string {
	own := []string{"lock", "job", "--server", n.address()}
	return slices.Concat(own, strings.Fields(flags), []string{"--"}, command)
}

func TestLockRunsACommand(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	n.exits(7, "token 1", n.lockArgs("", "sh", "-c", "echo token $NEXTID_LOCK_TOKEN; exit 7")...)
	n.exits(0, "$HOME; --ttl *", n.lockArgs("", "echo", "$HOME;", "--ttl", "*")...)
	script := `(trap "echo stopped; exit" TERM; sleep 20 & wait) & sleep 0.5`
	n.exits(0, "stopped", n.lockArgs("", "sh", "-c", script)...)
	n.exits(127, "executable file not found", n.lockArgs("", "no-such-program")...)
	n.exits(2, "expected NAME -- COMMAND", "lock", "job", "true")

	loops := `trap "exit 9" USR1; echo running; while :; do sleep 0.05; done`
	holder := n.launch(n.lockArgs("--ttl 3s", "sh", "-c", loops)...)
	said(t, holder, "running")
	holder.Signal(syscall.SIGTSTP)
	// That is past the TTL, so it was renewed.
	n.exits(75, "another holds the lock", n.lockArgs("--wait 3500ms", "true")...)
	n.exits(0, "", n.lockArgs("--held-exit-code 0", "false")...)
	waiter := n.launch(n.lockArgs("--wait 1h", "sh", "-c", "kill -TERM $$")...)
	awaitWaiters(t, c, 1)
	holder.Signal(syscall.SIGUSR1)
	first, second := holder.Wait(), waiter.Wait()
	if first != 9 || second != 143 {
		t.Errorf("they exited with %d and %d:\n%s%s", first, second, holder.Output(), waiter.Output())
	}
	c.Script("LOCK.INFO job -> $-1")
}

func TestLostLockStopsTheWholeGroup(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*node){
		"deleted":        func(n *node) { n.dial().Do("DEL", "job") },
		"server is mute": func(n *node) { n.Signal(syscall.SIGSTOP) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := startNode(t)
			// The grandchild ignores SIGTERM. Wait returns only once it has let go of the output.
			script := `(trap "" TERM; echo running; sleep 20; echo survived) & wait`
			holder := n.launch(n.lockArgs("--ttl 2s", "sh", "-c", script)...)
			said(t, holder, "running")
			lose(n)
			if code := holder.Wait(); code != 76 || strings.Contains(holder.Output(), "survived") {
				t.Errorf("it exited with %d:\n%s", code, holder.Output())
			}
		})
	}
}

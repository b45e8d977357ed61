//go:build unix

package test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

func (n *node) worker(flags string, command ...string) *harness.Process {
	own := []string{"work", "q", "--server", n.address()}
	return n.launch(slices.Concat(own, strings.Fields(flags), []string{"--"}, command)...)
}

func TestWorkerRunsCommands(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	w := n.worker("--concurrency 2 --timeout 4s --lease 1500ms", "sh", "-c", `
		read -r payload; echo "$NEXTID_JOB_ID $NEXTID_JOB_ATTEMPT $payload $1"
		case $payload in slow) sleep 2;; hang) sleep 60;; bad) echo "no such user" >&2; exit 3;; esac`, "sh", "$HOME *")
	hanging, slow := addJob(c, "q hang ATTEMPTS 1"), addJob(c, "q slow ATTEMPTS 1")
	bad := addJob(c, "q bad ATTEMPTS 2 BACKOFF 0")
	awaitState(t, c, slow, "done") // That is past the lease, so it was renewed.
	awaitState(t, c, bad, "dead")
	awaitState(t, c, hanging, "dead")
	said(t, w, bad+" 2 bad $HOME *")
	c.Script(`
		JOB.INFO ` + bad + ` -> …$reason $exit code 3: no such user]] …]
		JOB.INFO ` + hanging + ` -> …$reason $timed out after 4s]] …]`)

	n.Kill()
	c = n.start().dial()
	awaitState(t, c, addJob(c, "q quick"), "done")
	vanishing := tempFile(t, "#!/bin/sh\nrm $0\n")
	testkit.Must(t, os.Chmod(vanishing, 0o700))
	repeat(c, 5, numbered("JOB.ADD gone %d ATTEMPTS 1"))
	n.exits(127, "no such file", "work", "gone", "--server", n.address(), "--", vanishing)
	c.Script("JOB.STATS gone -> [$blocked :0 $waiting :3 $running :0 $done :1 $dead :1 …")
	n.exits(127, "executable file not found", "work", "q", "--", "no-such-program")
	n.exits(1, "a queue must have", "work", "a b", "--server", n.address(), "--", "true")
}

func TestKilledWorkerIsReplaced(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	id := addJob(c, "q p BACKOFF 0")
	first := n.worker("--lease 1s", "sh", "-c", "echo started; exec sleep 60 >/dev/null 2>&1")
	said(t, first, "started")
	n.worker("", "true")
	first.Kill()
	awaitState(t, c, id, "done")
	c.Script("JOB.INFO " + id + " -> …$attempt :2 …$outcome $lapsed …$outcome $done …")
}

func TestWorkerDrainsAndStops(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	// A job runs until the file that it names exists.
	// One that ended before the signal would free a place for the fourth.
	// The shell would report a sleep in the foreground as "Terminated", which would join the reason.
	const obeys = `trap "echo stopped; exit 1" TERM; echo "running $NEXTID_JOB_ID"; file=$1/$(cat)
		for i in $(seq 600); do test -e "$file" && exit; sleep 0.1 & wait; done`
	quick, endless := addJob(c, "q soon"), addJob(c, "q never")
	deleted, untouched := addJob(c, "q never"), addJob(c, "q soon")
	dir := t.TempDir()
	w := n.worker("-c 3 --lease 3s", "sh", "-c", obeys, "sh", dir)
	for _, id := range []string{quick, endless, deleted} {
		said(t, w, "running "+id)
	}
	w.Signal(syscall.SIGTERM)
	c.Script("JOB.DEL " + deleted + " -> :1")
	said(t, w, "stopped")
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "soon"), nil, 0o600))
	awaitState(t, c, quick, "done")
	w.Signal(syscall.SIGINT)
	if code := w.Wait(); code != 0 {
		t.Errorf("exit code %d:\n%s", code, w.Output())
	}
	c.Script(`
		JOB.INFO ` + endless + ` -> …$state $waiting…$reason $the worker was stopped]] …]
		JOB.INFO ` + untouched + ` -> …$attempt :0 …`)
}

func TestPythonWorkerInTheManual(t *testing.T) {
	t.Parallel()
	needs(t, "redis-py", "python3", "-c", "import redis")
	for _, protocol := range []string{"2", "3"} {
		t.Run("RESP"+protocol, func(t *testing.T) { runPythonWorker(t, protocol) })
	}
}

func runPythonWorker(t *testing.T, protocol string) {
	n := startNode(t)
	c := n.dial()
	bad, good := addJob(c, "emails bad ATTEMPTS 1"), addJob(c, "emails good")
	program := "import redis\nr = redis.Redis(port=" + n.port + ", protocol=" + protocol + ")\n" +
		"def send(payload, idempotency_key): assert payload == b'good', 'bounced'\n"
	python, err := harness.Start(nil, "python3", "-c", program+codeBlock(t, "docs/jobs.md", "python"))
	testkit.Must(t, err)
	defer python.Kill()
	awaitState(t, c, good, "done")
	c.Script("JOB.INFO " + bad + " -> …$reason $bounced]] …]")
}

// Package harness builds and runs real servers, for the black-box tests and the benchmark.
package harness

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	modulePath   = "github.com/nextid-project/nextid"
	startTimeout = time.Minute
	stopTimeout  = 30 * time.Second
)

// Build compiles nextid into dir, as it is shipped unless flags say otherwise, and returns its path.
func Build(dir, name string, flags ...string) (string, error) {
	path := filepath.Join(dir, name)
	build := exec.Command("go", slices.Concat([]string{"build", "-o", path}, flags, []string{modulePath})...)
	if !slices.Contains(flags, "-race") {
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building nextid: %w\n%s", err, output)
	}
	return path, lookAtSources()
}

// lookAtSources makes go test's cache depend on the server's sources.
// It sees the files that a test looks at, but not those that its children do.
func lookAtSources() error {
	const ours = `{{if and .Module .Module.Main}}{{.Module.GoMod}}
{{range .GoFiles}}{{$.Dir}}/{{.}}
{{end}}{{range .EmbedFiles}}{{$.Dir}}/{{.}}
{{end}}{{end}}`
	paths, err := exec.Command("go", "list", "-deps", "-tags", "steppedclock", "-f", ours, modulePath).Output()
	for path := range strings.Lines(string(paths)) {
		if err == nil {
			_, err = os.Stat(strings.TrimSpace(path))
		}
	}
	return err
}

// Environ is this process's environment, less anything that would configure nextid.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "NEXTID_") })
}

// A Process is a program that was started here.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Start runs a program, with extra variables in its environment.
func Start(env []string, program string, args ...string) (*Process, error) {
	p := &Process{cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(Environ(), env...), p, p
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState has the outcome.
		close(p.exited)
	}()
	return p, nil
}

// Write collects the process's output.
func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

// Output is all that the process has printed.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// PID is the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// AwaitAnswer waits until the process answers a PING, other than to say that it is loading.
func (p *Process) AwaitAnswer(address string) error {
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); {
		if answers(address, deadline) {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s exited with %v:\n%s", p.cmd.Path, p.cmd.ProcessState, p.Output())
		case <-time.After(2 * time.Millisecond):
		}
	}
	return fmt.Errorf("%s does not answer on %s:\n%s", p.cmd.Path, address, p.Output())
}

func answers(address string, deadline time.Time) bool {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(deadline)
	fmt.Fprint(conn, "*1\r\n$4\r\nPING\r\n")
	var reply [256]byte
	n, err := conn.Read(reply[:])
	return err == nil && !bytes.HasPrefix(reply[:n], []byte("-LOADING"))
}

// Signal sends a signal, if the process is still running.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Wait returns the exit code, killing the process if it takes too long to exit.
func (p *Process) Wait() int {
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		p.Kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill is kill -9.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.exited
}

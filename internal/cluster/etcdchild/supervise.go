package etcdchild

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/child"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	shortestPause = 100 * time.Millisecond
	longestPause  = 5 * time.Second
	// A child that fails by itself within shortLife, mostFailures times in a row, is not going to recover.
	shortLife    = 30 * time.Second
	mostFailures = 5
	// mostMissedReports are counted, not timed, so that a machine that was suspended does not kill its child.
	mostMissedReports = 15
	stopTimeout       = 3 * time.Second
	// Above lastExitCode, a code stands for a signal.
	lastExitCode = 128
)

// A Supervisor keeps one member running.
type Supervisor struct {
	spec     Spec // belongs to the goroutine that runs the children
	log      *slog.Logger
	onReport func(Report)
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu        sync.Mutex
	report    Report
	memberID  uint64
	failures  int
	cause     error
	isRemoved bool
}

// Supervise starts a child, and another whenever that ends, until the member is removed.
// onReport hears of each change.
func Supervise(spec Spec, log *slog.Logger, onReport func(Report)) *Supervisor {
	ctx, stop := context.WithCancel(context.Background())
	s := &Supervisor{spec: spec, log: log, onReport: onReport, stop: stop}
	s.running.Go(func() { s.keepRunning(ctx) })
	return s
}

// Report returns the child's latest report.
func (s *Supervisor) Report() Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.report
}

// MemberID is 0 until a child has reported it.
func (s *Supervisor) MemberID() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.memberID
}

// Failure is why the member keeps failing or has ended for good, or nil.
func (s *Supervisor) Failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isRemoved {
		return errRemoved
	}
	if s.failures < mostFailures || s.report.Serves {
		return nil
	}
	return s.cause
}

// Stop returns once the child has ended.
func (s *Supervisor) Stop() {
	s.stop()
	s.running.Wait()
}

func (s *Supervisor) keepRunning(ctx context.Context) {
	for {
		began := time.Now()
		wasKilled, err := s.runChild(ctx)
		s.setReport(Report{})
		if ctx.Err() != nil {
			return
		}
		if errors.Is(s.Failure(), errRemoved) { // Started again, it would take requests that it can never answer.
			s.log.Info("etcd has stopped, since this server's member has been removed")
			return
		}
		s.mu.Lock()
		s.failures, s.cause = s.failures+1, err
		if wasKilled || time.Since(began) > shortLife {
			s.failures = 0
		}
		pause := min(shortestPause<<min(s.failures, 8), longestPause)
		s.mu.Unlock()
		s.log.Warn("etcd's process has ended, and will be started again", "error", err, "after", pause)
		if !syncx.Sleep(ctx, pause) {
			return
		}
	}
}

// runChild returns why the child ended.
func (s *Supervisor) runChild(ctx context.Context) (wasKilled bool, err error) {
	program, err := os.Executable()
	if err != nil {
		return false, err
	}
	cmd := exec.Command(program, Argument)
	cmd.Env = append(os.Environ(), "NO_PROXY=*") // etcd would send its members' traffic to a web proxy.
	orders, err := cmd.StdinPipe()
	if err != nil {
		return false, err
	}
	reports, stdout := io.Pipe()
	logs, stderr := io.Pipe()
	cmd.Stdout, cmd.Stderr = stdout, stderr
	process, err := child.Start(cmd)
	if err != nil {
		return false, err
	}
	s.log.Info("started etcd", "pid", cmd.Process.Pid)
	var readers sync.WaitGroup
	var lastWords string
	heard := syncx.NewSignal()
	_ = json.NewEncoder(orders).Encode(s.spec) // A child that has ended says why.
	readers.Go(func() { s.readReports(reports, heard) })
	readers.Go(func() { lastWords = s.readLog(logs) })
	s.watch(ctx, process, orders, heard)
	err = errors.Join(stdout.Close(), stderr.Close())
	readers.Wait()
	if process.ExitCode() > lastExitCode {
		return true, errors.Join(errors.New(cmd.ProcessState.String()), err)
	}
	return false, errors.Join(fmt.Errorf("%v: %s", cmd.ProcessState, lastWords), err)
}

// watch returns once the child has ended.
func (s *Supervisor) watch(ctx context.Context, process *child.Child, orders io.Writer, heard syncx.Signal) {
	missed, stopping := 0, ctx.Done()
	for {
		select {
		case <-process.Exited():
			return
		case <-heard:
			missed = 0
		case <-stopping:
			stopping = nil
			_ = json.NewEncoder(orders).Encode(struct{}{}) // If it does not hear, it is killed.
			deadline := time.AfterFunc(stopTimeout, func() { process.Signal(os.Kill) })
			defer deadline.Stop()
		case <-time.After(reportPeriod):
			missed++
			if missed == mostMissedReports {
				s.log.Error("etcd's process has stopped answering, and is being killed")
				process.Signal(os.Kill)
			}
		}
	}
}

func (s *Supervisor) readReports(reports io.ReadCloser, heard syncx.Signal) {
	defer reports.Close()
	decoder := json.NewDecoder(reports)
	for {
		var r Report
		if decoder.Decode(&r) != nil {
			return
		}
		heard.Send()
		if r.MemberID != 0 {
			s.spec.Bootstrap = Bootstrap{}
		}
		s.setReport(r)
	}
}

func (s *Supervisor) setReport(r Report) {
	if r == s.Report() {
		return
	}
	s.onReport(r)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report, s.isRemoved = r, s.isRemoved || r.IsRemoved
	if r.MemberID != 0 {
		s.memberID = r.MemberID
	}
}

// readLog returns the line that best says why the child ended: the first of a crash, or else the last.
func (s *Supervisor) readLog(logs io.Reader) (lastWords string) {
	lines, isCrash := bufio.NewReader(logs), false
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return lastWords
		}
		line = strings.TrimSpace(line)
		s.log.Debug("etcd says", "line", line)
		if !isCrash {
			lastWords, isCrash = line, strings.HasPrefix(line, "panic") || strings.HasPrefix(line, "fatal")
		}
	}
}

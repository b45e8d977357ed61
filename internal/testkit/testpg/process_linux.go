package testpg

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// nobody runs PostgreSQL in the place of root, whom it refuses.
const nobody = 65534

func newWorkDir() (string, error) {
	workDir, err := os.MkdirTemp("", "nextid-postgres")
	if err == nil && os.Geteuid() == 0 {
		err = os.Chown(workDir, nobody, nobody)
	}
	return workDir, err
}

func attributes() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attributes
}

// Signal reaches the server and its children, each of which has a process group of its own.
func (s *Server) Signal(signal syscall.Signal) {
	parent := s.running.Process
	if parent.Signal(syscall.SIGSTOP) != nil { // While it is stopped it neither starts nor reaps a child.
		return
	}
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", parent.Pid))
	for word := range strings.FieldsSeq(string(children)) {
		if child, err := strconv.Atoi(word); err == nil {
			_ = syscall.Kill(child, signal)
		}
	}
	_ = parent.Signal(signal)
}

// Kill is a crash.
func (s *Server) Kill() { s.Signal(syscall.SIGKILL) }

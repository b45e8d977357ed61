//go:build !linux

package testpg

import (
	"os"
	"syscall"
)

func newWorkDir() (string, error)      { return os.MkdirTemp("", "nextid-postgres") }
func attributes() *syscall.SysProcAttr { return nil }

// Signal reaches the server, but not its children.
func (s *Server) Signal(signal syscall.Signal) { _ = s.running.Process.Signal(signal) }

// Kill is a crash. The children end when they notice.
func (s *Server) Kill() { _ = s.running.Process.Kill() }

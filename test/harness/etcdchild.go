package harness

import (
	"os"
	"regexp"
	"strconv"
)

var startedEtcd = regexp.MustCompile(`msg="started etcd" pid=(\d+)`)

// EtcdChild is the latest etcd process that a server with --cluster has started, or nil.
// It can be signalled and measured, but not waited for.
func (p *Process) EtcdChild() *os.Process {
	starts := startedEtcd.FindAllStringSubmatch(p.Output(), -1)
	if len(starts) == 0 {
		return nil
	}
	pid, _ := strconv.Atoi(starts[len(starts)-1][1])
	child, _ := os.FindProcess(pid) // It is nil if there is none.
	return child
}

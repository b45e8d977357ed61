package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// CPU is the processor time that the process's threads have used. It needs Linux.
func (p *Process) CPU() (time.Duration, error) { return CPUOf(p.PID()) }

// CPUOf is [Process.CPU] for some processes together.
func CPUOf(pids ...int) (total time.Duration, err error) {
	var threads []string
	for _, pid := range pids {
		found, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		if len(found) == 0 {
			return 0, fmt.Errorf("/proc has no scheduler statistics for process %d", pid)
		}
		threads = append(threads, found...)
	}
	for _, path := range threads {
		var used time.Duration
		if stat, err := os.ReadFile(path); err == nil { // A thread may have just ended.
			if _, err := fmt.Sscan(string(stat), &used); err != nil {
				return 0, err
			}
		}
		total += used
	}
	return total, nil
}

// Memory is the resident bytes now, and at their peak. It needs Linux.
func (p *Process) Memory() (now, peak int64, err error) { return MemoryOf(p.PID()) }

// MemoryOf is [Process.Memory] for any process.
func MemoryOf(pid int) (now, peak int64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, 0, err
	}
	for name, kib := range map[string]*int64{"VmRSS:": &now, "VmHWM:": &peak} {
		_, rest, _ := strings.Cut(string(status), name)
		if _, err := fmt.Sscan(rest, kib); err != nil {
			return 0, 0, fmt.Errorf("reading %s %w", name, err)
		}
	}
	return now << 10, peak << 10, nil
}

// DiskUse is the size of a folder's files. It passes over those that go meanwhile.
func DiskUse(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info os.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return nil
	})
	return size
}

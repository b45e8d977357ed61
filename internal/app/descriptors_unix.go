//go:build unix

package app

import (
	"math"
	"syscall"
)

// descriptorLimit is the most files and sockets that may be open. Go has already raised it as far as it goes.
func descriptorLimit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

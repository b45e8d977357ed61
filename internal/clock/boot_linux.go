package clock

import (
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Without it, only the wall clock measures downtime.
	return strings.TrimSpace(string(id))
})

func uptime() Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Every kernel that Go supports has it.
	return Of(time.Duration(now.Nano()))
}

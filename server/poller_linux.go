package server

import (
	"errors"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A poller is an epoll instance that other goroutines can wake.
type poller struct {
	epoll, wakeup int
	events        [256]unix.EpollEvent
}

func newPoller() (*poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	wakeup, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("eventfd", err), unix.Close(epoll))
	}
	p := &poller{epoll: epoll, wakeup: wakeup}
	// Edge triggering means that the counter need never be read.
	if err := p.control(unix.EPOLL_CTL_ADD, wakeup, unix.EPOLLIN|unix.EPOLLET); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *poller) close() {
	_ = unix.Close(p.epoll)
	_ = unix.Close(p.wakeup)
}

func (p *poller) control(operation, fd int, events uint32) error {
	event := unix.EpollEvent{Events: events, Fd: int32(fd)}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.epoll, operation, fd, &event))
}

func (p *poller) wake() {
	one := [8]byte{1}
	_, _ = rawIO(unix.SYS_WRITE, p.wakeup, one[:]) // It fails only if it is already awake.
}

// check returns the events that are ready now.
func (p *poller) check() []unix.EpollEvent {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT,
		uintptr(p.epoll), uintptr(unsafe.Pointer(&p.events[0])), uintptr(len(p.events)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return p.events[:n]
}

// sleep waits for events, for ever if the timeout is negative. A signal ends it early.
func (p *poller) sleep(timeout time.Duration) []unix.EpollEvent {
	n, _ := unix.EpollWait(p.epoll, p.events[:], int(max(-1, timeout.Milliseconds())))
	return p.events[:max(n, 0)]
}

// rawIO makes a read or write that cannot block, and so skips the scheduler's bookkeeping.
func rawIO(call uintptr, fd int, buffer []byte) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(call,
		uintptr(fd), uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)), 0, 0, 0)
	return int(n), errno
}

// detach takes a plain socket away from Go's own poller, which would otherwise
// wake a thread for each of its events too.
func detach(conn net.Conn) (fd int, ok bool) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return 0, false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, false
	}
	var dupErr error
	err = raw.Control(func(original uintptr) { fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	if err != nil || dupErr != nil {
		return 0, false
	}
	_ = conn.Close() // The duplicate keeps the socket open.
	return fd, true
}

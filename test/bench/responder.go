//go:build linux

package main

import (
	"bytes"
	"errors"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The benchmark runs itself with these set to get a responder in a process of its own.
const (
	responderPortVariable  = "BENCH_RESPONDER_PORT"
	responderReplyVariable = "BENCH_RESPONDER_REPLY"
)

// respond sends one canned reply for each request, and does nothing else. No
// server could be faster, so its speed is the limit of redis-benchmark itself.
func respond(port, reply string) error {
	number, err := strconv.Atoi(port)
	if err != nil {
		return err
	}
	listener, err1 := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	epoll, err2 := unix.EpollCreate1(0)
	watch := func(fd int) error {
		return unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
	}
	if err := errors.Join(err1, err2,
		unix.SetsockoptInt(listener, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1), // Connections inherit it.
		unix.Bind(listener, &unix.SockaddrInet4{Port: number, Addr: [4]byte{127, 0, 0, 1}}),
		unix.Listen(listener, 1024), watch(listener),
	); err != nil {
		return err
	}

	input := make([]byte, 64<<10)
	replies := bytes.Repeat([]byte(reply), len(input))
	events := make([]unix.EpollEvent, 256)
	for {
		for _, event := range await(epoll, events) {
			if fd := int(event.Fd); fd != listener {
				answer(fd, input, replies, len(reply))
			} else if conn, _, err := unix.Accept(listener); err != nil || watch(conn) != nil {
				return errors.New("the responder cannot accept a connection")
			}
		}
	}
}

// await polls through any pause within a run, and sleeps between runs.
func await(epoll int, events []unix.EpollEvent) []unix.EpollEvent {
	for began := time.Now(); time.Since(began) < 10*time.Millisecond; {
		if n := raw(unix.SYS_EPOLL_PWAIT, epoll, unsafe.Pointer(&events[0]), len(events)); n > 0 {
			return events[:n]
		}
	}
	n, _ := unix.EpollWait(epoll, events, -1)
	return events[:max(n, 0)]
}

// answer counts requests by their asterisks, which the benchmark's arguments never hold.
func answer(fd int, input, replies []byte, replySize int) {
	n := raw(unix.SYS_RECVFROM, fd, unsafe.Pointer(&input[0]), len(input))
	if n <= 0 {
		_ = unix.Close(fd)
		return
	}
	for out := replies[:bytes.Count(input[:n], []byte("*"))*replySize]; len(out) > 0 && n > 0; out = out[max(n, 0):] {
		n = raw(unix.SYS_SENDTO, fd, unsafe.Pointer(&out[0]), len(out))
	}
}

func raw(call uintptr, fd int, buffer unsafe.Pointer, size int) int {
	n, _, _ := unix.RawSyscall6(call, uintptr(fd), uintptr(buffer), uintptr(size), 0, 0, 0)
	return int(n)
}

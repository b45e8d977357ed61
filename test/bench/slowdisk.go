//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
)

const slowSync = 5 * time.Millisecond

// startOnSlowDisk has strace hold each sync's thread. It stops the server at no other system call.
func (b *bench) startOnSlowDisk() (target, error) {
	dir, err := os.MkdirTemp(b.dir, "nextid")
	if err != nil {
		return target{}, err
	}
	const syncs = "fsync,fdatasync"
	server, err := b.startNextidBy([]string{
		"strace", "--daemonize", "--follow-forks", "--seccomp-bpf", "--output", os.DevNull, "--trace", syncs,
		"--inject", fmt.Sprintf("%s:delay_exit=%d", syncs, slowSync.Microseconds()), b.binary,
	}, dir)
	if err != nil {
		return target{}, err
	}
	c, err := server.dial()
	if err != nil {
		return target{}, err
	}
	defer c.Close()
	write, err := c.probe(func(sent int) bool { return sent < 9 }, "SET", "slow", "disk")
	if err == nil && write.p50Ms < slowSync.Seconds()*1000 {
		err = fmt.Errorf("a SET took %.2f ms, so it did not wait for a delayed sync", write.p50Ms)
	}
	return server, err
}

// slowDiskSuite times requests that need no sync, while other clients wait for theirs.
func slowDiskSuite(b *bench) error {
	const goal = 1.3 // As for any neighbour.
	const quiet = "SET quiet value"
	slowServer, usualServer := lazy(sync.OnceValues(b.startOnSlowDisk)).asked(quiet), b.nextid().asked(quiet)
	for _, request := range []string{"NEXTID", "GET quiet"} {
		for _, writers := range []string{oneClient.options, fiftyClients.options} {
			name, _, _ := strings.Cut(request, " ")
			if !b.wants("Slow disk " + name + " " + writers) {
				continue
			}
			slow, err1 := slowServer()
			usual, err2 := usualServer()
			if err := errors.Join(err1, err2); err != nil {
				return err
			}
			work := randomItems + writers + " " + setSmall
			onSlow, onUsual, err := b.inTurn(
				func() (sample, error) { return b.probeBeside(slow, request, slow, work) },
				func() (sample, error) { return b.probeBeside(usual, request, usual, work) })
			if err != nil {
				return err
			}
			ratio := max(onSlow.ratio(onUsual, p50), onSlow.ratio(onUsual, p99))
			b.under("Slow disk: median / p99 in ms, while other keys are SET\n\n" +
				"| request | writers | 5 ms more for a sync | this disk | worse ratio | target |\n" +
				"|---|---|--:|--:|--:|---|")
			fmt.Printf("| %s | `%s` | %.2f / %.2f | %.2f / %.2f | %.2f× | at most %g× %s |\n", name, writers,
				onSlow.median(p50), onSlow.median(p99), onUsual.median(p50), onUsual.median(p99),
				ratio, goal, met(ratio <= goal))
		}
	}
	return nil
}

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// neighbourSuite measures NEXTID's p99 while another family is busy: on the same server, and
// on another one. Both loads take as much of the cores, so any difference is the server's own doing.
func neighbourSuite(b *bench) error {
	if !b.wants("Neighbours") {
		return nil
	}
	server, err1 := b.startNextid()
	other, err2 := b.startNextid()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	fmt.Print("\n| NEXTID's p99 in ms, beside | on the same server | on another | ratio |\n|---|--:|--:|--:|\n")
	for _, command := range [][]string{
		{"BF.ADD", "filter", "__rand_int__"},
		{"INCR", "counter:__rand_int__"},
		{"LOCK.ACQUIRE", "lock:__rand_int__", "owner", "1000"},
		{"EVAL", "for i = 1, 1000 do end", "0"},
		{"LINK.ADD", longURL + "__rand_int__"},
		{"JOB.ADD", "q", "__rand_int__"},
	} {
		var together, apart samples
		for range b.rounds {
			near, err1 := b.measureBeside(server, server, command)
			far, err2 := b.measureBeside(server, other, command)
			if err := errors.Join(err1, err2); err != nil {
				return err
			}
			together, apart = append(together, near), append(apart, far)
		}
		fmt.Printf("| `%s` | %.2f | %.2f | %.2f× |\n", command[0], together.median(p99), apart.median(p99), together.ratio(apart, p99))
	}
	return nil
}

func (b *bench) measureBeside(server, busy target, command []string) (sample, error) {
	ctx, stop := context.WithCancel(b.ctx)
	words := append(strings.Fields(randomItems+"-c 50 -n 100000000 -p "+busy.port), command...)
	neighbour := exec.CommandContext(ctx, "redis-benchmark", words...)
	err := neighbour.Start()
	var s sample
	if err == nil {
		s, err = b.measure(load{"-c 10", 60_000}, contender{target: server, command: "NEXTID"})
	}
	if stop(); err == nil && neighbour.Wait() != nil && neighbour.ProcessState.Exited() {
		err = fmt.Errorf("%v ended early", neighbour)
	}
	return s, err
}

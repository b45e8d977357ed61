//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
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
		s, err = server.probe(int(1000 * b.scale))
	}
	if stop(); err == nil && neighbour.Wait() != nil && neighbour.ProcessState.Exited() {
		err = fmt.Errorf("%v ended early", neighbour)
	}
	return s, err
}

// probe asks for an ID each millisecond. A client that never rests would be a third busy thread, and would time the kernel's slices.
func (t target) probe(count int) (sample, error) {
	c, err := t.dial()
	if err != nil {
		return sample{}, err
	}
	defer c.Close()
	time.Sleep(100 * time.Millisecond) // for the neighbour to get going
	waits := make([]float64, max(1, count))
	for i := 0; i < len(waits) && err == nil; i++ {
		time.Sleep(time.Millisecond)
		began := time.Now()
		err = c.try("NEXTID")
		waits[i] = time.Since(began).Seconds() * 1000
	}
	slices.Sort(waits)
	return sample{p99Ms: waits[len(waits)*99/100]}, err
}

//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// probe sends a request each millisecond for as long as more says, and at least once.
// A client that never rests would be a third busy thread, and would time the kernel's slices.
func (c conn) probe(more func(sent int) bool, words ...string) (sample, error) {
	var waits []float64
	for len(waits) == 0 || more(len(waits)) {
		time.Sleep(time.Millisecond)
		began := time.Now()
		err := c.try(words...)
		if err != nil {
			return sample{}, err
		}
		waits = append(waits, time.Since(began).Seconds()*1000)
	}
	slices.Sort(waits)
	return sample{p50Ms: median(waits), p99Ms: waits[len(waits)*99/100], longestMs: waits[len(waits)-1]}, nil
}

// probeBeside probes a server while redis-benchmark keeps that one, or another, busy.
func (b *bench) probeBeside(server target, request string, busy target, work string) (sample, error) {
	c, err := server.dial()
	if err != nil {
		return sample{}, err
	}
	defer c.Close()
	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	args := slices.Concat([]string{"-n", "100000000", "-p", busy.port}, words(work))
	neighbour := exec.CommandContext(ctx, "redis-benchmark", args...)
	if err = neighbour.Start(); err != nil {
		return sample{}, err
	}
	time.Sleep(100 * time.Millisecond) // for the neighbour to get going
	s, err := c.probe(func(sent int) bool { return sent < b.scaled(1000) }, strings.Fields(request)...)
	stop()
	_ = neighbour.Wait() // It is meant to be killed.
	if err == nil && neighbour.ProcessState.Exited() {
		err = fmt.Errorf("%v ended early", neighbour)
	}
	return s, err
}

// words splits at spaces, except within single quotes.
func words(line string) (all []string) {
	for i, part := range strings.Split(line, "'") {
		if i%2 == 1 {
			all = append(all, part)
		} else {
			all = append(all, strings.Fields(part)...)
		}
	}
	return all
}

// inTurn takes two measurements in each round.
func (b *bench) inTurn(first, second func() (sample, error)) (firsts, seconds samples, err error) {
	firsts, seconds = make(samples, b.rounds), make(samples, b.rounds)
	for round := 0; round < b.rounds && err == nil; round++ {
		firsts[round], err = first()
		if err == nil {
			seconds[round], err = second()
		}
	}
	return firsts, seconds, err
}

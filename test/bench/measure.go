//go:build linux

package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// A load is how redis-benchmark is run.
type load struct {
	options  string
	requests int
}

// A contender is a server, and the command that it is sent.
type contender struct {
	target
	command string
	// before is commands to send before each run.
	before []string
}

// A sample is the outcome of one run.
type sample struct {
	rate      float64 // requests a second
	p99Ms     float64
	cpuMicros float64 // the server's, per request
	// Only a probe measures these.
	p50Ms, longestMs float64
}

type samples []sample

func rate(s sample) float64    { return s.rate }
func p50(s sample) float64     { return s.p50Ms }
func longest(s sample) float64 { return s.longestMs }
func p99(s sample) float64     { return s.p99Ms }
func cpu(s sample) float64     { return s.cpuMicros }

func (all samples) median(of func(sample) float64) float64 {
	values := make([]float64, len(all))
	for i, s := range all {
		values[i] = of(s)
	}
	return median(values)
}

// ratio compares runs of the same round, so that drift in the machine's speed cancels.
func (all samples) ratio(other samples, of func(sample) float64) float64 {
	ratios := make([]float64, len(all))
	for i := range all {
		ratios[i] = of(all[i]) / of(other[i])
	}
	return median(ratios)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

// alternate runs each contender once a round, in an order that rotates.
func (b *bench) alternate(l load, contenders ...contender) ([]samples, error) {
	results := make([]samples, len(contenders))
	for round := range b.rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			s, err := b.measure(l, contenders[i])
			if err != nil {
				return nil, err
			}
			results[i] = append(results[i], s)
		}
	}
	return results, nil
}

func (b *bench) measure(l load, c contender) (sample, error) {
	if err := c.ask(c.before...); err != nil {
		return sample{}, err
	}
	requests := b.scaled(l.requests)
	args := strings.Fields(fmt.Sprintf("-p %s -n %d --csv %s %s", c.port, requests, l.options, c.command))
	var complaints strings.Builder
	run := exec.CommandContext(b.ctx, "redis-benchmark", args...)
	run.Stderr = &complaints

	before, err1 := c.CPU()
	output, err2 := run.Output()
	after, err3 := c.CPU()
	if err := errors.Join(err1, err2, err3); err != nil {
		return sample{}, fmt.Errorf("%v: %w\n%s", run, err, &complaints)
	}
	table, err := csv.NewReader(strings.NewReader(string(output))).ReadAll()
	if err != nil || len(table) != 2 ||
		!slices.Contains(table[0], "rps") || !slices.Contains(table[0], "p99_latency_ms") {
		return sample{}, fmt.Errorf("%v printed %q", run, output)
	}
	s := sample{cpuMicros: float64((after - before).Microseconds()) / float64(requests)}
	s.rate, err1 = strconv.ParseFloat(table[1][slices.Index(table[0], "rps")], 64)
	s.p99Ms, err2 = strconv.ParseFloat(table[1][slices.Index(table[0], "p99_latency_ms")], 64)
	return s, errors.Join(err1, err2)
}

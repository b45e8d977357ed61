//go:build linux

package main

import (
	"fmt"
	"strconv"
	"strings"
)

// claimCostSuite adds jobs to a new queue, and then claims them all.
// Each request is one commit, so they should cost about the same.
func claimCostSuite(b *bench) error {
	const title, goal = "CPU of JOB.CLAIM beside JOB.ADD", 2
	payload := strings.Repeat("x", len(jobPayload)) // Quotes would break redis-benchmark's CSV.
	nextid, queues := b.nextid(), 0
	for _, l := range []load{{oneClient.options, 3000}, {fiftyClients.options, 50_000}, {pipelined.options, 80_000}} {
		if !b.wants(title + " " + l.options) {
			continue
		}
		server, err := nextid()
		if err != nil {
			return err
		}
		var queue string
		adds, claims, err := b.inTurn(
			func() (sample, error) {
				queues++
				queue = "q" + strconv.Itoa(queues)
				return b.measure(l, contender{target: server, command: "JOB.ADD " + queue + " " + payload})
			},
			func() (sample, error) { return b.measureClaims(l, server, queue) })
		if err != nil {
			return err
		}
		ratio := claims.ratio(adds, cpu)
		b.under(title + "\n\n| load | JOB.CLAIM µs | JOB.ADD µs | ratio | target |\n|---|--:|--:|--:|---|")
		fmt.Printf("| `%s` | %.1f | %.1f | %.2f× | at most %d× %s |\n",
			l.options, claims.median(cpu), adds.median(cpu), ratio, goal, met(ratio <= goal))
	}
	return nil
}

// measureClaims fails unless each claim got a job, since one that finds none is cheap.
func (b *bench) measureClaims(l load, server target, queue string) (sample, error) {
	s, err := b.measure(l, contender{target: server, command: "JOB.CLAIM " + queue + " 86400000"})
	if err != nil {
		return sample{}, err
	}
	c, err := server.dial()
	if err != nil {
		return sample{}, err
	}
	defer c.Close()
	stats, err := c.do("JOB.STATS", queue)
	running, _ := strconv.Atoi(stats.Field("running").Text) // No number is too few.
	if err == nil && running < b.scaled(l.requests) {
		err = fmt.Errorf("%d claims left %v", b.scaled(l.requests), stats)
	}
	return s, err
}

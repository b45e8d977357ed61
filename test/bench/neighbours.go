//go:build linux

package main

import (
	"errors"
	"fmt"
	"strings"
)

// neighbourSuite measures NEXTID's p99 while another family is busy: on the same server, and
// on another one. Both loads take as much of the cores, so any difference is the server's own doing.
func neighbourSuite(b *bench) error {
	const goal = 1.3
	first, second := b.nextid(), b.nextid()
	for _, command := range []string{
		"BF.ADD filter __rand_int__",
		"INCR counter:__rand_int__",
		setSmall,
		"LOCK.ACQUIRE lock:__rand_int__ owner 1000",
		"EVAL 'for i = 1, 1000 do end' 0",
		"LINK.ADD " + longURL + "__rand_int__",
		"JOB.ADD q __rand_int__",
	} {
		name, _, _ := strings.Cut(command, " ")
		if !b.wants("Neighbours " + name) {
			continue
		}
		server, err1 := first()
		other, err2 := second()
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		work := randomItems + "-c 50 " + command
		together, apart, err := b.inTurn(
			func() (sample, error) { return b.probeBeside(server, "NEXTID", server, work) },
			func() (sample, error) { return b.probeBeside(server, "NEXTID", other, work) })
		if err != nil {
			return err
		}
		ratio := together.ratio(apart, p99)
		b.under("| NEXTID's p99 in ms, beside | on the same server | on another | ratio | target |\n" +
			"|---|--:|--:|--:|---|")
		fmt.Printf("| `%s` | %.2f | %.2f | %.2f× | at most %g× %s |\n",
			name, together.median(p99), apart.median(p99), ratio, goal, met(ratio <= goal))
	}
	return nil
}

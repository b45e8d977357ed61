//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"
)

var (
	oneClient    = load{"-c 1", 40_000}
	fiftyClients = load{"-c 50", 200_000}
	pipelined    = load{"-c 50 -P 16", 2_400_000}
	// Six times what NEXTID may borrow, so that most of the run is at the layout's own rate.
	deeplyPipelined = load{"-c 50 -P 256", 25_600_000}
)

func idSuite(b *bench) error {
	incr := side{server: b.redis(), command: "INCR counter"}
	err := b.compare(comparison{
		title: "NEXTID beside Redis's INCR with no persistence",
		ours:  side{server: b.nextid(), command: "NEXTID"},
		peer:  incr,
		reply: "$18\r\n924220497409867787\r\n",
		rows: []row{
			{load: oneClient, ratio: 2},
			{load: fiftyClients, ratio: 1.15, cpuRatio: 1.25},
			{load: pipelined, ratio: 1.25},
			{load: deeplyPipelined, ratio: 3, orRate: 0.95 * 4_096_000},
		},
	})
	if err == nil && b.wants("NEXTIDS") {
		err = compareBatches(b, incr)
	}
	if err == nil && b.wants("idle") {
		err = reportIdle(b)
	}
	return err
}

func reportIdle(b *bench) error {
	const period = 10 * time.Second
	idle, err := b.startNextid()
	if err != nil {
		return err
	}
	before, err1 := idle.CPU()
	time.Sleep(period)
	after, err2 := idle.CPU()
	resident, _, err3 := idle.Memory()
	fmt.Printf("\nIdle: %.2f%% of a core and %d MB.\n", 100*(after-before).Seconds()/period.Seconds(), resident/1e6)
	return errors.Join(err1, err2, err3)
}

func compareBatches(b *bench, peerSide side) error {
	const batch, goal = 1000, 25
	wide, err1 := b.startNextid("--layout", "time:41,node:2,seq:20")
	incr, err2 := peerSide.start()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	batches := contender{target: wide, command: fmt.Sprint("NEXTIDS ", batch)}
	results, err := b.alternate(load{"-c 50", 40_000}, batches, incr)
	if err != nil {
		return err
	}
	ours, peer := results[0], results[1]
	fraction := batch * peer.ratio(ours, cpu)
	fmt.Printf("\n`NEXTIDS %d` with a 20-bit seq: %s IDs a second, at %.0f ns of CPU each, "+
		"which is 1/%.0f of an INCR's (target 1/%d %s).\n",
		batch, thousands(batch*ours.median(rate)), ours.median(cpu)*1000/batch, fraction, goal, met(fraction >= goal))
	return nil
}

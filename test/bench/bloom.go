//go:build linux

package main

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/nextid-project/nextid/test/harness"
)

// randomItems makes each __rand_int__ a new item, nearly always.
const randomItems = "-r 2000000000 "

func bloomSuite(b *bench) error {
	if b.bloomModule == "" {
		if b.wants("BF.ADD beside RedisBloom's") || b.wants("BF.EXISTS beside RedisBloom's") {
			fmt.Println("\nThe rows beside RedisBloom were skipped: give its module with --redisbloom.")
		}
		return nil
	}
	module, err := filepath.Abs(b.bloomModule)
	if err != nil {
		return err
	}
	nextid, redis := b.nextid(), b.redis("--loadmodule", module, "--appendonly", "yes")
	rows := []row{
		{load: fiftyClients, ratio: 1.1},
		{load: load{pipelined.options, 1_600_000}, ratio: 1.3},
		{load: load{deeplyPipelined.options, 5_120_000}, ratio: 2.5},
	}
	// Each run of BF.ADD starts on an empty filter, and BF.EXISTS reads what the last one leaves.
	fresh := []string{"DEL filter", "BF.RESERVE filter 0.01 20000000"}
	for _, name := range []string{"BF.ADD", "BF.EXISTS"} {
		command := randomItems + name + " filter item:__rand_int__"
		title := name + " beside RedisBloom's with appendonly yes"
		err := b.compare(comparison{
			title: title,
			ours:  side{nextid, command, fresh},
			peer:  side{redis, command, fresh},
			reply: ":1\r\n",
			rows:  rows,
		})
		if err != nil {
			return err
		}
		if b.wants(title + " " + deeplyPipelined.options) {
			fresh = nil
		}
	}
	return nil
}

// largeFilterSuite measures a filter of 1 GB: memory, latency while it is being saved, and the next start.
func largeFilterSuite(b *bench) error {
	if !b.wants("large filter") {
		return nil
	}
	nextid, err := b.startNextid("--maxmemory", "3gb")
	if err != nil {
		return err
	}
	add := contender{target: nextid, command: randomItems + "BF.ADD large item:__rand_int__"}
	if err := nextid.ask("BF.RESERVE large 0.01 725000000"); err != nil {
		return err
	}
	if _, err := b.measure(load{deeplyPipelined.options, 5_120_000}, add); err != nil { // This touches every page.
		return err
	}
	resident, _, err := nextid.Memory()
	if err != nil {
		return err
	}
	fmt.Printf("\nA filter of 1,000 MB: the server takes %d MB.\n", resident/1e6)
	fmt.Print("\n| `-c 50` | p99 ms | during a snapshot |\n|---|--:|--:|\n")
	for name, c := range map[string]contender{"BF.ADD": add, "NEXTID": {target: nextid, command: "NEXTID"}} {
		calm, during, err := b.measureAroundSnapshot(c)
		if err != nil {
			return err
		}
		fmt.Printf("| %s | %.2f | %.2f |\n", name, calm.p99Ms, during.p99Ms)
	}
	return b.reportRestart(nextid, "--maxmemory", "3gb")
}

func (b *bench) measureAroundSnapshot(c contender) (calm, during sample, err error) {
	short := load{fiftyClients.options, 40_000}
	saving := func() bool {
		drafts, _ := filepath.Glob(filepath.Join(c.dir, "filters", "*.snapshot.new"))
		return len(drafts) > 0
	}
	if calm, err = b.measure(short, c); err != nil {
		return calm, during, err
	}
	// Dropping a filter a third of the size calls for a snapshot.
	if err := c.ask("BF.RESERVE dropped 0.01 240000000", "DEL dropped"); err != nil {
		return calm, during, err
	}
	for !saving() && b.ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	during, err = b.measure(short, c)
	if err == nil && !saving() {
		fmt.Println("(The snapshot ended before the next row's run did.)")
	}
	for saving() {
		time.Sleep(10 * time.Millisecond)
	}
	return calm, during, err
}

func (b *bench) reportRestart(killed target, args ...string) error {
	killed.Kill()
	size := harness.DiskUse(killed.dir)
	began := time.Now()
	_, err := b.startNextidIn(killed.dir, args...)
	fmt.Printf("\nAfter kill -9 it starts in %.1f s, from %d MB of files in the page cache.\n",
		time.Since(began).Seconds(), size/1e6)
	return err
}

func smallFiltersSuite(b *bench) error {
	if !b.wants("small filters") {
		return nil
	}
	count := int(100_000 * b.scale)
	nextid, err := b.startNextid()
	if err != nil {
		return err
	}
	var requests strings.Builder
	for i := range count {
		fmt.Fprintf(&requests, "BF.ADD user:%d item\r\n", i)
	}
	pipe := exec.CommandContext(b.ctx, "redis-cli", "-p", nextid.port, "--pipe")
	pipe.Stdin = strings.NewReader(requests.String())
	before, _, err1 := nextid.Memory()
	began := time.Now()
	err2 := pipe.Run()
	took := time.Since(began)
	after, _, err3 := nextid.Memory()
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	fmt.Printf("\n%s default filters, through one pipeline: made in %.1f s, and the server grows by %d MB.\n",
		thousands(float64(count)), took.Seconds(), (after-before)/1e6)
	return b.reportRestart(nextid)
}

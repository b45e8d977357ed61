//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

const (
	smallKey = "key:__rand_int__"
	setSmall = "SET " + smallKey + " 0123456789abcdef"
	getSmall = "GET " + smallKey
)

func getSuite(b *bench) error {
	const keys = 100_000
	command := fmt.Sprint("-r ", keys, " ", getSmall)
	nextid := b.nextid().prepared(holding(keys))
	err := b.compare(comparison{
		title: "GET over 100,000 keys, beside Redis with no persistence",
		ours:  side{server: nextid, command: command},
		peer:  side{server: b.redis().prepared(holding(keys)), command: command},
		reply: "$16\r\n0123456789abcdef\r\n",
		rows: []row{
			{load: oneClient, ratio: 1},
			{load: fiftyClients, ratio: 1},
			{load: load{pipelined.options, 1_600_000}, ratio: 1},
		},
		strict: true,
	})
	if err == nil && b.wants("GET over 100,000 keys: allocations") {
		err = b.reportAllocations(side{server: nextid, command: command})
	}
	return err
}

// reportAllocations uses a long run, in which the allocations for connections and metrics count for little.
func (b *bench) reportAllocations(get side) error {
	const nearlyNone = 0.05
	c, err := get.start()
	if err != nil {
		return err
	}
	l := load{pipelined.options, 1_600_000}
	before, err1 := c.allocations()
	_, err2 := b.measure(l, c)
	after, err3 := c.allocations()
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	each := (after - before) / float64(b.scaled(l.requests))
	fmt.Printf("\nGET over 100,000 keys: %.2f allocations each (target none, %s).\n", each, met(each < nearlyNone))
	return nil
}

func (t target) allocations() (float64, error) {
	response, err := http.Get("http://" + t.web + "/metrics")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(page), "\ngo_memstats_mallocs_total ")
	count, _, _ := strings.Cut(rest, "\n")
	return strconv.ParseFloat(count, 64)
}

// holding makes small keys, and reads each back, which fails if one is absent.
func holding(keys int) func(target) error {
	return func(server target) error {
		return errors.Join(server.fillNumbered(keys, setSmall), server.fillNumbered(keys, getSmall))
	}
}

func setSuite(b *bench) error {
	// No key expires within the suite, or one server would remove its keys on the cores of the other's run.
	const command = randomItems + setSmall + " NX PX 3600000"
	return b.compare(comparison{
		title: "SET NX PX on new keys, beside Redis with appendfsync always",
		ours:  side{server: b.nextid(), command: command},
		peer:  side{server: b.durableRedis(), command: command},
		reply: "+OK\r\n",
		rows: []row{
			{load: load{oneClient.options, 5000}, ratio: 1},
			{load: load{fiftyClients.options, 100_000}, ratio: 1},
			{load: load{pipelined.options, 400_000}, ratio: 1},
		},
		strict: true,
	})
}

// hashSuite has the write that Redisson's locks and Laravel's throttle make.
func hashSuite(b *bench) error {
	const command = "-r 100000 HINCRBY hash:__rand_int__ count 1"
	return b.compare(comparison{
		title: "HINCRBY over 100,000 hashes, beside Redis with appendfsync always",
		ours:  side{server: b.nextid(), command: command},
		peer:  side{server: b.durableRedis(), command: command},
		reply: ":1\r\n",
		rows: []row{
			{load: load{fiftyClients.options, 100_000}, ratio: 1},
			{load: load{pipelined.options, 400_000}, ratio: 1},
		},
	})
}

// memorySuite compares whole processes, once each key has been written and read.
func memorySuite(b *bench) error {
	const title, goal = "Memory for a million small keys", 2
	if !b.wants(title) {
		return nil
	}
	keys := b.scaled(1_000_000)
	nextid, err := b.nextid().prepared(holding(keys))()
	if err != nil {
		return err
	}
	ours, ourPeak, err1 := nextid.Memory() // Taken at once, before an idle runtime gives any back.
	redis, err2 := b.redis().prepared(holding(keys))()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	peer, peerPeak, err := redis.Memory()
	if err != nil {
		return err
	}
	ratio := float64(ours) / float64(peer)
	b.under(title + "\n\n| keys | nextid MB | Redis MB | ratio | peak MB | target |\n|--:|--:|--:|--:|--:|---|")
	fmt.Printf("| %s | %d | %d | %.2f× | %d / %d | at most %d× %s |\n",
		thousands(float64(keys)), ours/1e6, peer/1e6, ratio, ourPeak/1e6, peerPeak/1e6, goal, met(ratio <= goal))
	return nil
}

//go:build linux

package main

import "fmt"

func incrementing(title, command string, nextid, peer lazy, rows ...row) comparison {
	return comparison{
		title: title,
		ours:  side{server: nextid, command: command},
		peer:  side{server: peer, command: command},
		reply: ":12345678\r\n",
		rows:  rows,
	}
}

func sequenceSuite(b *bench) error {
	const oneKey, manyKeys = "INCR counter", "-r 100000 INCR counter:__rand_int__"
	nextid, redis := b.nextid(), b.redis()
	many := incrementing("INCR on 100,000 random keys, beside Redis with no persistence", manyKeys, nextid, redis,
		row{load: load{pipelined.options, 1_600_000}, ratio: 0.9},
		row{load: fiftyClients, ratio: 0.9})
	many.strict = true
	return b.compareEach(
		incrementing("INCR on one key, beside Redis with no persistence", oneKey, nextid, redis,
			row{load: oneClient, ratio: 2},
			row{load: fiftyClients, ratio: 1.15},
			row{load: pipelined, ratio: 1.25},
			row{load: load{deeplyPipelined.options, 7_680_000}, ratio: 3}),
		incrementing("INCR on one key, beside Redis with appendfsync always", oneKey, nextid, b.durableRedis(),
			row{load: load{oneClient.options, 5000}},
			row{load: load{fiftyClients.options, 100_000}},
			row{load: load{pipelined.options, 800_000}}),
		many)
}

// manySequencesSuite has more keys than a run has requests. On new servers most requests make a key;
// on full ones they find one that has long been idle, and that nextid may have to read from its disk.
func manySequencesSuite(b *bench) error {
	const request = "INCR counter:__rand_int__"
	const all = 10_000_000
	for _, table := range []struct {
		state        string
		keys, filled int
	}{
		{"most of them new", all, 0},
		{"made beforehand", b.scaled(all), b.scaled(all)},
	} {
		c := incrementing("INCR on 10 million random keys, "+table.state+", beside Redis with appendfsync always",
			fmt.Sprint("-r ", table.keys, " ", request),
			b.nextid().filled(table.filled, request), b.durableRedis().filled(table.filled, request),
			row{load: load{fiftyClients.options, 100_000}, ratio: 0.9},
			row{load: load{pipelined.options, 400_000}, ratio: 0.9})
		if table.keys != all {
			c.title += fmt.Sprintf(" (scaled to %s keys)", thousands(float64(table.keys)))
		}
		c.strict = true
		err := b.compare(c)
		b.stopAll()
		if err != nil {
			return err
		}
	}
	return nil
}

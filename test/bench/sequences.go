//go:build linux

package main

import "errors"

func sequenceSuite(b *bench) error {
	nextid, err1 := b.startNextid()
	redis, err2 := b.startRedis()
	durable, err3 := b.startRedis("--appendonly", "yes", "--appendfsync", "always")
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	const oneKey, manyKeys = "INCR counter", "-r 100000 INCR counter:__rand_int__"
	for _, table := range []struct {
		title, command string
		peer           target
		rows           []row
	}{
		{"INCR on one key, beside Redis with no persistence", oneKey, redis, []row{
			{load: oneClient, ratio: 2},
			{load: fiftyClients, ratio: 1.15},
			{load: pipelined, ratio: 1.25},
			{load: load{deeplyPipelined.options, 7_680_000}, ratio: 3},
		}},
		{"INCR on one key, beside Redis with appendfsync always", oneKey, durable, []row{
			{load: load{oneClient.options, 5000}},
			{load: load{fiftyClients.options, 100_000}},
			{load: load{pipelined.options, 800_000}},
		}},
		{"INCR on 100,000 random keys, beside Redis with no persistence", manyKeys, redis, []row{
			{load: load{pipelined.options, 1_600_000}},
			{load: fiftyClients},
		}},
	} {
		err := b.compare(comparison{
			title: table.title,
			ours:  contender{target: nextid, command: table.command},
			peer:  contender{target: table.peer, command: table.command},
			reply: ":12345678\r\n",
			rows:  table.rows,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

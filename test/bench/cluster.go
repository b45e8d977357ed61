//go:build linux

package main

import (
	"os"
	"time"

	"github.com/nextid-project/nextid/internal/testkit/testetcd"
)

// startEtcd runs the one on the PATH, as a single member, and returns its address.
func (b *bench) startEtcd() (string, error) {
	dir, err := os.MkdirTemp(b.dir, "etcd")
	if err != nil {
		return "", err
	}
	etcd := testetcd.NewInstalled(dir, "--auto-compaction-retention", time.Minute.String())
	if err := etcd.Start(); err != nil {
		return "", err
	}
	b.running = append(b.running, etcd.Process)
	return etcd.Address, nil
}

func clusterSuite(b *bench) error {
	const reserve, create = "BF.RESERVE f 0.01 20000000", "SEQ.CREATE ranged"
	if err := b.reportIdleMembers(); err != nil {
		return err
	}
	members, single := b.threeMembers(reserve), b.nextid()
	member, owner, forwarder := members[0], members[1], members[2]
	withCopy, alone := member, single.asked(reserve)
	const add, exists = "-r 100000000 BF.ADD f __rand_int__", "-r 100000000 BF.EXISTS f __rand_int__"
	adds := []row{{load: fiftyClients, ratio: 0.5}, {load: pipelined, ratio: 0.5}}
	lookups := []row{{load: fiftyClients, ratio: 0.9}, {load: pipelined, ratio: 0.9}}
	hot := []row{{load: oneClient, ratio: 0.95}, {load: fiftyClients, ratio: 0.95}, {load: pipelined, ratio: 0.95}}
	stored := []row{{load: load{oneClient.options, 2000}}, {load: load{fiftyClients.options, 30_000}}}
	plain := []row{stored[0], {load: load{fiftyClients.options, 100_000}, ratio: 0.5}}
	for _, table := range []struct {
		name, command string
		ours, peer    lazy
		rows          []row
	}{
		{"NEXTID", "NEXTID", member, single, hot},
		{"INCR on a ranged sequence", "INCR ranged", member.asked(create), single.asked(create), hot},
		{"INCR on a plain key", "INCR plain", member, single, plain},
		{"SET", "-r 100000 SET key:__rand_int__ value", member, single, stored},
		{"GET", "-r 100000 GET key:__rand_int__", member, single, stored},
		{"BF.ADD with 2 copies, at the owner,", add, owner, alone, adds},
		{"BF.EXISTS at a copy", exists, withCopy, alone, lookups},
		{"BF.ADD with 2 copies, through the copy,", add, withCopy, alone, adds},
		{"BF.ADD with 2 copies, through a third server,", add, forwarder, alone, adds},
	} {
		err := b.compare(comparison{
			title: table.name + " in a cluster, beside a single server",
			ours:  side{server: table.ours, command: table.command},
			peer:  side{server: table.peer, command: table.command},
			reply: ":12345678\r\n",
			rows:  table.rows,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

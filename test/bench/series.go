//go:build linux

package main

func seriesSuite(b *bench) error {
	redis := b.redis()
	nextid := b.nextid().asked(
		"SERIES.CREATE orders SO-{YYYY}{MM}{DD}-{SEQ:12} TZ Asia/Shanghai", "SERIES.CREATE hidden SO-{HIDDEN:12}",
		"SERIES.CREATE shops {SCOPE}-{YYYY}{MM}{DD}-{SEQ:9}", "SERIES.CREATE invoices INV-{YYYY}-{SEQ:9} LEDGER")
	beside := func(title, ours, incr string, peer lazy, rows ...row) comparison {
		return comparison{
			title: title, ours: side{server: nextid, command: ours}, peer: side{server: peer, command: incr},
			reply: "$24\r\nSO-20261226-000000000001\r\n", rows: rows,
		}
	}
	const incr, target = "INCR counter", 0.8
	fast := []row{
		{load: oneClient, ratio: target},
		{load: fiftyClients, ratio: target},
		{load: pipelined, ratio: target},
	}
	return b.compareEach(
		beside("SERIES.NEXT, beside INCR on Redis with no persistence", "SERIES.NEXT orders", incr, redis, fast...),
		beside("SERIES.NEXT, beside nextid's own INCR", "SERIES.NEXT orders", incr, b.nextid(), fast...),
		beside("SERIES.NEXT of hidden numbers, beside INCR on Redis with no persistence",
			"SERIES.NEXT hidden", incr, redis, fast[1:]...),
		beside("SERIES.NEXT on 1,000 scopes, beside INCR on as many keys of Redis with no persistence",
			"-r 1000 SERIES.NEXT shops SCOPE __rand_int__", "-r 1000 INCR counter:__rand_int__", redis, fast[1:]...),
		beside("SERIES.NEXT on a ledger, beside INCR on Redis with appendfsync always",
			"SERIES.NEXT invoices", incr, b.durableRedis(),
			row{load: load{fiftyClients.options, 100_000}}))
}

func onceSuite(b *bench) error {
	const setNX = randomItems + setSmall + " NX PX 3600000"
	beside := func(peerName string, peer lazy) comparison {
		return comparison{
			title: "NEXTID ONCE with new tokens, beside SET NX PX on " + peerName,
			ours:  side{server: b.nextid(), command: randomItems + "NEXTID ONCE token:__rand_int__"},
			peer:  side{server: peer, command: setNX},
			reply: "$18\r\n924220497409867787\r\n",
			rows: []row{
				{load: load{oneClient.options, 5000}, ratio: 1},
				{load: load{fiftyClients.options, 100_000}, ratio: 1},
				{load: load{pipelined.options, 400_000}, ratio: 1},
			},
			strict: true,
		}
	}
	return b.compareEach(beside("Redis with appendfsync always", b.durableRedis()), beside("nextid itself", b.nextid()))
}

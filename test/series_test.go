package test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

// setDate puts the node's wall clock at a time, from which it runs on.
func (n *node) setDate(year int, month time.Month, day, hour int) {
	n.setClock(time.Until(time.Date(year, month, day, hour, 0, 0, 0, time.UTC)))
}

func TestSeriesAcrossStopsKillsAndClockSteps(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.setDate(2031, 3, 1, 15)
	c := n.start().dial()
	c.Script(`
		SERIES.CREATE o SO-{YYYY}{MM}{DD}-{SEQ:6} TZ Asia/Shanghai -> +OK
		SERIES.CREATE i INV-{SEQ:4} LEDGER -> +OK
		SERIES.NEXT o -> $SO-20310301-000001
		SERIES.NEXT i COUNT 100 -> [$INV-0001 …$INV-0100]`)
	c.Send(strings.Repeat("SERIES.NEXT i COUNT 60\r\n", 3))
	c.Expect("[$INV-0101 …]", "[$INV-0161 …]", "[$INV-0221 …$INV-0280]")
	reply, _ := transact(c, "SERIES.NEXT o ONCE t", "SET k v", "SERIES.NEXT i", "SERIES.VOID i INV-0281 test")
	testkit.Equal(t, reply.String(), "[$SO-20310301-000002 +OK $INV-0281 :1]")
	n.stop()

	c = n.start().dial()
	c.Script("SERIES.NEXT o -> $SO-20310301-000003\nSERIES.NEXT i -> $INV-0282")
	n.setDate(2031, 3, 1, 17)
	c.Script("SERIES.NEXT o -> $SO-20310302-000001")
	n.Kill()

	n.setDate(2031, 3, 1, 15)
	n.start().dial().Script(`
		SERIES.NEXT o -> $SO-20310301-000036
		SERIES.NEXT o ONCE t -> $SO-20310301-000002
		SERIES.NEXT i -> $INV-0283
		SERIES.LIST i 0 FROM INV-0281 -> [$0 [[$number $INV-0281 $state $void …] [$number $INV-0282 …] ` +
		`[$number $INV-0283 …]]]`)
}

func TestSeriesAndTokensAreRestoredAndMovedIntoACluster(t *testing.T) {
	t.Parallel()
	old, restored := startNode(t), newNode(t)
	c := old.dial()
	c.Script(`
		SERIES.CREATE o {SCOPE}-{HIDDEN:4} -> +OK
		SERIES.CREATE i INV-{SEQ:4} LEDGER -> +OK
		SERIES.NEXT i COUNT 100 -> […]
		SERIES.NEXT i ONCE t -> $INV-0101`)
	id := c.Do("NEXTID", "ONCE", "id").String()
	backup := old.backUp()
	given := c.Do("SERIES.NEXT", "o", "SCOPE", "newer", "COUNT", "1000").Items
	c.Script("SERIES.NEXT i -> $INV-0102")
	old.Kill()

	restored.restore(1, `unless --series-skip gives a smaller one (1 in all): ["o"]`, backup, "--skip=1000000", "--yes")
	restored.restore(1, `--series-skip names "typo"`, backup, "--skip=1", "--series-skip=typo=1", "--yes")
	restored.restore(0, `had got to (1 in all): ["i"]`, backup, "--skip=1000000", "--series-skip=o=1000", "--yes")
	restored.exits(0, "is whole", "check", restored.dir)
	c = restored.start().dial()
	c.Script(`
		SERIES.NEXT i ONCE t -> $INV-0101
		SERIES.NEXT i -> -ERR the ledger has been restored…
		SERIES.SKIP i INV-0102 lost -> :1
		SERIES.RESUME i -> +OK`)
	given = append(given, c.Do("SERIES.NEXT", "o", "SCOPE", "newer", "COUNT", "1000").Items...)
	restored.stop()

	taken, cluster := newCluster(t), newCluster(t)
	taken.start().dial().Script("SERIES.CREATE i INV-{SEQ:4} LEDGER -> +OK\nNEXTID ONCE id -> $…")
	restored.args = taken.flags
	restored.admin(1, `already has the series "i"`, "move")
	restored.admin(1, `another reply for the ONCE token "id"`, "move")
	restored.args = cluster.flags
	restored.admin(0, "Moved", "move")
	other := cluster.start()
	c = other.dial()
	c.Script("NEXTID ONCE id -> " + id + `
		SERIES.CREATE since {CODE:8} -> -ERR the data has been restored…
		SERIES.NEXT i -> $INV-0103
		SERIES.LIST i 0 FROM INV-0101 -> [$0 [[$number $INV-0101 $state $issued $token $t …] ` +
		`[…$skipped…] [$number $INV-0103 …]]]`)
	given = append(given, c.Do("SERIES.NEXT", "o", "SCOPE", "newer", "COUNT", "1000").Items...)
	slices.SortFunc(given, func(a, b testkit.Value) int { return strings.Compare(a.Text, b.Text) })
	testkit.Equal(t, len(slices.CompactFunc(given, func(a, b testkit.Value) bool { return a.Text == b.Text })), 3000)

	other.admin(1, `use up 1 series, such as "o"`, "repair", "--skip=7000")
	other.admin(0, "Repaired", "repair", "--skip=6000")
	awaitReply(t, c, "-ERR the ledger has been restored", "SERIES.NEXT", "i")
	c.Script("SERIES.INFO o SCOPE unseen -> […$left $3000]")
}

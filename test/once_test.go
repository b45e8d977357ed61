package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

func TestOnce(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	var replies strings.Builder
	for i, request := range []string{
		"NEXTID", "NEXTID FORMAT INT", "NEXTIDS 10000", "NEXTUUID", "NEXTUUID V4 COUNT 2", "SEQ.NEXT s",
	} {
		request += fmt.Sprint(" ONCE t", i)
		reply := c.Do(strings.Fields(request)...)
		if reply.Kind == '-' {
			t.Fatalf("%s: %v", request, reply)
		}
		fmt.Fprintf(&replies, "%s -> %v\n", request, reply)
	}
	c.Script(replies.String() + `
		SEQ.NEXT s -> $2
		nextid once t1 format int -> :…
		NEXTID ONCE t1 FORMAT HEX -> -ERR the ONCE token has been used with another request…
		NEXTUUID ONCE t0 -> -ERR the ONCE token has been used with another request…
		SEQ.NEXT S ONCE t5 -> -ERR the ONCE token has been used with another request…
		EXISTS S t5 -> :0
		NEXTIDS 100000 ONCE large -> -ERR with ONCE a reply may have at most 512 KiB…
		NEXTID ONCE ` + strings.Repeat("t", 257) + ` -> -ERR a ONCE token must have 1 to 256 bytes
		EVAL return(redis.call('seq.next',KEYS[1],'once','t5')) 1 s -> $1
		EVAL redis.call('seq.next',KEYS[1],'once','undone');error() 1 s -> -ERR…
		SEQ.NEXT s -> $3
		SEQ.NEXT s ONCE undone -> $4`)
	expectReply(t, c.Do("NEXTID", "ONCE", ""), "-ERR a ONCE token must")
	reply, _ := transact(c, "SEQ.NEXT s ONCE m", "SEQ.NEXT s ONCE m", "SEQ.NEXT s", "NEXTID ONCE i", "NEXTID ONCE i")
	id := c.Do("NEXTID", "ONCE", "i")
	testkit.Equal(t, reply.String(), fmt.Sprint("[$5 $5 $6 ", id, " ", id, "]"))

	n.Kill()
	c = n.start().dial()
	c.Script("HELLO 3 -> {…}\n" + replies.String())
}

func TestServersThatRaceOnATokenAgree(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	a, b := cluster.start().dial(), cluster.start().dial()
	a.Script("NEXTID ONCE first -> $…\nSEQ.CREATE ranged -> +OK")
	awaitReply(t, b, "$", "NEXTID", "ONCE", "first")
	const rounds = 60
	for _, request := range []string{"NEXTID", "SEQ.NEXT plain", "SEQ.NEXT ranged"} {
		seen := map[string]bool{}
		for i := range rounds {
			line := fmt.Sprintf("%s ONCE '%[1]s %d'\r\n", request, i)
			a.Send(line)
			b.Send(line)
			reply := a.Receive()
			if other := b.Receive(); reply.Kind != '$' || reply.Text != other.Text || seen[reply.Text] {
				t.Fatalf("%s got %v and %v", line, reply, other)
			}
			seen[reply.Text] = true
		}
	}
	a.Script(fmt.Sprint("GET plain -> $", rounds))
}

func TestRetryAfterAnUncertainCommitFindsItsValue(t *testing.T) {
	t.Parallel()
	network := harness.NewProxy(t, sharedEtcd().Address)
	c := clusterAt(t, network.Address).start().dial()
	c.Script("SEQ.NEXT s ONCE first -> $1")
	network.LoseRepliesAfter("$1\r\n2\r\n") // Only the commit holds the reply.
	c.Script("SEQ.NEXT s ONCE second -> -UNCERTAIN…")
	network.Set(harness.None)
	awaitReply(t, c, "$2", "SEQ.NEXT", "s", "ONCE", "second")
	c.Script("SEQ.NEXT s -> $3")
}

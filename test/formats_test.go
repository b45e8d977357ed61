package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

// The fixtures of format 1 were written with the clock in 2072, so no time has passed in them. Never change one.
const fixtures = "testdata"

func (n *node) withOldFolder(name string) *node {
	testkit.Must(n.t, os.CopyFS(n.dir, os.DirFS(filepath.Join(fixtures, name))))
	return n
}

// checkFormat1 looks at every kind of record. Half of each filter's items are in a snapshot, and half in the log.
func checkFormat1(t *testing.T, c *testkit.Conn) {
	if id := c.Int("NEXTID"); id <= 7000000000000000000 {
		t.Errorf("got %d, below the stored ceiling", id)
	}
	for _, key := range []string{"grown", "mixed", "guava"} {
		hasAll(t, c, key, items("item", 20))
	}
	first := func(state string) string { return c.Do("JOB.LIST", "q", state, "0").Items[1].Items[0].Text }
	script(c, `
		SEQ.INFO sequence     -> [$start $1000 $step :3 $max $100000 $cache :0 $last $1… …]
		GET string            -> $text
		EXISTS expiring gone  -> :1
		BF.INFO grown FILTERS -> [:3]
		BF.CARD grown         -> :20
		BF.EXISTS partial a   -> -ERR the filter is only partly loaded…
		LOCK.INFO lock        -> [$owner $ann $token :1 $ttl_ms :3…

		LINK.FIND https://example.com/shared -> $Shared1
		LINK.INFO Shared1     -> …$kind $shared $permanent :0 $visits :2 …
		LINK.INFO sale -> …$url $https://example.com/sale …$state $live $kind $alias $permanent :1 `+
		`$visits :0 $max_visits :5 …$expires_ms :…
		LINK.INFO once        -> …$state $used_up…
		LINK.ADD http://a ALIAS Retired -> -ERR …never used again

		CRON.LIST -> [[$name $nightly $expr $30 2 * * * $queue $reports $tz $Europe/Berlin `+
		`$misfire $all $overlap $allow …]]
		JOB.STATS q -> [$blocked :1 $waiting :1 $running :1 $done :1 $dead :1 $late_ms :0 $cancelled :0 $paused :0]
		JOB.ADD q p UNIQUE u  -> $<done>
		JOB.INFO <done>       -> …$payload $first $result $fine …
		JOB.INFO <dead>       -> …$outcome $failed $reason $refused]] …]
		JOB.DEL <done>        -> -ERR the job has blocked children…
		JOB.DONE <running> 3  -> +OK
		JOB.CLAIM q 1000      -> [$id $<blocked> $token :… $attempt :1 $payload $child …`,
		"<done>", first("done"), "<dead>", first("dead"), "<running>", first("running"), "<blocked>", first("blocked"))
	value, token := c.Int("INCR", "sequence"), c.Int("LOCK.ACQUIRE", "other", "bob", "1000")
	if value <= 1096 || token <= 1 {
		t.Errorf("the sequence went on at %d, and the tokens at %d", value, token)
	}
}

func TestFolderOfFormat1Opens(t *testing.T) {
	t.Parallel()
	checkFormat1(t, newNode(t).withOldFolder("format-1").start().dial())
}

func TestBackupOfFormat1Restores(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.setClock(untilFixtures())
	n.restore(0, "Restored", filepath.Join(fixtures, "format-1.backup"), "--skip=10", "--yes")
	checkFormat1(t, n.start().dial())
}

// loadEtcd puts a dump into etcd. That is etcdctl's own JSON, in which keys and values are Base64.
func loadEtcd(t *testing.T, address, name string) {
	etcd := dialAdmin(t, address)
	var dump struct {
		Header struct{ Revision int }
		Kvs    []struct{ Key, Value []byte }
	}
	testkit.Must(t, json.Unmarshal([]byte(readProjectFile(t, "test/testdata/"+name)), &dump))
	for i := range dump.Header.Revision { // Otherwise etcd would seem to have gone back.
		_, err := etcd.Put(t.Context(), "padding", strconv.Itoa(i))
		testkit.Must(t, err)
	}
	for _, pair := range dump.Kvs {
		_, err := etcd.Put(t.Context(), string(pair.Key), string(pair.Value))
		testkit.Must(t, err)
	}
}

func TestClusterOfFormat1Opens(t *testing.T) {
	t.Parallel()
	loadEtcd(t, sharedEtcd().Address, "format-1-etcd.json")
	n := newNode(t, "--etcd", sharedEtcd().Address, "--etcd-prefix", "/format-1")
	c := n.withOldFolder("format-1-cluster").start().dial()
	checkFormat1(t, c)
	c.Script(`
		EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0 -> :1
		EXISTS deleted                                     -> :0
		LOCK.INFO shard                                    -> [$owner $ann $token :2 …
		DEL shard                                          -> :1
		LOCK.ACQUIRE shard bob 1000                        -> :3`)
}

func TestFilterExportOfFormat1Imports(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.exits(0, "", "bloom", "import", "grown", filepath.Join(fixtures, "format-1.filter"), "--server", n.address())
	hasAll(t, n.dial(), "grown", items("item", 20))
	n.dial().Script("BF.INFO grown FILTERS -> [:3]\nBF.CARD grown -> :20")
}

func untilFixtures() time.Duration { return time.Until(time.Date(2072, 6, 1, 1, 0, 0, 0, time.UTC)) }

package test

import (
	"path/filepath"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testpg"
)

// The fixtures of format 2 were written by the steppedclock build, with --backfill-node-id 1023, in three runs. Their
// clocks were at 12:00 UTC on 31 May 2072, and at 00:30 and 00:50 the next day, and each had a boot of its own. The
// tests open them at 01:00, so ten minutes have passed in them for ever. Never change one.
//
//   - The last run deleted a large filter, which brings a snapshot, and then made the changes that are in the log.
//     The filter "empty" is large enough that those bring no second snapshot.
//   - The hash "given" has the replies that differ between fixtures, such as IDs.
//   - The backup and the exports are of the single server. format-2-restored is that backup after a restore.
//   - The cluster's two servers were killed together, and etcd was dumped once their leases had ended.
//     Its second run had --etcd-jobs-space 1mb, and evicted a job.
//   - The database's dump is from pg_dump --schema nextid --inserts --no-owner, less comments and psql's commands.
//   - The zeros that pad each store's log were cut to 512.

// inFormat2 is a node that has the fixtures' clock and settings.
func inFormat2(t *testing.T, args ...string) *node {
	n := newNode(t, append(args, "--backfill-node-id=1023")...)
	n.setClock(untilFixtures())
	return n
}

// checkFormat2 looks at what the format adds, except for what a restore changes.
// A series may have skipped as many numbers as the gap.
func checkFormat2(n *node, gap int) {
	c := n.dial()
	checkFormat2Keys(n.t, c)
	checkFormat2Filters(n.t, c)
	checkFormat2Tokens(c)
	checkFormat2Series(n, gap)
	checkFormat2Links(c)
	checkFormat2Jobs(n.t, c)
	checkFormat2Schedules(n)
}

// checkFormat2GoesOn is for data that has not been through a restore.
func checkFormat2GoesOn(t *testing.T, c *testkit.Conn) {
	script(c, `
		INCR plain                   -> :6
		INCR ranged                  -> :8
		SERIES.NEXT ledger           -> $INV-012
		WORKER.INFO pool             -> [[$worker :0 $owner $ann … $until_ms :<ann's end>]]
		WORKER.RENEW pool <ann> 1000 -> [$worker :0 $token :<ann> … $until_ms :<ann's end>]
		WORKER.RENEW pool <bob> 1000 -> -NOTHELD …
		WORKER.LEASE pool bob 600000 -> [$worker :1 … $from_ms :<bob's end> …]
		WORKER.LEASE pool ann 600000 -> [$worker :0 … $from_ms :<ann's end> …]
		WORKER.RENEW pool <ann> 1000 -> -NOTHELD …
		WORKER.LEASE pool cat 600000 -> [$worker :2 …]`,
		"<ann>", given(c, "ann:token"), "<ann's end>", given(c, "ann:until"),
		"<bob>", given(c, "bob:token"), "<bob's end>", given(c, "bob:until"))
	testkit.Equal(t, c.Int("NEXTID", "AT", "2024-05-17T09:30:00Z"), c.Int("HGET", "given", "at")+1)
}

// checkFormat2Restored is for data that was restored with --skip=10.
func checkFormat2Restored(t *testing.T, c *testkit.Conn) {
	script(c, `
		INCR plain                     -> :16
		INCR ranged                    -> :18
		SERIES.NEXT ledger             -> -…SERIES.RESUME…
		SERIES.RESUME ledger           -> +OK
		SERIES.NEXT ledger             -> $INV-012
		SERIES.NEXT scoped SCOPE rome  -> $rome-0011
		SERIES.CREATE lost {CODE:8}    -> -ERR …restore…
		NEXTID AT 2024-05-17T09:30:00Z -> -ERR a restore may have lost count…
		WORKER.RENEW pool <ann> 1000   -> -NOTHELD …`, "<ann>", given(c, "ann:token"))
	lease := c.Do("WORKER.LEASE", "pool", "ann", "1000")
	if intField(t, lease, "from_ms") <= c.Int("HGET", "given", "bob:until") {
		t.Errorf("%v does not begin after the spans that the backup may lack", lease)
	}
}

func TestFolderOfFormat2Opens(t *testing.T) {
	t.Parallel()
	n := inFormat2(t).withOldFolder("format-2").start()
	checkFormat2GoesOn(t, n.dial())
	checkFormat2(n, 0)
}

func TestFolderOfFormat2KnowsItsNodeIDs(t *testing.T) {
	t.Parallel()
	n := inFormat2(t).withOldFolder("format-2")
	n.refusesToStart("node ID 1023 is set aside", "--node-id=1023", "--backfill-node-id=1022")
	n.start("--node-id=1", "--backfill-node-id=0")
	n.dial().Script("NEXTID AT 2024-05-17T09:30:00Z -> -ERR a server has issued IDs as node 0…")
}

func TestBackupOfFormat2Restores(t *testing.T) {
	t.Parallel()
	n := inFormat2(t)
	n.restore(0, "Restored", filepath.Join(fixtures, "format-2.backup"), "--skip=10", "--yes")
	checkFormat2Restored(t, n.start().dial())
	checkFormat2(n, 50)
}

func TestRestoredFolderOfFormat2Opens(t *testing.T) {
	t.Parallel()
	n := inFormat2(t).withOldFolder("format-2-restored").start()
	checkFormat2Restored(t, n.dial())
	checkFormat2(n, 50)
}

// Either folder has all the filters, and serves them alone. The other then becomes its copy.
func TestClusterOfFormat2Opens(t *testing.T) {
	t.Parallel()
	for first, second := range map[string]string{"owner": "copy", "copy": "owner"} {
		t.Run(first, func(t *testing.T) {
			t.Parallel()
			etcd := ownEtcd(t).Address
			loadEtcd(t, etcd, "format-2-etcd.json")
			start := func(folder string) *node {
				n := inFormat2(t, "--etcd", etcd, "--etcd-prefix=/format-2")
				return n.withOldFolder("format-2-cluster/" + folder).start()
			}
			n := start(first)
			c := n.dial()
			awaitReply(t, c, ":0", "BF.ADD", "filter", "item")
			script(c, `
				JOB.INFO <evicted>         -> $-1
				JOB.ADD evicted p UNIQUE u -> $<evicted>`, "<evicted>", given(c, "evicted"))
			checkFormat2GoesOn(t, c)
			checkFormat2(n, 50)
			other := start(second).dial()
			awaitCopies(t, other, "source", 2)
			hasAll(t, other, "source", items("item", 21))
		})
	}
}

func TestDatabaseOfFormat2Opens(t *testing.T) {
	t.Parallel()
	_, url := newDatabase(t)
	testkit.Must(t, testpg.Exec(url, readProjectFile(t, "test/testdata/format-2-postgres.sql")))
	n := inFormat2(t, "--postgres", url).withOldFolder("format-2-postgres").start()
	checkFormat2Links(n.dial())
	checkFormat2Jobs(t, n.dial())
	checkFormat2Schedules(n)
}

func TestLinkExportOfFormat2Imports(t *testing.T) {
	t.Parallel()
	n := withLinks(inFormat2(t))
	n.exits(0, "", "link", "import", filepath.Join(fixtures, "format-2-links.csv"), "--server", n.address())
	checkFormat2Links(n.dial())
	testkit.Equal(t, n.open("tagged?b=2").location, "https://example.com/sale?a=1&b=2")
}

// The export's header has a trailer, which format 1's lacks. A window cannot be exported.
func TestFilterExportOfFormat2Imports(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.exits(0, "", "bloom", "import", "source", filepath.Join(fixtures, "format-2.filter"), "--server", n.address())
	hasAll(t, n.dial(), "source", items("item", 20))
	n.dial().Script("BF.MEXISTS source early never -> [:1 :0]\nBF.CARD source -> :21")
}

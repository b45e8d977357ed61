package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func (n *node) backUp() (path string) {
	n.t.Helper()
	path = filepath.Join(n.t.TempDir(), "backup")
	n.exits(0, "Backed up", "backup", path, "--server", n.address())
	return path
}

func (n *node) restore(code int, says, backup string, flags ...string) {
	n.t.Helper()
	n.exits(code, says, slices.Concat([]string{"restore", backup, "--dir", n.dir}, flags)...)
}

// issue takes one of everything that must never repeat.
func issue(t *testing.T, c *testkit.Conn) [4]int64 {
	addJob(c, "issued p")
	job, _ := claimJob(t, c, "issued", long)
	jobToken := intField(t, job, "token")
	lockToken := c.Int("LOCK.ACQUIRE", "l", "ann", "1000000")
	c.Do("DEL", "l")
	return [4]int64{c.Int("NEXTID"), c.Int("INCRBY", "s", "5000"), lockToken, jobToken}
}

func checkRose(t *testing.T, before, after [4]int64) {
	t.Helper()
	if after[0] <= before[0] || after[1]-5000 < before[1] || after[2] <= before[2] || after[3] <= before[3] {
		t.Errorf("an ID, a value, a lock's token and a job's were %v, and after the restore are %v", before, after)
	}
}

func TestRestoreRepeatsNothingIssuedSince(t *testing.T) {
	t.Parallel()
	old, restored := startNode(t), newNode(t)
	c := old.dial()
	issue(t, c)
	c.Script(`
		BF.ADD f x                 -> :1
		LINK.ADD http://a ALIAS a  -> $a
		SEQ.CREATE short MAX 10    -> +OK
		CRON.SET c @hourly ticks p -> +OK`)
	backup := old.backUp()

	old.setClock(2*time.Hour + 50*time.Second) // That is within the default margin.
	claimJob(t, c, "ticks", long)
	c.Script("INCRBY newer 70 -> :70\nINCR short -> :1")
	var last [4]int64
	for range 10 {
		last = issue(t, c)
	}
	old.Kill()

	restored.setClock(-time.Hour)
	restored.restore(1, "set the clock", backup, "--skip=1", "--yes")
	restored.setClock(2 * time.Hour)
	restored.restore(2, "say with --skip", backup, "--yes")
	restored.restore(1, `gives their values (1 in all): ["short"]`+"\nType yes to go on: nextid: it was not confirmed",
		backup, "--skip=100000")
	restored.refusesToStart("did not finish; run it again")
	restored.restore(1, "add --force", backup, "--skip=100000", "--yes")
	restored.restore(0, "Refill the filters", backup,
		"--skip=0100000", "--past=newer=70", "--past=newer=3", "--past=short=1", "--yes")
	restored.restore(1, "has data, which a restore never replaces", backup, "--skip=1", "--yes")
	restored.exits(0, "is whole", "check", restored.dir)

	c = restored.start().dial()
	checkRose(t, last, issue(t, c))
	c.Script("INCR newer -> :71\nBF.EXISTS f x -> :1\nLINK.GET a -> $http://a\nJOB.CLAIM ticks 1 WAIT 100 -> $-1")
	restored.exits(1, "is in use", "check", restored.dir)
}

// Each round replaces a filter, and sets two keys far apart to its number, in that order.
func TestBackupUnderLoadIsOneMoment(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, writer := n.dial(), n.dial()
	pipeline(c, "SET %s "+strings.Repeat("v", 20_000), items("large", 300))
	c.Script("BF.RESERVE big 0.01 3000000 -> +OK")
	repeat(c, 2000, numbered("BF.ADD big item%d"))
	var writing sync.WaitGroup
	writing.Go(func() {
		for round := 0; ; round++ {
			const format = "BF.ADD next %d\r\nMULTI\r\nRENAME next f\r\nSET a %[1]d\r\nSET z %[1]d\r\nEXEC\r\n"
			_ = writer.TrySend(fmt.Sprintf(format, round))
			for range 6 {
				if _, err := writer.TryReceive(); err != nil {
					return
				}
			}
		}
	})
	awaitReply(t, c, ":1", "EXISTS", "f")
	backup := n.backUp()
	n.Kill()
	writing.Wait()

	restored := newNode(t)
	restored.restore(0, "Restored", backup, "--skip=0", "--yes")
	c = restored.start().dial()
	round := c.Do("GET", "a").Text
	c.Script(`
		GET z -> $` + round + `
		BF.EXISTS f ` + round + ` -> :1
		BF.EXISTS big item1999 -> :1
		BF.CARD big -> :2000`)
}

func TestDamageIsFound(t *testing.T) {
	t.Parallel()
	n, restored := startNode(t), newNode(t)
	n.dial().Script("BF.ADD f x -> :1\nSET k v -> +OK")
	backup := n.backUp()
	n.exits(0, "is whole: 5 records", "check", backup)
	whole, err := os.ReadFile(backup)
	testkit.Must(t, err)
	flipped := slices.Clone(whole)
	flipped[len(flipped)-20] ^= 1
	for says, content := range map[string][]byte{
		"is damaged":   flipped,
		"is cut short": whole[:len(whole)-9],
		"not a backup": []byte("key,url\n"),
	} {
		n.exits(1, says, "check", tempFile(t, string(content)))
		restored.restore(1, says, tempFile(t, string(content)), "--skip=1", "--yes")
	}

	restored.restore(0, "Restored", backup, "--skip=1", "--yes")
	testkit.Must(t, os.Truncate(filepath.Join(restored.dir, "filters", "000001.snapshot"), 30))
	restored.exits(1, "000001.snapshot is damaged", "check", "--dir", restored.dir)
}

func TestDiskSnapshotIsRestoredWithoutBeingStarted(t *testing.T) {
	t.Parallel()
	old, restored := startNode(t), newNode(t)
	issue(t, old.dial())
	old.dial().Script("BF.ADD f x -> :1\nEXPIRE s 1000 -> :1")
	old.Kill()
	snapshot, backup := copyFolder(t, old.dir), tempFile(t, "")
	c := old.start().dial()
	c.Script("PERSIST s -> :1")
	last := issue(t, c)

	restored.boot = "another"
	restored.setClock(day)
	restored.exits(0, "Backed up", "backup", backup, "--dir", snapshot)
	restored.restore(0, "Restored", backup, "--skip=100000", "--yes")
	c = restored.start().dial()
	checkRose(t, last, issue(t, c))
	c.Script("BF.EXISTS f x -> :1")
}

func TestOneBackupAtATime(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	first, second := n.dial(), n.dial()
	pipeline(first, "SET %s "+strings.Repeat("v", 20_000), items("large", 300))
	first.Script("BACKUP 0 -> $nextid backup 1…\nBACKUP 5 -> -ERR this connection has no backup at that offset…")
	second.Script("BACKUP 0 -> -TRYAGAIN another backup…\nBACKUP 1048576 -> -ERR…")
	testkit.Must(t, first.Close())
	awaitReply(t, second, "$nextid backup 1", "BACKUP", "0")
	n.stop()
	if strings.Contains(n.Output(), "not clean") {
		t.Errorf("an unfinished backup was in the way:\n%s", n.Output())
	}
}

func TestClusterBackupRestoresAndMovesBack(t *testing.T) {
	t.Parallel()
	cluster, restored := newCluster(t, "--filter-copies=1"), newNode(t)
	here, there, gone := cluster.start(), cluster.start(), cluster.start()
	gone.dial().Script("BF.ADD lacking x -> :1")
	gone.stop()
	there.setClock(time.Hour)
	here.dial().Script("BF.ADD mine x -> :1\nLINK.ADD http://a ALIAS a -> $a")
	c := there.dial()
	issue(t, c)
	c.Script("BF.ADD theirs x -> :1\nSETBIT bits 9 1 -> :0")
	backup := here.backUp()
	last := issue(t, c)
	content, err := os.ReadFile(backup)
	if err != nil || strings.Contains(string(content), "password") {
		t.Errorf("the backup has the servers' passwords, or %v", err)
	}

	restored.restore(0, `will answer "no" (1 in all): ["lacking"]`, backup, "--skip=100000", "--yes")
	alone := issue(t, restored.start().dial())
	checkRose(t, last, alone)
	restored.stop()
	restored.args = newCluster(t).flags
	restored.admin(0, "1 link ", "move")
	c = restored.start().dial()
	checkRose(t, alone, issue(t, c))
	c.Script(`
		BF.EXISTS mine x   -> :1
		BF.EXISTS theirs x -> :1
		GETBIT bits 9      -> :1
		EXISTS lacking     -> :0
		LINK.GET a         -> $http://a`)

	here.stop()
	here.exits(0, "is whole", "check", here.dir)
	testkit.Must(t, os.RemoveAll(filepath.Join(here.dir, "filters")))
	here.exits(1, "has lost all its files", "check", here.dir)
}

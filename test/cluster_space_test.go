package test

import (
	"fmt"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
)

const smallQuota = 16 << 20

// eachSmallEtcd runs a test on the embedded etcd, and on the installed one, whose status may lack the quota.
func eachSmallEtcd(t *testing.T, test func(t *testing.T, admin *clientv3.Client)) {
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		etcd := testetcd.New(t.TempDir())
		etcd.Config.QuotaBackendBytes, etcd.Config.UnsafeNoFsync = smallQuota, true
		testkit.Must(t, etcd.Start())
		t.Cleanup(etcd.Stop)
		test(t, dialAdmin(t, etcd.Address))
	})
	t.Run("installed", func(t *testing.T) {
		t.Parallel()
		if _, err := exec.LookPath("etcd"); err != nil {
			testkit.Lacks(t, "etcd")
		}
		etcd := testetcd.NewInstalled(t.TempDir(), "--quota-backend-bytes", strconv.Itoa(smallQuota))
		testkit.Must(t, etcd.Start())
		t.Cleanup(func() { etcd.Kill() })
		test(t, dialAdmin(t, etcd.Address))
	})
}

func addHistory(t *testing.T, admin *clientv3.Client, bytes int) {
	for value := strings.Repeat("x", 60_000); bytes > 0; bytes -= len(value) {
		_, err := admin.Put(t.Context(), "/other", value)
		testkit.Must(t, err)
	}
}

func TestHistoryOfOneKeyCannotStopIDs(t *testing.T) {
	t.Parallel()
	eachSmallEtcd(t, func(t *testing.T, admin *clientv3.Client) {
		cluster := clusterAt(t, admin.Endpoints()[0])
		n := cluster.start()
		c := n.dial()
		c.Script(`
			SET a 1                     -> +OK
			SET b 1                     -> +OK
			INCR seq                    -> :1
			SEQ.CREATE ranged CACHE 100 -> +OK
			INCR ranged                 -> :1
			BF.ADD filter x             -> :1`)
		link, job := c.Do("LINK.ADD", "http://example.com").Text, c.Do("JOB.ADD", "q", "p").Text

		value, reply := strings.Repeat("v", 60_000), testkit.Value{}
		for i := 0; i < 2*smallQuota/len(value) && reply.Kind != '-'; i++ {
			reply = c.Do("SET", "hot", value)
		}
		if !strings.HasPrefix(reply.Text, "OOM") || !strings.Contains(reply.Text, "the rest is kept for IDs") {
			t.Fatalf("the last SET got %v", reply)
		}
		// At the very limit, the pages that etcd frees let another write in now and then.
		addHistory(t, admin, 1<<20)
		testkit.Eventually(t, "the server has measured it", func() bool {
			return n.metric("nextid_etcd_in_use_bytes") > smallQuota/2+512<<10
		})
		c.Script(fmt.Sprintf(`
			LINK.ADD http://example.org -> -OOM…
			JOB.ADD q p                 -> -OOM…
			GET a                       -> $1
			DEL a seq ranged filter     -> :4
			LINK.DEL %s                 -> :1
			JOB.DEL %s                  -> :1`, link, job))
		c.Send(testkit.Request("SET", "c", "1") + testkit.Request("DEL", "b") + testkit.Request("SET", "d", "1"))
		c.Expect("-OOM…", ":1", "-OOM…")
		n.logged("etcd is nearly full")
		testkit.Equal(t, n.metric("nextid_etcd_full"), 1)
		testkit.Equal(t, n.metric("nextid_etcd_quota_bytes"), smallQuota)

		// A new server needs a lease and a ceiling.
		cluster.start().dial().Script("NEXTID -> $…\nSET c 1 -> -OOM…")

		testkit.Must(t, testetcd.Compact(t.Context(), admin))
		testkit.Must(t, testetcd.Defragment(t.Context(), admin))
		awaitReply(t, c, "+OK", "SET", "c", "1")
	})
}

// A compaction copies the pages that it thins out, and so grows the file.
func TestNewKeysLeaveRoomForACompaction(t *testing.T) {
	t.Parallel()
	eachSmallEtcd(t, func(t *testing.T, admin *clientv3.Client) {
		c := clusterAt(t, admin.Endpoints()[0]).start().dial()
		value, count := strings.Repeat("v", 60_000), 0
		for count < smallQuota/len(value) && c.Do("SET", strconv.Itoa(count), value).Kind != '-' {
			count++
		}
		for i := 0; i < count; i += 3 {
			testkit.Equal(t, c.Int("DEL", strconv.Itoa(i)), 1)
		}
		testkit.Must(t, testetcd.Compact(t.Context(), admin))
		_, err := admin.Put(t.Context(), "/room", "")
		testkit.Must(t, err)
	})
}

func TestRecoveryFromAFullQuota(t *testing.T) {
	t.Parallel()
	eachSmallEtcd(t, func(t *testing.T, admin *clientv3.Client) {
		n := clusterAt(t, admin.Endpoints()[0], "--etcd-grace", "1s", "--etcd-lease", "2s").start()
		c := n.dial()
		c.Script("SET kept 1 -> +OK")
		before := c.Int("NEXTID")

		addHistory(t, admin, smallQuota*3/8)
		n.logged("etcd is filling its quota")
		testkit.Must(t, testetcd.FillQuota(t.Context(), admin))
		n.logged("etcd is full")
		awaitReply(t, c, "-TRYAGAIN", "NEXTID")

		testkit.Must(t, testetcd.Compact(t.Context(), admin))
		testkit.Must(t, testetcd.Defragment(t.Context(), admin))
		for _, words := range [][]string{{"NEXTID"}, {"SET", "a", "1"}} {
			testkit.Eventually(t, words[0]+" names the last step", func() bool {
				return strings.Contains(c.Do(words...).Text, "etcdctl alarm disarm")
			})
		}

		testkit.Must(t, testetcd.Disarm(t.Context(), admin))
		awaitReply(t, c, "+OK", "SET", "a", "1")
		awaitReply(t, c, "$", "NEXTID")
		status, _ := n.get("/readyz")
		testkit.Equal(t, status, http.StatusOK)
		testkit.Equal(t, c.Int("NEXTID") > before, true)
		c.Script("GET kept -> $1")
	})
}

func TestKeysSpace(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, "--etcd-keys-space", "3000")
	n := cluster.start()
	c, value := n.dial(), strings.Repeat("v", 1200)
	c.Script(fmt.Sprintf(`
		INCRBY count 9 -> :9
		SET a %[1]s    -> +OK
		SET b %[1]s    -> +OK
		SET c %[1]s    -> -OOM the keys have used their 3000 bytes of etcd; delete some, or raise --etcd-keys-space
		SET b %[1]s    -> +OK
		INCR count     -> :10
		RENAME b c     -> +OK
		NEXTID         -> $…`, value))
	if ratio := n.metric(`nextid_etcd_space_used_ratio{used_by="keys"}`); ratio < 0.8 || ratio > 1 {
		t.Errorf("the keys have used %v of their space", ratio)
	}
	cluster.start().dial().Script("DEL a -> :1")
	awaitReply(t, c, "+OK", "SET", "d", value)
}

// A slow machine can only write less.
func TestIdleServerWritesLittle(t *testing.T) {
	t.Parallel()
	etcd := ownEtcd(t)
	admin := dialAdmin(t, etcd.Address)
	n := clusterAt(t, etcd.Address).start()
	c := n.dial()
	revision := func() int64 {
		response, err := admin.Get(t.Context(), "/")
		testkit.Must(t, err)
		return response.Header.Revision
	}
	began, first := time.Now(), revision()
	for time.Since(began) < 6*time.Second {
		// The saves that it skips must be covered by the ceiling in etcd.
		now := time.Now()
		inUse := now.Add(time.Duration(n.metric("nextid_ceiling_headroom_seconds")*1000-2) * time.Millisecond)
		stored := intField(t, c.Do("NODES").Items[0], "ceiling_ms")
		if stored < inUse.UnixMilli() {
			t.Fatalf("IDs may reach %v, but etcd has %v", inUse, time.UnixMilli(stored))
		}
		time.Sleep(200 * time.Millisecond)
	}
	writes, took := revision()-first, time.Since(began)
	if writes > 2+int64(took/(2*time.Second)) {
		t.Errorf("an idle server wrote %d times in %v", writes, took)
	}
	c.Script("NEXTID -> $…")
}

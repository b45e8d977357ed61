package test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// onSmallDisk moves a node that has not started to a disk of 64 MiB, a quarter of which is its reserve.
func (n *node) onSmallDisk() (leaveFree func(bytes int64)) {
	disk := n.t.TempDir()
	if err := syscall.Mount("small", disk, "tmpfs", 0, "size=64m"); err != nil {
		n.t.Skip("needs the right to mount a tmpfs: ", err)
	}
	n.t.Cleanup(func() { testkit.Must(n.t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	n.dir = filepath.Join(disk, "data")
	return func(bytes int64) {
		ballast, err := os.Create(filepath.Join(disk, "ballast"))
		testkit.Must(n.t, err)
		defer ballast.Close()
		testkit.Eventually(n.t, "the ballast fits", func() bool { // The server may take some of the room meanwhile.
			var stat syscall.Statfs_t
			testkit.Must(n.t, syscall.Statfs(disk, &stat))
			size := int64(stat.Bavail)*stat.Bsize - bytes
			return size <= 0 || syscall.Fallocate(int(ballast.Fd()), 0, 0, size) == nil
		})
	}
}

// outlastsCeiling waits for an ID that needs a new ceiling.
func (n *node) outlastsCeiling() {
	n.t.Helper()
	c := n.dial()
	pastCeiling := idTime(n.t, c).Add(3100 * time.Millisecond)
	testkit.Eventually(n.t, "IDs pass the ceiling", func() bool { return idTime(n.t, c).After(pastCeiling) })
}

func TestNoWriteTakesTheDiskFromIDs(t *testing.T) {
	t.Parallel()
	unstarted := newNode(t)
	leaveFree := unstarted.onSmallDisk()
	n := withLinks(unstarted)
	c := n.dial()
	c.Script(durableState)
	job, link := addJob(c, "q p"), c.Do("LINK.ADD", "http://shared").Text
	reply := c.Do("PING")
	for i := 0; reply.Kind != '-' && i < 5000; i++ {
		noise := make([]byte, 60_000)
		_, _ = rand.Read(noise)
		reply = c.Do("SET", fmt.Sprint("big", i), string(noise))
	}
	if !strings.Contains(reply.Text, "TRYAGAIN") || !strings.Contains(reply.Text, "free some space") {
		t.Fatalf("the last SET got %s", reply.Text)
	}
	leaveFree(0)
	n.outlastsCeiling()
	reads := strings.Replace(everyRead, "SCAN 0 MATCH text COUNT 99", "SCAN 0 MATCH text COUNT 9999", 1)
	script(c, reads, "<job>", job, "<link>", link)
	status, _ := n.get("/readyz")
	testkit.Equal(t, status, http.StatusOK)

	leaveFree(12 << 20)
	testkit.Eventually(t, "a key can be deleted", func() bool { return c.Do("DEL", "big0").Kind == ':' })
	n.stop()
	leaveFree(40 << 20) // A start turns the store's log into tables, which takes as much room as that has.
	n.start().stop()
	leaveFree(6 << 20)
	n.start().dial().Script("NEXTID -> $…\nGET text -> $durable")
}

func TestClusterMemberOnANearlyFullDisk(t *testing.T) {
	t.Parallel()
	n := newNode(t, newCluster(t).flags...)
	leaveFree := n.onSmallDisk()
	c := n.start().dial()
	c.Script("BF.ADD f a -> :1")
	leaveFree(1 << 20)
	n.outlastsCeiling()
	c.Script("SET k v -> +OK\nBF.EXISTS f a -> :1\nBF.ADD f b -> -TRYAGAIN…nearly full…")
	leaveFree(1 << 30)
	testkit.Eventually(t, "adds resume", func() bool { return c.Do("BF.ADD", "f", "b").Kind == ':' })
}

func TestStartOnAFullDiskSaysSoOnce(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.dial().Script("SET k v -> +OK")
	n.stop()
	binary, err := n.binary()
	testkit.Must(t, err)
	args := append([]string{"-c", `ulimit -f 0 && exec "$@"`, "sh", binary}, n.flags()...)
	process, err := harness.Start(nil, "sh", args...)
	testkit.Must(t, err)
	code, said := process.Wait(), process.Output()
	advisesWell := strings.Contains(said, "free some space") && !strings.Contains(said, "backup")
	if code != 1 || len(said) > 1000 || !advisesWell {
		t.Errorf("exit code %d, and %d bytes: %.1000s", code, len(said), said)
	}
	n.start().dial().Script("GET k -> $v")
}

func TestDamagedFilesFailTheCheckAndTheStart(t *testing.T) {
	t.Parallel()
	for pattern, damage := range map[string]func([]byte) []byte{
		"store/*.sst":   func(data []byte) []byte { data[20] ^= 1; return data },
		"filters/*.log": func(data []byte) []byte { return data[:len(data)/2] },
	} {
		n := startNode(t)
		n.dial().Script("SET k v -> +OK\nBF.ADD f a -> :1")
		n.stop()
		n.start().dial().Script("BF.ADD f b -> :1\nBF.ADD f c -> :1\nBF.ADD f d -> :1")
		n.stop()
		paths, err := filepath.Glob(filepath.Join(n.dir, pattern))
		testkit.Must(t, err)
		path := paths[len(paths)-1]
		data, err := os.ReadFile(path)
		testkit.Must(t, err)
		testkit.Must(t, os.WriteFile(path, damage(data), 0o600))
		for _, says := range []string{path, "restore a backup"} {
			n.exits(1, says, "check", n.dir)
			n.refusesToStart(says)
		}
	}
}

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
)

// sharedEtcd serves all the tests that do it no harm, each under a prefix of its own.
var sharedEtcd = sync.OnceValue(func() *testetcd.Server {
	etcd := testetcd.New(filepath.Join(buildDir, "etcd"))
	etcd.Config.UnsafeNoFsync = true
	if err := etcd.Start(); err != nil {
		panic(err)
	}
	return etcd
})

func dialAdmin(t *testing.T, address string) *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{address}, Logger: zap.NewNop()})
	testkit.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func dialSharedEtcd(t *testing.T) *clientv3.Client { return dialAdmin(t, sharedEtcd().Address) }

var prefixes atomic.Int64

// A testCluster is the flags that its servers share.
type testCluster struct {
	t     *testing.T
	flags []string
}

func newCluster(t *testing.T, flags ...string) testCluster {
	return clusterAt(t, sharedEtcd().Address, flags...)
}

func clusterAt(t *testing.T, etcd string, flags ...string) testCluster {
	prefix := fmt.Sprint("/test", prefixes.Add(1))
	return testCluster{t, append([]string{"--etcd", etcd, "--etcd-prefix", prefix}, flags...)}
}

func (c testCluster) node(flags ...string) *node {
	return newNode(c.t, slices.Concat(c.flags, flags)...)
}

func (c testCluster) start(flags ...string) *node {
	c.t.Helper()
	return c.node(flags...).start()
}

// threeServers starts a cluster.
func threeServers(t *testing.T, flags ...string) []*node {
	cluster := newCluster(t)
	return []*node{cluster.start(flags...), cluster.start(flags...), cluster.start(flags...)}
}

// ownEtcd is for a test that stops or replaces it.
func ownEtcd(t *testing.T) *testetcd.Server {
	etcd := testetcd.New(t.TempDir())
	testkit.Must(t, etcd.Start())
	t.Cleanup(etcd.Stop)
	return etcd
}

// copyFolder is a backup of a folder that nothing is writing to.
func copyFolder(t *testing.T, from string) string {
	to := filepath.Join(t.TempDir(), "copy")
	testkit.Must(t, os.CopyFS(to, os.DirFS(from)))
	return to
}

// onEtcd reports whether a family's test is running under TestFamiliesOnEtcd.
func onEtcd(t *testing.T) bool { return strings.HasPrefix(t.Name(), "TestFamiliesOnEtcd") }

// byBackend chooses between what a single server does, and what one in a cluster does.
func byBackend[T any](t *testing.T, alone, inCluster T) T {
	if onEtcd(t) {
		return inCluster
	}
	return alone
}

// Each node that these tests start is a cluster of one.
func TestFamiliesOnEtcd(t *testing.T) {
	for _, test := range append([]func(*testing.T){
		TestNextID, TestFormatsSortLikeTheNumbers, TestShards, TestDecodeAndTimeID, TestNextUUID,
		TestNarrowLayoutMakesCallersWait, TestMinID,

		TestRepliesAreRedisBlooms, TestFilterCommands, TestAtMostOneClientIsToldNew, TestLimitsOfFilters, TestMerge,
		TestHalfLoadedFilterNeverSaysNo, TestRedisBloomDumpLoads, TestGuavaFileBothWays, TestImportAndExportRefusals,
		TestBloomImportAndExport, TestKillLoopForgetsNoItem, TestCacheGuard,

		TestKeyCommandsAnswerAsRedisDoes, TestStrings, TestHashes, TestSetNXHasOneWinner, TestScanAndKeys,
		TestExpiredKeysAreFreedUntouched,
		TestPersistedKeyNeverSeemsExpired, TestClockStepExpiresNothing,

		TestSequenceCommands, TestCrashSkipsFewValues, TestPipelinedRepeats, TestOneGuardCoversEveryWrite,
		TestSequenceAcrossStopsAndKills, TestOnce, TestSeriesAcrossStopsKillsAndClockSteps,

		TestTransactionRunsInOrder, TestTransactionIsOneCommitOrRefused, TestTransactionsAreIsolated,
		TestPipelinedWritesStayInOrder,
		TestCommandsSeeWhatEarlierOnesLeft, TestTransactionAcrossFamiliesIsOneCommit,

		TestLockCommands, TestTokensRiseForEver, TestWaitersAreServedInOrder, TestWaiterThatLeavesOrResends,
		TestLockIsFreedAtItsDeadline,
		TestScriptsAnswerAsRedisDoes, TestScriptIsOneCommit, TestWatch, TestWatchedCounterLosesNoUpdate,
		TestReplyTablesConvertAsInRedis, TestScriptsDoNotRoundLargeIntegers, TestScriptsUseUndeclaredKeys,
		TestRedsync, TestRedislock, TestRedisPyLock, TestNodeRedlock,

		TestGoRedis, TestGoRedisBloomHelpers, TestRueidis,
	}, collectionTests...) {
		t.Run(nameOf(test), test)
	}
}

// This one waits far longer than the others, which would all have to wait with it.
func TestFamiliesOnEtcdWhenIdle(t *testing.T) { TestIdleSequencesUnloadWithNoGap(t) }

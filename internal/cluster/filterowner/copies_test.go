package filterowner

import (
	"bytes"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/cluster/replica"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

// longEnough is for any failover or rebuilding to end.
const longEnough = 4 * replica.Lease

// withCopy gives a the filter f, of which b has a copy that is in sync.
func withCopy(t *testing.T, test func(t *testing.T, a, b *node)) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		a, b := w.start(), w.start()
		a.Script("BF.ADD f x -> :1")
		w.expectInSync(a, b)
		time.Sleep(replica.Lease)
		b.expect("f", true, "0")
		test(t, a, b)
	})
}

// ask sends a request on a connection of its own, and returns once the servers have done all that they can.
func (n *node) ask(words ...string) <-chan string {
	c, reply := n.server.Dial(), make(chan string, 1)
	go func() {
		value, _ := c.Try(words...)
		reply <- value.String()
	}()
	synctest.Wait()
	return reply
}

func TestAnAddWaitsUntilASilentCopyIsOutOfSyncAndServesNoMore(t *testing.T) {
	withCopy(t, func(t *testing.T, a, b *node) {
		b.isDeaf.Store(true)
		b.isBlind.Store(true)
		added, seen := a.ask("BF.ADD", "f", "y"), a.ask("BF.EXISTS", "f", "y")
		b.Script("BF.EXISTS f y -> :0")
		testkit.Equal(t, len(added)+len(seen), 0)
		testkit.Equal(t, <-added+<-seen, ":1:1")
		a.expectInSync(a)
		b.Script("BF.EXISTS f y -> -TRYAGAIN…")
		b.isBlind.Store(false)
		b.Script("BF.EXISTS f y -> " + forwarded)

		b.isDeaf.Store(false)
		time.Sleep(longEnough)
		a.expectInSync(a, b)
		b.Script("BF.EXISTS f y -> :1\nBF.ADD f z -> " + forwarded)
	})
}

func TestACopyThatIsDismissedWhileItHasAGrantStaysListed(t *testing.T) {
	withCopy(t, func(t *testing.T, a, b *node) {
		b.isDeaf.Store(true)
		b.isBlind.Store(true)
		b.revoke()
		synctest.Wait()
		testkit.Equal(t, <-a.ask("BF.ADD", "f", "y"), ":1")
		b.Script("BF.EXISTS f y -> -TRYAGAIN…")
	})
}

func TestACopyThatIsOutOfSyncNeverTakesOver(t *testing.T) {
	withCopy(t, func(_ *testing.T, a, b *node) {
		b.isDeaf.Store(true)
		a.Script("BF.ADD f y -> :1")
		a.kill()
		a.revoke()
		b.isDeaf.Store(false)
		time.Sleep(longEnough)
		a.expectInSync(a)
		b.Script("BF.EXISTS f y -> " + forwarded)
	})
}

func TestAnOwnerThatCannotReachEtcdOrItsCopyConfirmsNothing(t *testing.T) {
	withCopy(t, func(_ *testing.T, a, b *node) {
		b.isDeaf.Store(true)
		a.isBlind.Store(true)
		a.Script("BF.ADD f y -> -UNCERTAIN…\nBF.ADD f z -> -TRYAGAIN…\nBF.EXISTS f y -> -TRYAGAIN…")
	})
}

func TestAnOwnerWhoseLeaseIsRevokedStopsBeforeItsCopyStarts(t *testing.T) {
	withCopy(t, func(t *testing.T, a, b *node) {
		a.isBlind.Store(true)
		a.isDeaf.Store(true)
		a.revoke()
		synctest.Wait()
		lost := a.ask("BF.ADD", "f", "lost")
		began := time.Now()
		for b.Do("BF.ADD", "f", "y").Text != "1" {
			time.Sleep(time.Millisecond)
		}
		if took := time.Since(began); took > 2*time.Second {
			t.Errorf("the failover took %v", took)
		}
		a.expect("f", false, "1")
		a.Script("BF.EXISTS f y -> -TRYAGAIN…")
		testkit.Equal(t, (<-lost)[:10], "-UNCERTAIN")

		a.isBlind.Store(false)
		a.isDeaf.Store(false)
		a.enrol()
		time.Sleep(longEnough)
		a.expectInSync(b, a)
		a.expect("f", true, "0")
		a.Script("BF.MEXISTS f x y lost -> [:1 :1 :0]")
	})
}

func TestACopyAnswersLookupsWhileItsDeadOwnerHasALease(t *testing.T) {
	withCopy(t, func(_ *testing.T, a, b *node) {
		a.kill()
		for range 5 {
			b.Script("BF.EXISTS f x -> :1\nBF.ADD f y -> " + forwarded)
			time.Sleep(time.Second)
		}
	})
}

func TestARestartedOwnerGivesWayToACopyThatHasStayedUp(t *testing.T) {
	withCopy(t, func(_ *testing.T, a, b *node) {
		a.Script("BF.ADD f unsynced -> :1")
		b.isBlind.Store(true)
		a = a.afterPowerCut()
		time.Sleep(longEnough)
		b.isBlind.Store(false)
		time.Sleep(longEnough)
		a.expectInSync(b, a)
		a.Script("BF.EXISTS f unsynced -> :1")
	})
}

func TestANewFilterIsOnItsCopysDiskBeforeItHasAKey(t *testing.T) {
	withCopy(t, func(_ *testing.T, a, b *node) {
		a.Script("BF.ADD new y -> :1\nRENAME new f -> +OK")
		a.kill()
		b = b.afterPowerCut()
		a.revoke()
		time.Sleep(longEnough)
		b.Script("BF.MEXISTS f x y -> [:0 :1]")
		b.expect("f", true, "1")
	})
}

func TestACopyGivesUpANameBeforeItChanges(t *testing.T) {
	withCopy(t, func(_ *testing.T, a, b *node) {
		for i, through := range []*node{a, b} {
			item := strconv.Itoa(i)
			a.Script("BF.ADD new " + item + " -> :1")
			time.Sleep(time.Second)
			through.Script("RENAME new f -> +OK")
			if reply := b.Do("BF.EXISTS", "f", item).String(); reply != ":1" && reply != forwarded {
				a.t.Errorf("the copy answers %s", reply)
			}
			time.Sleep(time.Second)
			b.expect("f", true, "0")
			b.expect("new", false, "0")
		}
		a.Script("PEXPIRE f 1 -> :1")
		b.expect("f", false, "0")
	})
}

func TestOneOfThreeCopiesShowsOnlyWhatTheOthersHave(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		a, b, c := w.start(), w.start(), w.start()
		a.Script("BF.ADD f x -> :1\nSETBIT bits 1 1 -> :0")
		w.expectInSync(a, b, c)
		time.Sleep(replica.Lease)
		c.isDeaf.Store(true)
		added, set := a.ask("BF.ADD", "f", "y"), a.ask("SETBIT", "bits", "2", "1")
		seen, got := b.ask("BF.EXISTS", "f", "y"), b.ask("GETBIT", "bits", "2")
		testkit.Equal(t, len(added)+len(set)+len(seen)+len(got), 0)
		testkit.Equal(t, <-added+<-set+<-seen+<-got, ":1:0:1:1")
	})
}

func TestAFailoverKeepsTheOtherCopyInSync(t *testing.T) {
	inWorld(t, 3, func(_ *testing.T, w *world) {
		a, b, c := w.start(), w.start(), w.start()
		a.Script("BF.ADD f x -> :1")
		time.Sleep(replica.Lease)
		kept := c.owner.holding(a.owner.Folder).replica.Load()
		a.kill()
		c.owner.isStopping.Store(true) // That leaves the takeover to b.
		a.revoke()
		time.Sleep(replica.Lease - reviewPeriod)
		c.isBlind.Store(true)
		c.owner.isStopping.Store(false)
		time.Sleep(3 * reviewPeriod)
		c.isBlind.Store(false)
		time.Sleep(longEnough)
		w.expectInSync(b, c)
		b.Script("BF.ADD f y -> :1")
		c.Script("BF.MEXISTS f x y -> [:1 :1]")
		testkit.Equal(w.t, c.owner.holding(a.owner.Folder).replica.Load(), kept)
	})
}

func TestALateMessageCannotEmptyACopy(t *testing.T) {
	withCopy(t, func(t *testing.T, a, b *node) {
		current := a.owner.sessions.Load()
		for want, header := range map[error]replica.Header{
			errInSync:     {Kind: replica.Reset, Session: current},
			errOldSession: {Kind: replica.Open, Session: current - 1},
		} {
			_, err := b.owner.Receive(t.Context(), a.owner.Folder, replica.Encode(header), nil)
			testkit.Is(t, err, want)
		}
		b.Script("BF.EXISTS f x -> :1")
	})
}

func TestAStopBuildsACopyToHandOverTo(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		a := w.start()
		a.Script("BF.ADD f x -> :1")
		a.isBlind.Store(true)
		b := w.start()
		a.isBlind.Store(false)
		testkit.Must(t, a.owner.Refresh(t.Context()))
		a.owner.Resign(t.Context())
		w.expectInSync(b)
		b.Script("BF.MADD f x y -> [:0 :1]")
	})
}

func TestMoveOffKeepsTheNumberOfCopies(t *testing.T) {
	withCopy(t, func(t *testing.T, a, b *node) {
		c := a.start()
		testkit.Must(t, MoveOff(t.Context(), a.engine, a.owner.Folder))
		a.expectInSync(b, c)
		a.Script("BF.ADD g x -> " + forwarded)
		testkit.Must(t, MoveOff(t.Context(), a.engine, c.owner.Folder))
		a.expectInSync(b)
		time.Sleep(longEnough)
		testkit.Equal(t, a.Info("filters_memory_bytes")+c.Info("filters_memory_bytes"), "00")
		b.kill()
		b.revoke()
		testkit.Is(t, MoveOff(t.Context(), a.engine, b.owner.Folder), ErrOnlyCopy)
	})
}

func TestFiltersGainCopiesOnceNoOlderReleaseRuns(t *testing.T) {
	inWorld(t, 2, func(_ *testing.T, w *world) {
		w.isOld.Store(true)
		a, b := w.start(), w.start()
		a.Script("BF.ADD f x -> :1\nBF.STATS f -> [… $copies :2 $copies_in_sync :1]")
		b.Script("BF.ADD g x -> :1\nBF.MERGE f g -> -CROSSHOME…")
		w.isOld.Store(false)
		time.Sleep(longEnough)
		w.expectInSync(a, b)
	})
}

func TestAFullGroupIsFollowedByAnother(t *testing.T) {
	withCopy(t, func(t *testing.T, a, b *node) {
		a.Script("BF.RESERVE large 0.01 7000000 -> +OK")
		a.review()
		a.Script("BF.ADD g x -> :1\nBF.RESERVE mirror 0.01 100 MIRROR f -> +OK\nBF.MERGE both g -> +OK")
		groups := map[uuid.UUID]int{}
		for _, name := range []string{"f", "large", "mirror", "g", "both"} {
			groups[groupOf(a.record(name))]++
		}
		testkit.Equal(t, len(groups), 2)
		testkit.Equal(t, groups[a.owner.Folder], 3)
		a.kill()
		a.revoke()
		time.Sleep(longEnough)
		b.expect("both", true, "5")
	})
}

func TestGatheringHoldsUpNoAdd(t *testing.T) {
	inCluster(t, func(t *testing.T, a, b *node) {
		b.Script("BF.ADD g y -> :1")
		began := time.Now()
		if a.Do("BF.MERGE", "f", "g").String() == forwarded {
			a = b
			a.Script("BF.MERGE f g -> +OK")
		}
		a.Script("BF.MADD f x y z -> [:0 :0 :1]\nBF.ADD g z -> :1")
		if took := time.Since(began); took > reviewPeriod {
			t.Errorf("it took %v", took)
		}
		time.Sleep(longEnough)
		a.expectInSync(a)
	})
}

func TestABackupHasAFilterThatIsReplacedWhileItIsTaken(t *testing.T) {
	inCluster(t, func(t *testing.T, a, b *node) {
		backup, err := b.owner.BeginBackup(t.Context())
		testkit.Must(t, err)
		snapshot, err := b.engine.Snapshot(t.Context(), engine.Everything)
		testkit.Must(t, err)
		defer snapshot.Close()
		id := catalog.IDOf(a.record("f"))
		a.Script("BF.ADD new y -> :1\nRENAME new f -> +OK")

		var file bytes.Buffer
		options := wal.Options{FS: testkit.NewDisk(), Dir: "/restored", MaxMemory: 1 << 20, Logger: testkit.Quiet}
		testkit.Must(t, backup.Cover(t.Context(), snapshot))
		testkit.Must(t, backup.Write(t.Context(), &file))
		testkit.Must(t, wal.Install(options, &file))
		restored, err := wal.Open(options, wal.Only(id))
		testkit.Must(t, err)
		testkit.Equal(t, len(restored.Filters()), 1)
		testkit.Must(t, restored.Close())
	})
}

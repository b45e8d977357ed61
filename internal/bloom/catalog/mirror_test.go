package catalog_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestAMirrorGetsAddsUntilItIsRenamedOrDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start(t, testkit.NewDisk(), nil).Script(`
			BF.RESERVE new 1e-9 2 MIRROR old         -> -ERR not found: the filter 'old'…
			BF.MADD old before again                 -> [:1 :1]
			BF.RESERVE new 1e-9 2 MIRROR old         -> +OK
			BF.RESERVE two 1e-9 2 MIRROR old         -> -ERR 'old' has a mirror, 'new'…
			BF.RESERVE two 1e-9 2 MIRROR new         -> -ERR 'new' is itself a mirror…
			BF.MERGE old old                         -> -ERR 'old' has a mirror, 'new'…
			BF.ADD old again                         -> :0
			EXPIRE new 1000                          -> :1
			BF.INSERT old ITEMS a b c                -> [:1 :1 :1]
			BF.ADD new own                           -> :1
			BF.EXISTS old own                        -> :0
			BF.MEXISTS new before again a b c        -> [:0 :1 :1 :1 :1]
			RENAME new aside                         -> +OK
			RENAME aside new                         -> +OK
			BF.MADD old d                            -> [:1]
			BF.MADD old e                            -> [:1]
			BF.MEXISTS new d e                       -> [:0 :0]
			BF.RESERVE two 1e-9 1 EXPANSION 0 NONSCALING MIRROR old -> +OK
			BF.ADD old f                             -> :1
			BF.ADD old g                             -> -ERR nothing was added, since the filter's mirror failed…
			BF.EXISTS old g                          -> :0
			DEL two                                  -> :1
			BF.ADD two other                         -> :1
			BF.ADD old g                             -> :1
			BF.EXISTS two g                          -> :0
			MULTI                                    -> +OK
			BF.ADD old h                             -> +QUEUED
			BF.RESERVE three 1e-9 9 WINDOW 1000 MIRROR old -> +QUEUED
			BF.ADD old i                             -> +QUEUED
			RENAME three old                         -> +QUEUED
			BF.MEXISTS old h i                       -> +QUEUED
			EXEC                                     -> [:1 +OK :1 +OK [:0 :1]]`)
	})
}

func TestAMirrorGetsTheAddsThatRaceAChangeToItsKey(t *testing.T) {
	for name, change := range map[string][]string{"old": {"RENAME", "new", "old"}, "new": {"EXPIRE", "new", "100"}} {
		synctest.Test(t, func(t *testing.T) {
			f := start(t, testkit.NewDisk(), nil)
			f.Script("BF.ADD old x -> :1\nBF.RESERVE new 0.01 10 MIRROR old -> +OK")
			release, changer, adder := f.HoldCommits(), f.Dial(), f.Dial()
			changer.Send(testkit.Request(change...))
			synctest.Wait()
			adder.Send(testkit.Request("BF.ADD", "old", "y"))
			synctest.Wait()
			release()
			changer.Receive()
			adder.Expect(":1")
			f.Script("BF.MEXISTS " + name + " x y -> [:0 :1]")
		})
	}
}

func TestAMirrorGetsAddsAfterACrashWhileTheKeysLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := testkit.NewDisk()
		start(t, disk, nil).Script("BF.ADD old x -> :1\nBF.RESERVE new 0.01 10 MIRROR old -> +OK")
		check := func() {
			loads := make(chan struct{})
			f := start(t, disk.AfterPowerCut(0, 0), loads)
			f.Script("BF.ADD old y -> :1")
			close(loads)
			synctest.Wait()
			f.Script("BF.ADD old z -> :1\nBF.MEXISTS new x y z -> [:0 :1 :1]")
		}
		check()
		disk = disk.AfterPowerCut(0, 0)
		f := start(t, disk, nil)
		f.Script("BF.RESERVE garbage 0.01 100000 -> +OK\nDEL garbage -> :1")
		time.Sleep(2 * time.Second)
		testkit.Equal(t, f.Info("filters_snapshots"), "1")
		check()
	})
}

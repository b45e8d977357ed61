package catalog_test

import (
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/nextid-project/nextid/internal/testkit"
)

// exec sends a transaction, and leaves its last reply to be read.
func exec(c *testkit.Conn, commands ...[]string) {
	c.Do("MULTI")
	for _, words := range commands {
		c.Do(words...)
	}
	c.Send(testkit.Request("EXEC"))
	synctest.Wait()
}

func TestATransactionHoldsUpOnlyTheBitsThatItUses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, testkit.NewDisk(), nil)
		f.Script("SETBIT b 0 0 -> :0")
		release, slow := f.HoldCommits(), f.Dial()
		exec(slow, []string{"SET", "k", "w"}, []string{"SETBIT", "b", "1", "1"}, []string{"GETBIT", "b", "2"})
		f.Script("SETBIT b 3 1 -> :0\nGETBIT b 3 -> :1")
		var later []*testkit.Conn
		for _, words := range [][]string{
			{"GETBIT", "b", "1"}, {"SETBIT", "b", "1", "0"}, {"SETBIT", "b", "2", "1"}, {"BITCOUNT", "b"},
		} {
			c := f.Dial()
			c.Send(testkit.Request(words...))
			synctest.Wait()
			later = append(later, c)
		}
		release()
		slow.Expect("[+OK :0 :0]")
		for i, want := range []string{":1", ":1", ":0", ":2"} {
			later[i].Expect(want)
		}
		f.Script("GET b -> $0")
	})
}

func TestABitmapThatReplacesAnotherIsWholeAfterAPowerCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := testkit.NewDisk()
		f := start(t, disk, nil)
		exec(f.Conn, []string{"SETBIT", "next", "9", "1"}, []string{"RENAME", "next", "live"})
		f.Expect("[:0 +OK]")
		start(t, disk.AfterPowerCut(0, 0), nil).Script("GETBIT live 9 -> :1")
	})
}

func TestATransactionMayReadOnlySoMuchOfABitmap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, testkit.NewDisk(), nil)
		var commands [][]string
		for bit := range 2000 {
			commands = append(commands, []string{"SETBIT", "b", strconv.Itoa(bit), "1"})
		}
		exec(f.Conn, append(commands, []string{"BITCOUNT", "b"})...)
		f.Expect("… :0 :2000]")

		f.Script("SETBIT b 400000000 1 -> :0")
		exec(f.Conn, slices.Repeat([][]string{{"GET", "b"}}, 30)...)
		f.Expect("-ERR the transaction reads a large bitmap too many times…")
	})
}

func TestOnlyReadsOfLongRangesPayForATransactionsChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, testkit.NewDisk(), nil)
		alternate := func(times int, read ...string) {
			f.Do("DEL", "b")
			var commands [][]string
			for bit := range times {
				commands = append(commands, []string{"SETBIT", "b", strconv.Itoa(bit), "1"}, read)
			}
			exec(f.Conn, commands...)
		}
		alternate(9000, "BITCOUNT", "b")
		f.Expect("… :0 :8999 :0 :9000]")
		alternate(9000, "STRLEN", "b")
		f.Expect("… :0 :1125]")
		alternate(9000, "BITCOUNT", "b", "-2", "-1")
		f.Expect("… :0 :15 :0 :16]")
		alternate(4500, "BITCOUNT", "b", "1", "-1")
		f.Expect("… :0 -ERR the transaction reads a large bitmap too many times; divide it]")
	})
}

func TestACountFollowsChangesThatAreMadeOrUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, testkit.NewDisk(), nil)
		f.Script("SETBIT b 0 1 -> :0")
		count := []string{"BITCOUNT", "b"}
		exec(f.Conn,
			[]string{"SETBIT", "b", "0", "0"}, count, []string{"SETBIT", "b", "0", "1"}, count,
			[]string{"SETBIT", "b", "9", "1"}, count, []string{"SET", "k", "v"}, count,
			[]string{"SETBIT", "b", "9", "0"}, count)
		f.Expect("[:1 :0 :0 :1 :0 :2 +OK :2 :1 :1]")

		// The slow transaction keeps the claims alive while the next one fails.
		release, slow, last := f.HoldCommits(), f.Dial(), f.Dial()
		exec(slow, []string{"SET", "k", "w"}, []string{"SETBIT", "b", "20", "1"})
		exec(f.Conn, []string{"SETBIT", "b", "4000000000", "1"}, []string{"GET", "b"})
		exec(last, count, []string{"STRLEN", "b"})
		release()
		slow.Expect("[+OK :0]")
		f.Expect("-ERR a reply may have…")
		last.Expect("[:2 :3]")
	})
}

func TestABitmapThatDoesNotFitIsCalledABitmap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, err := open(t, testkit.NewDisk(), 2500, nil)
		testkit.Must(t, err)
		f.Script(`
			SETBIT b 0 1     -> :0
			SETBIT b 90000 1 -> -OOM the bitmap needs…
			SETBIT c 0 1     -> -OOM the bitmap needs…
			BF.ADD f x       -> -OOM the filter needs…`)
	})
}

func TestAConnectionMayBeginWithAPipeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, testkit.NewDisk(), nil)
		f.Script("SETBIT b 1 1 -> :0\nBF.ADD f x -> :1")
		for _, request := range []string{"GETBIT b 1\r\n", "BF.EXISTS f x\r\n"} {
			c := f.Dial()
			c.Send(request + request)
			c.Expect(":1", ":1")
		}
	})
}

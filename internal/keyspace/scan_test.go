package keyspace

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

func (f fixture) scan(cursor uint64, count int) (names []string, next uint64) {
	f.view(func(tx *Tx) {
		names = nil
		next = tx.Scan(cursor, count, func(name string, _ Kind) { names = append(names, name) })
	})
	return names, next
}

func TestScanVisitsOnceEachKeyThatStays(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f fixture) {
		want := []string{""} // Its hash is 0.
		for i := range 600 {
			want = append(want, fmt.Sprint("stays", i))
		}
		slices.Sort(want)
		f.do(func(tx *Tx) {
			for _, name := range want {
				tx.Engine.Fail(tx.Put([]byte(name), Record{Kind: String}))
			}
		})
		f.put("expired", Record{Deadline: f.in(time.Second)})
		pass(time.Minute)
		for _, count := range []int{1, 10, 256, 400, math.MaxInt} {
			var got []string
			for cursor, round := uint64(0), 0; cursor != 0 || round == 0; round++ {
				var names []string
				names, cursor = f.scan(cursor, count)
				if len(names) > count || round > 2*len(want) {
					t.Fatalf("%d names in round %d of a scan by %d", len(names), round, count)
				}
				isPassing := func(name string) bool { return strings.HasPrefix(name, "passing") }
				got = append(got, slices.DeleteFunc(names, isPassing)...)
				f.put(fmt.Sprint("passing", round+1), Record{})
				f.do(func(tx *Tx) { tx.Delete(fmt.Append(nil, "passing", round)) })
			}
			slices.Sort(got)
			testkit.Equal(t, fmt.Sprint(got), fmt.Sprint(want))
		}
	})
}

func TestScanKeepsNamesWithOneHashTogether(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f fixture) {
		record := string(Record{Kind: String}.Encode())
		f.store.Put(keyAt(5)+"a", record, keyAt(5)+"b", record, keyAt(5)+"c", record, keyAt(cursorLimit-1)+"d", record)
		testkit.Equal(t, fmt.Sprint(f.scan(0, 1)), fmt.Sprint("[a b c] ", cursorLimit-1))
		testkit.Equal(t, fmt.Sprint(f.scan(cursorLimit-1, 1)), "[d] 0")
		testkit.Equal(t, fmt.Sprint(f.scan(math.MaxUint64, 1)), "[] 0")
	})
}

func TestCountHasAllThatTheTransactionSees(t *testing.T) {
	for _, isLoaded := range []bool{false, true} {
		inBubble(t, Options{}, func(t *testing.T, f fixture) {
			old, reserved := Record{Kind: String}.Encode(), Record{Reserved: 1}.Encode()
			f.store.Put(KeyOf("old"), string(old), KeyOf("reserved"), string(reserved))
			if isLoaded {
				f.load()
			}
			f.put("a", Record{})
			_, err := f.Engine.Try(engine.ReadWrite, func(inner *engine.Tx) error {
				var tx Tx
				tx.Begin(f.Keyspace, inner)
				inner.Fail(tx.Put([]byte("unsynced"), Record{Kind: String}))
				return tx.Finish()
			})
			testkit.Must(t, err)
			var durable, before, after int64
			f.view(func(tx *Tx) { durable = tx.Count() })
			f.do(func(tx *Tx) {
				before = tx.Count()
				tx.Delete(a)
				after = tx.Count()
			})
			testkit.Equal(t, [3]int64{durable, before, after}, [3]int64{2, 3, 2})
		})
	}
}

package keyspace

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

var (
	a, b       = []byte("a"), []byte("b")
	errRefused = errors.New("the type refuses")
)

func TestKeyLastsToItsDeadlineAndGrace(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f fixture) {
		f.put("a", Record{Deadline: f.in(time.Second)})
		f.put("b", Record{Deadline: f.in(time.Second), Tag: 1, Grace: 1})
		pass(time.Second - time.Millisecond)
		for _, want := range [][2]bool{{true, true}, {false, true}, {false, false}} {
			pass(time.Millisecond)
			testkit.Equal(t, [2]bool{f.get("a").Exists(), f.get("b").Exists()}, want)
		}
		testkit.Equal(t, f.isStored("a"), true)
	})
}

func TestWithSkewAKeyIsRemovedBeforeItIsCalledExpired(t *testing.T) {
	inBubble(t, Options{ClockSkew: 250}, func(t *testing.T, f fixture) {
		deadline := f.in(time.Second)
		f.put("a", Record{Deadline: deadline})
		testkit.Equal(t, f.IsBefore(deadline, time.Now().Add(749*time.Millisecond)), true)
		testkit.Equal(t, f.IsBefore(deadline, time.Now().Add(750*time.Millisecond)), false)
		pass(2 * time.Second)
		testkit.Equal(t, f.get("a").Exists(), false)
		testkit.Equal(t, f.isStored("a"), false)
	})
}

func TestKeyDoesNotSeemExpiredWhileItsDeadlineIsBeingRemoved(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f fixture) {
		f.put("a", Record{Deadline: f.in(time.Second)})
		_, err := f.Engine.Try(engine.ReadWrite, func(inner *engine.Tx) error { // Nobody asks for its sync.
			var tx Tx
			tx.Begin(f.Keyspace, inner)
			tx.SetDeadline(a, Never)
			return tx.Finish()
		})
		testkit.Must(t, err)
		pass(2 * time.Second)
		testkit.Equal(t, f.get("a").Exists(), true)
	})
}

func TestPutCopiesItsValue(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f fixture) {
		f.do(func(tx *Tx) {
			buffer := []byte("1")
			tx.Engine.Fail(tx.Put(buffer, Record{Kind: String, Value: buffer}))
			buffer[0] = '2'
			testkit.Equal(t, tx.Changes()[0].Name+string(tx.Changes()[0].New.Value), "11")
		})
		testkit.Equal(t, string(f.get("1").Value), "1")
	})
}

func TestBadKeysFailTheTransaction(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f fixture) {
		put := func(name string) error {
			return f.Update(t.Context(), func(tx *Tx) error { return tx.Put([]byte(name), Record{Kind: String}) })
		}
		testkit.Is(t, put(strings.Repeat("x", MaxName+1)), ErrNameTooLong)
		testkit.Equal(t, len(f.store.All(Range)), 0)
		testkit.Must(t, put(strings.Repeat("x", MaxName)))
		f.store.Put(KeyOf("a"), "\x09")
		testkit.Equal(t, fmt.Sprint(put("a")), `the record of the key "a" is damaged`)
	})
}

func TestRename(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f fixture) {
		f.start()
		deadline := f.in(time.Minute)
		f.put("a", Record{Value: a, Deadline: deadline, Tag: 7, Grace: 9})
		f.put("b", Record{Value: b, Deadline: f.in(time.Second)})
		f.do(func(tx *Tx) { tx.Engine.Fail(errors.Join(tx.Rename(a, a), tx.Rename(a, b))) })
		pass(2 * time.Second)
		got := f.get("b")
		want := Record{Kind: String, Value: a, Deadline: deadline, Revision: got.Revision}
		testkit.Equal(t, fmt.Sprint(got), fmt.Sprint(want))
		testkit.Equal(t, f.isStored("a"), false)
		f.hasSize(1, 1)
		pass(time.Minute)
		f.hasSize(0, 0)
	})
}

func TestReservationStaysWithTheName(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f fixture) {
		until := f.in(time.Minute)
		f.Register(Sequence, Type{Changing: func(_ *Tx, c *Change) {
			if c.Old.Kind == Sequence && c.New.Kind != Sequence {
				c.New.Reserved = until
			}
		}})
		f.start()
		f.put("a", Record{Kind: Sequence, Value: []byte("state")})
		f.do(func(tx *Tx) { tx.Engine.Fail(tx.Rename(a, b)) })
		testkit.Equal(t, f.get("a").Exists(), false)
		testkit.Equal(t, f.get("b").Reserved, Never)
		f.hasSize(1, 0)

		f.put("a", Record{Kind: Sequence, Value: []byte("again"), Deadline: f.in(time.Second)})
		testkit.Equal(t, string(f.get("a").Value), "again")
		testkit.Equal(t, f.get("a").Reserved, until)
		pass(30 * time.Second)
		testkit.Equal(t, f.isStored("a"), true)
		pass(31 * time.Second)
		testkit.Equal(t, f.isStored("a"), false)
		f.hasSize(1, 0)
	})
}

func TestTypeRules(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f fixture) {
		var judged []string
		f.Register(Sequence, Type{
			Text: func(_ *Tx, name []byte, _ Record) []byte { return name },
			Overwrite: func(_ *Tx, name []byte, _ Record, from []byte) (bool, error) {
				return true, fmt.Errorf("%s<%s", name, from)
			},
			Finish: func(_ *Tx, changes []Change) error {
				for _, c := range changes {
					judged = append(judged, fmt.Sprint(c.Name, c.Cause))
				}
				if len(changes) > 2 {
					return errRefused
				}
				return nil
			},
		})
		f.put("b", Record{Value: []byte("text")})
		f.put("a", Record{Kind: Sequence, Deadline: f.in(time.Minute)})
		f.do(func(tx *Tx) {
			testkit.Equal(t, string(tx.Text(a, tx.Get(a)))+string(tx.Text(b, tx.Get(b))), "atext")
			testkit.Equal(t, tx.HasText(Record{Kind: Filter}), false)
			testkit.Equal(t, fmt.Sprint(tx.Put(a, Record{Kind: String}), tx.Rename(b, a)), "a< a<b")
			tx.Amend(a, tx.Get(a), false)
			tx.SetDeadline(b, Never)
		})
		testkit.Equal(t, strings.Join(judged, " "), fmt.Sprintf("a%d a%d b%d", ByPut, ByAmend, BySetDeadline))

		testkit.Is(t, f.Update(t.Context(), func(tx *Tx) error {
			tx.Delete(a)
			tx.Delete(b)
			return tx.Put(a, Record{Kind: String})
		}), errRefused)
		f.hasSize(2, 1)
		pass(2 * time.Minute)
		f.put("a", Record{}) // An expired key has no say.
		testkit.Equal(t, f.get("a").Kind, String)
	})
}

func TestReadAllocatesNothing(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f fixture) {
		f.put("a", Record{Value: a, Deadline: f.in(time.Hour)})
		var tx Tx
		get := func(inner *engine.Tx) error {
			tx.Begin(f.Keyspace, inner)
			if !tx.Get(a).Exists() {
				return errRefused
			}
			return tx.Finish()
		}
		testkit.Equal(t, testing.AllocsPerRun(100, func() {
			_, err := f.Engine.Try(engine.ReadOnly, get)
			testkit.Must(t, err)
		}), 0)
	})
}

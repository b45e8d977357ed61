package keyspace

import (
	"cmp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/testkit"
)

// A fixture is a Keyspace on a fake clock. It is neither loaded nor started.
type fixture struct {
	*Keyspace
	t     *testing.T
	store enginetest.Subject
}

func inBubble(t *testing.T, options Options, test func(*testing.T, fixture)) {
	synctest.Test(t, func(t *testing.T) {
		options.Clock, options.Logger = clock.New(clock.Machine{}), testkit.Quiet
		options.Clock.Resume(clock.Reading{})
		options.Engine = enginetest.Local(t, options.Clock)
		synctest.Wait() // Once the table is loaded, no read of a key is a prefetch.
		test(t, newFixture(t, options))
	})
}

func newFixture(t *testing.T, options Options) fixture {
	f := fixture{New(options), t, enginetest.Subject{Engine: options.Engine, T: t}}
	t.Cleanup(func() { testkit.Must(t, f.Close()) })
	return f
}

func (f fixture) load() {
	f.t.Helper()
	testkit.Must(f.t, <-f.Load(f.t.Context(), func(string, Record) {}))
}

func (f fixture) start() {
	f.load()
	f.Start()
}

func (f fixture) do(fn func(*Tx)) {
	f.t.Helper()
	testkit.Must(f.t, f.Update(f.t.Context(), func(tx *Tx) error {
		fn(tx)
		return nil
	}))
}

func (f fixture) view(fn func(*Tx)) {
	f.t.Helper()
	testkit.Must(f.t, f.Engine.View(f.t.Context(), func(inner *engine.Tx) error {
		var tx Tx
		tx.Begin(f.Keyspace, inner)
		fn(&tx)
		return tx.Finish()
	}))
}

// put makes the record a String, unless it has a Kind.
func (f fixture) put(name string, record Record) {
	f.t.Helper()
	record.Kind = cmp.Or(record.Kind, String)
	f.do(func(tx *Tx) { tx.Engine.Fail(tx.Put([]byte(name), record)) })
}

func (f fixture) get(name string) (record Record) {
	f.t.Helper()
	f.view(func(tx *Tx) { record = tx.Get([]byte(name)) })
	return record
}

func (f fixture) isStored(name string) bool { return f.store.Get(KeyOf(name)).Exists() }

func (f fixture) in(d time.Duration) Time { return f.Clock.Now() + clock.Of(d) }

func (f fixture) hasSize(keys, expiring int64) {
	f.t.Helper()
	gotKeys, gotExpiring := f.Size()
	testkit.Equal(f.t, [2]int64{gotKeys, gotExpiring}, [2]int64{keys, expiring})
}

// pass moves the clock on, and lets all that is due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

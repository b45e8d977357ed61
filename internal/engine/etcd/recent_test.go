package etcd

import (
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
)

// keepRecent makes the last batch's entries count as fresh, however slow the machine is. No update may be running.
func keepRecent(e *Engine) {
	e.recent.writtenAt, e.recent.lostRace = time.Now().Add(time.Hour), time.Time{}
}

func TestAHotKeyIsReadOnlyOnceInAStreak(t *testing.T) {
	s := newServer(t, testetcd.Start(t))
	var runs int
	for range 2 * (longestStreak + 1) {
		s.Do(func(tx *engine.Tx) {
			runs++
			enginetest.Add(tx, "count", 1)
		})
		keepRecent(s.engine)
	}
	s.Holds("count=34", "count")
	testkit.Equal(t, runs, 2*(longestStreak+1)+2)
}

func TestNoOutcomeRestsOnAnEntryThatWasOnlyAssumed(t *testing.T) {
	etcd := testetcd.Start(t)
	s, other := newServer(t, etcd), newServer(t, etcd)
	for name, use := range map[string]func(*engine.Tx){
		"a read":             func(*engine.Tx) {},
		"a write of it":      func(tx *engine.Tx) { tx.Put("a", nil) },
		"a write of another": func(tx *engine.Tx) { tx.Put("b", nil) },
		"a non-atomic write": func(tx *engine.Tx) { tx.Put("b", nil); tx.AllowSplit() },
	} {
		s.Put("a", "stale")
		keepRecent(s.engine)
		other.Put("a", "fresh")
		var seen string
		s.Do(func(tx *engine.Tx) {
			seen = string(tx.Get("a").Value)
			use(tx)
		})
		if seen != "fresh" {
			t.Errorf("%s saw %q", name, seen)
		}
	}
}

func TestACommitWithNoReadChecksTheGuard(t *testing.T) {
	etcd := testetcd.Start(t)
	e, refusal := openGuarded(t, etcd)
	add := func() error {
		keepRecent(e)
		return e.Update(t.Context(), func(tx *engine.Tx) error { enginetest.Add(tx, "count", 1); return nil })
	}
	testkit.Must(t, add())
	refusal.Store(&errNoAnswer)
	testkit.Is(t, add(), errNoAnswer)
	refusal.Store(new(error))
	testkit.Must(t, add())
	newServer(t, etcd).Put("restored", "")
	testkit.Is(t, add(), errUntrusted)
}

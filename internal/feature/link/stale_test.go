package link

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testpg"
)

// A frozenEngine sends no hints, and while it is frozen its reads time out.
type frozenEngine struct {
	engine.Engine
	isFrozen *atomic.Bool
}

func (frozenEngine) Watch(engine.Range, func(string)) func() { return func() {} }

func (e frozenEngine) View(ctx context.Context, fn engine.Func) error {
	if e.isFrozen.Load() {
		time.Sleep(3 * time.Second)
		return engine.ErrUnavailable
	}
	return e.Engine.View(ctx, fn)
}

func TestStaleLinkIsUsedOnlyWhileTheStoreFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world, isFrozen := collectiontest.Local(t, Collection), new(atomic.Bool)
		elsewhere := world.Client(start(t, world, Direct).Family())
		elsewhere.Multi(
			"LINK.ADD http://a ALIAS a", "LINK.ADD http://few ALIAS few MAXVISITS 9", "LINK.ADD http://gone ALIAS gone")
		world.Engine = frozenEngine{world.Engine, isFrozen}
		l := start(t, world, func(records *collection.Collection) Finder { return Cached(records, 1<<20, time.Minute) })
		find := func(key string) string {
			f, err := l.Finder.find(key, time.Now())
			if err != nil {
				return "503"
			}
			return f.url
		}
		testkit.Equal(t, find("a")+find("few")+find("gone"), "http://ahttp://fewhttp://gone")

		elsewhere.Multi("LINK.SET a http://b", "LINK.DEL gone")
		time.Sleep(freshFor)
		testkit.Equal(t, find("a")+find("gone"), "http://b")
		readAt := time.Now()

		isFrozen.Store(true)
		testkit.Equal(t, find("few"), "503")
		for time.Since(readAt) < time.Minute {
			began := time.Now()
			testkit.Equal(t, find("a"), "http://b")
			if time.Since(began) > stalePatience {
				t.Errorf("a visitor waited for %v", time.Since(began))
			}
			time.Sleep(time.Second)
		}
		testkit.Equal(t, find("a"), "503")
	})
}

func TestTidyingKeepsTheCount(t *testing.T) {
	url := collectiontest.Postgres(t, Collection, tablesAt).URL
	const spread = "INSERT INTO nextid.link_counts VALUES (0, 5), (1, 3), (2, -1);"
	rows, err := testpg.Query(url, spread+Tables().Tidy+"; TABLE nextid.link_counts")
	testkit.Must(t, err)
	testkit.Equal(t, rows, "0|7")
}

package link

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/engine/table"
	"github.com/nextid-project/nextid/internal/testkit"
)

func start(t testing.TB, world *collectiontest.World, finder func(*collection.Collection) Finder) *Links {
	records := world.Open()
	options := Options{Runner: world.Runner, Finder: finder(records), Site: testSite(t), Logger: testkit.Quiet}
	l := Start(records, options)
	t.Cleanup(func() { testkit.Must(t, l.Close()) })
	return l
}

func tablesAt(engine.Engine) table.Set { return Tables() }

// visitA opens the link "a", and gives the Location, or else the status.
func (l *Links) visitA() string { return l.visit("/a") }

func (l *Links) visit(uri string) string {
	protocol, conn, request := l.Redirects().NewProtocol(), new(browser), []byte("GET "+uri+" HTTP/1.0\r\n\r\n")
	_, err := protocol.Frame(conn, request, true)
	if err == nil {
		err = protocol.Answer(conn, request)
	}
	if err != nil {
		return err.Error()
	}
	if _, rest, isRedirect := strings.Cut(conn.received, "Location: "); isRedirect {
		return strings.Fields(rest)[0]
	}
	return strings.Fields(conn.received)[1]
}

type browser struct {
	command.Conn
	received string
}

func (b *browser) Write(data []byte)             { b.received += string(data) }
func (*browser) Block() (context.Context, error) { return context.Background(), nil }
func (*browser) Now() time.Time                  { return time.Now() }
func (*browser) IsCrowded() bool                 { return false }
func (*browser) Quit()                           {}

func TestRedirectsSeeEachAcknowledgedChange(t *testing.T) {
	collectiontest.EachEngine(t, Collection, tablesAt, func(t *testing.T, world *collectiontest.World) {
		cached := func(records *collection.Collection) Finder { return Cached(records, 32<<20, time.Hour) }
		for name, finder := range map[string]func(*collection.Collection) Finder{"direct": Direct, "cached": cached} {
			l := start(t, world, finder)
			c := world.Client(l.Family())
			for _, step := range [][2]string{
				{"LINK.GET a", "404"},
				{"LINK.ADD http://a ALIAS a", "http://a"},
				{"LINK.SET a http://b", "http://b"},
				{"LINK.DEL a", "404"},
				{"LINK.ADD http://c ALIAS a MAXVISITS 1", "http://c"},
				{"LINK.GET a", "410"},
				{"LINK.DEL a", "404"},
			} {
				c.Do(step[0])
				if got := l.visitA(); got != step[1] {
					t.Errorf("%s, after %s: got %s; want %s", name, step[0], got, step[1])
				}
			}
		}
	})
}

// A scan cuts each link's key out of its entry, even in a run that is thrown away for a miss.
func TestTaggedLinkHasItsKeyBeforeItIsFetched(t *testing.T) {
	world := collectiontest.Cluster(t, Collection)()
	l := start(t, world, Direct)
	world.Client(l.Family()).Do("LINK.ADD http://a ALIAS a TAGS news")
	keys := map[string]bool{}
	testkit.Must(t, l.records.View(t.Context(), func(tx *collection.Tx) error {
		for _, entry := range taggedAfter(tx, "news", "", 10) {
			keys[entry.Key] = true
		}
		return nil
	}))
	if len(keys) != 1 || !keys[linkPrefix+"a"] {
		t.Errorf("the entries have the keys %v", keys)
	}
}

func expectVisits(t *testing.T, c *collectiontest.Client, when, want string) {
	t.Helper()
	if info := c.Do("LINK.INFO a"); info.Field("visits").Text != want {
		t.Errorf("%s: got %v; want %s visits", when, info, want)
	}
}

func expectStored(t *testing.T, e engine.Engine, want int64) {
	t.Helper()
	if stored, _, err := engine.Load[tally](t.Context(), e, visitsPrefix+"a"); stored.Count != want || err != nil {
		t.Errorf("%d visits are stored, %v; want %d", stored.Count, err, want)
	}
}

func passRounds(count time.Duration) {
	time.Sleep(count * savePeriod)
	synctest.Wait()
}

func TestInfoIsExactWhileTheDiskIsStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, clock := testkit.NewDisk(), collectiontest.NewClock()
		options := enginetest.LocalOptions(disk, clock)
		options.Timeout = 3 * savePeriod
		world := collectiontest.NewWorld(t, Collection, enginetest.OpenLocal(t, options), clock)
		l := start(t, world, Direct)
		c := world.Client(l.Family())
		c.Do("LINK.ADD http://a ALIAS a")
		l.visitA()
		expectVisits(t, c, "before a save", "1")
		passRounds(1)
		expectVisits(t, c, "after a save", "1")

		diskWorks := make(chan struct{})
		disk.BeforeSync.Store(new(func(string) { <-diskWorks }))
		for visits := 2; visits <= 10; visits++ {
			if got := l.visitA(); got != "http://a" {
				t.Errorf("visit %d gave %s", visits, got)
			}
			passRounds(1)
			expectVisits(t, c, "while nothing is saved", strconv.Itoa(visits))
		}
		close(diskWorks)
		passRounds(3)
		expectVisits(t, c, "at the end", "10")
		expectStored(t, world.Engine, 10)
	})
}

// An unluckyEngine ends an update with the next of its outcomes, if there is one, and does not apply it.
type unluckyEngine struct {
	engine.Engine
	outcomes chan engine.Outcome
}

func (e unluckyEngine) Update(ctx context.Context, fn engine.Func) error {
	if len(e.outcomes) == 0 {
		return e.Engine.Update(ctx, fn)
	}
	_, effects := new(engine.Tx).Run(readThrough{ctx: ctx, engine: e.Engine}, e.Limits(), engine.ReadWrite, 0, fn)
	effects.Hooks.End(<-e.outcomes)
	return engine.ErrUnavailable
}

type readThrough struct {
	engine.Source
	ctx    context.Context
	engine engine.Engine
}

func (r readThrough) Get(key string) (engine.Entry, error) { return engine.Get(r.ctx, r.engine, key) }
func (readThrough) CheckSize(*engine.Effects) error        { return nil }

func TestVisitsOfAFailedSaveAreKeptOnlyIfSurelyNotApplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world, outcomes := collectiontest.Local(t, Collection), make(chan engine.Outcome, 1)
		world.Engine = unluckyEngine{world.Engine, outcomes}
		l := start(t, world, Direct)
		c := world.Client(l.Family())
		c.Do("LINK.ADD http://a ALIAS a")
		for _, outcome := range []engine.Outcome{engine.Aborted, engine.Unknown} {
			outcomes <- outcome
			l.visitA()
			passRounds(1)
			expectVisits(t, c, "after a failure", "1")
			passRounds(1)
			expectStored(t, world.Engine, 1)
		}
		if lost := l.visits.lost.Load(); lost != 1 {
			t.Errorf("%d visits are counted as lost", lost)
		}
	})
}

func TestRestoredLinkHasNoneOfADeletedOnesVisits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := collectiontest.Local(t, Collection)
		l := start(t, world, Direct)
		c := world.Client(l.Family())
		c.Do("LINK.RESTORE a http://a CREATED 1000")
		l.visitA()
		passRounds(1)
		l.visitA()
		c.Multi("LINK.DEL a", "LINK.RESTORE a http://a CREATED 1000")
		expectVisits(t, c, "at once", "0")
		passRounds(1)
		expectStored(t, world.Engine, 0)
	})
}

func TestVisitIsDatedByTheServersWallClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stepped := clock.New(clock.Machine{Wall: func() time.Time { return time.Now().AddDate(0, 0, 3) }})
		stepped.Resume(clock.Reading{})
		world := collectiontest.NewWorld(t, Collection, enginetest.Local(t, stepped), stepped)
		l := start(t, world, Direct)
		c := world.Client(l.Family())
		c.Do("LINK.RESTORE a http://a")
		l.visitA()
		want := strconv.FormatInt(stepped.Wall().UnixMilli(), 10)
		testkit.Equal(t, c.Do("LINK.INFO a").Field("last_visit_ms").Text, want)
	})
}

func BenchmarkAdd(b *testing.B) {
	world := collectiontest.Local(b, Collection)
	c := world.Client(start(b, world, Direct).Family())
	url := []byte("https://example.com/a/long/address/")
	b.ResetTimer()
	c.Repeat(b, "LINK.ADD url", func(i int, words [][]byte) { words[1] = strconv.AppendInt(url, int64(i), 10) })
}

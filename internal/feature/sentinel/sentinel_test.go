package sentinel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/pubsub"
	"github.com/nextid-project/nextid/internal/testkit"
)

// detection is the longest that a sentinel takes to give up on a silent server.
const detection = probePeriod + 2*probeTimeout

// A world is servers on a fake clock, whose ports are their numbers.
type world struct {
	t         *testing.T
	sentinels []*Sentinel

	mu       sync.Mutex
	health   []Health
	isCut    map[[2]int]bool
	turnings []int
	events   [][]string
}

// A listener notes a sentinel's announcements.
type listener struct {
	*world
	server int
}

func (l listener) Deliver(_ pubsub.Kind, _ string, m pubsub.Message) {
	l.change(func() { l.events[l.server] = append(l.events[l.server], fmt.Sprintf("%s %s", m.Channel, m.Payload)) })
}

func (listener) CutOff(string) {}

func inWorld(t *testing.T, size int, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, health: make([]Health, size), isCut: map[[2]int]bool{},
			turnings: make([]int, size), events: make([][]string, size),
		}
		for i := range size {
			w.add(i)
		}
		for from, s := range w.sentinels {
			for to := range w.sentinels {
				if to != from {
					go s.Meet("", w.probe(from, to))(t.Context())
				}
			}
		}
		for _, s := range w.sentinels {
			t.Cleanup(s.Start())
		}
		time.Sleep(time.Second)
		w.change(func() { clear(w.events) })
		test(w)
	})
}

func (w *world) add(i int) {
	broker := pubsub.NewBroker()
	testkit.Must(w.t, broker.Subscribe(listener{w, i}, pubsub.Pattern, []string{"*"}))
	w.health[i] = Whole
	w.sentinels = append(w.sentinels, New(Options{
		Name: "ids", Address: Address{"h", strconv.Itoa(i)}, Broker: broker, Logger: testkit.Quiet,
		TurnAway: func() { w.change(func() { w.turnings[i]++ }) },
		Health: func() (health Health) {
			w.change(func() { health = w.health[i] })
			return health
		},
	}))
}

func (w *world) change(apply func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	apply()
}

func (w *world) probe(from, to int) Probe {
	return func(ctx context.Context) (string, error) {
		var isCut bool
		w.change(func() { isCut = w.isCut[[2]int{from, to}] })
		if isCut {
			<-ctx.Done()
			return "", ctx.Err()
		}
		reply, err := json.Marshal(w.sentinels[to].view().self)
		return string(reply), err
	}
}

func (w *world) setHealth(server int, health Health) { w.change(func() { w.health[server] = health }) }

func (w *world) isolate(server int) {
	w.change(func() {
		for other := range w.sentinels {
			w.isCut[[2]int{server, other}], w.isCut[[2]int{other, server}] = true, true
		}
	})
}

func (w *world) heal() { w.change(func() { clear(w.isCut) }) }

// namedAfter gives a character for each sentinel: the server that it names, or a dash.
func (w *world) namedAfter(wait time.Duration) (named string) {
	time.Sleep(wait)
	synctest.Wait()
	for _, s := range w.sentinels {
		if v := s.view(); v.isReady {
			named += v.master().Port
		} else {
			named += "-"
		}
	}
	return named
}

func (w *world) expectTurnings(want string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	testkit.Equal(w.t, fmt.Sprint(w.turnings), want)
}

func (w *world) expectEvents(server int, want ...string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	testkit.Equal(w.t, strings.Join(w.events[server], "\n"), strings.Join(want, "\n"))
}

func TestSilentMasterIsReplacedAndDoesNotTakeOverAgain(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		testkit.Equal(w.t, w.namedAfter(0), "000")
		w.isolate(0)
		testkit.Equal(w.t, w.namedAfter(probePeriod+probeTimeout), "000")
		testkit.Equal(w.t, w.namedAfter(probeTimeout), "011")
		w.heal()
		testkit.Equal(w.t, w.namedAfter(time.Minute), "111")
		for server := range 3 {
			w.expectEvents(server, "+sdown master ids h 0", "+switch-master ids h 0 h 1")
		}
		w.expectTurnings("[0 0 0]")
	})
}

func TestServerThatWasCutOffTakesNoClients(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.isolate(2)
		testkit.Equal(w.t, w.namedAfter(detection), "002")
		w.heal()
		testkit.Equal(w.t, w.namedAfter(time.Minute), "000")
		w.expectEvents(0)
	})
}

func TestServerWithoutTheStoreIsNamedOnlyIfAllAre(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		for server := range 3 {
			w.setHealth(server, IDsOnly)
		}
		w.namedAfter(time.Minute)
		w.expectTurnings("[0 0 0]")
		w.setHealth(2, Whole)
		testkit.Equal(w.t, w.namedAfter(2*probePeriod), "222")
		w.expectTurnings("[0 0 0]")
		w.namedAfter(time.Minute)
		w.expectTurnings("[1 1 0]")
	})
}

func TestCutOffServerSendsItsClientsAwayWhenItsIDsEnd(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.isolate(0)
		w.setHealth(0, IDsOnly)
		testkit.Equal(w.t, w.namedAfter(time.Minute), "011")
		w.expectTurnings("[0 0 0]")
		w.setHealth(0, Down)
		testkit.Equal(w.t, w.namedAfter(2*probePeriod+noticeTime), "-11")
		w.expectTurnings("[1 0 0]")
	})
}

func TestLeaveWaitsUntilAllNameAnother(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.sentinels[0].Leave()
		testkit.Equal(w.t, w.namedAfter(0), "111")
		w.expectTurnings("[1 0 0]")
	})
}

func TestSingleServerIsNamedWhileItIsReady(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.setHealth(0, Down)
		testkit.Equal(w.t, w.namedAfter(time.Minute), "-")
		w.setHealth(0, Whole)
		testkit.Equal(w.t, w.namedAfter(probePeriod), "0")
		w.expectEvents(0, "+sdown master ids h 0", "-sdown master ids h 0")
		w.expectTurnings("[0]")
	})
}

func TestStrangersAreNeverNamed(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		s := w.sentinels[0]
		w.setHealth(0, Down)
		for reply, err := range map[string]error{
			`{"name":"other","health":2}`: nil, "": ErrAbsent, "{": nil, "x": errors.ErrUnsupported,
		} {
			go s.Meet("", func(context.Context) (string, error) { return reply, err })(w.t.Context())
		}
		testkit.Equal(w.t, w.namedAfter(time.Minute), "-")
		testkit.Equal(w.t, len(s.view().others), 0)
	})
}

// Whatever the faults, each sentinel comes to name a server that it can reach and that is ready, and then keeps
// to it. Without faults in the network they all name the same.
func TestSentinelsAgreeAfterAnyFaults(t *testing.T) {
	const size = 4
	random := rand.New(rand.NewPCG(1, 2))
	inWorld(t, size, func(w *world) {
		for round := range 60 {
			w.heal()
			cuts := random.IntN(3) * random.IntN(5)
			w.change(func() {
				for range cuts {
					w.isCut[[2]int{random.IntN(size), random.IntN(size)}] = true
				}
				w.health[random.IntN(size)] = min(Whole, Health(random.IntN(4)))
			})
			named := w.namedAfter(connectTimeout + detection + time.Second)
			for range 3 {
				testkit.Equal(w.t, w.namedAfter(probePeriod), named)
			}
			for from, port := range named {
				to := int(port - '0')
				if port == '-' && w.health[from] == Down {
					continue
				}
				if w.health[to] < max(w.health[from], IDsOnly) || from != to && w.isCut[[2]int{from, to}] {
					w.t.Fatalf("round %d: named %s, with health %v and cuts %v", round, named, w.health, w.isCut)
				}
			}
			if cuts == 0 {
				testkit.Equal(w.t, named, strings.Repeat(named[:1], size))
			}
		}
	})
}

//go:build unix

package faults

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testpg"
	"github.com/nextid-project/nextid/test/harness"
)

// pastTimeouts is long enough for a server to give up on PostgreSQL, and for that to give up on a server.
const pastTimeouts = 4500 * time.Millisecond

// One of the three servers reaches the database through PgBouncer.
func TestClusterOnPostgres(t *testing.T) {
	testkit.Long(t)
	database := testpg.Start(t)
	w := &world{t: t}
	routes := []*harness.Proxy{w.proxy(database.Address), w.proxy(database.Address), w.proxy(database.Pool(t))}
	w.startEtcd(t.TempDir())
	binary, err := builtBinary()
	testkit.Must(t, err)
	for _, route := range routes {
		s := w.newServer(binary, t.TempDir(), "--postgres", testpg.URLAt(route.Address, "postgres"))
		s.serve()
		w.servers = append(w.servers, s)
	}
	faults := slices.Concat(databaseFaults(database, routes), serverFaults[:1])
	w.run(func(random *rand.Rand) { w.makeFaults(faults, random, *duration/2) }, 2, newLinks(), newJobs())
}

func databaseFaults(database *testpg.Server, routes []*harness.Proxy) []fault {
	return []fault{
		{"database killed", func(w *world, _ *rand.Rand, s, _ *server) {
			database.Kill()
			s.idTime()
			testkit.Must(w.t, database.Start())
		}},
		{"database frozen, and then a server with it", func(_ *world, _ *rand.Rand, s, other *server) {
			s.Signal(syscall.SIGSTOP) // It may hold locks on rows.
			time.Sleep(time.Second)
			database.Signal(syscall.SIGSTOP)
			time.Sleep(pastTimeouts - time.Second)
			other.idTime()
			database.Signal(syscall.SIGCONT)
			s.Signal(syscall.SIGCONT)
		}},
		{"cut off from the database", func(_ *world, random *rand.Rand, _, _ *server) {
			defer during(harness.Stall, routes[random.IntN(len(routes))])()
			time.Sleep(pastTimeouts)
		}},
		{"lost replies of the database", func(_ *world, random *rand.Rand, _, _ *server) {
			for range 8 {
				time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
				end := during(harness.LoseReplies, routes...)
				time.Sleep(30 * time.Millisecond)
				end()
			}
		}},
	}
}

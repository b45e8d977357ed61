//go:build unix

package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// pastLease is long enough for etcd to end a lease.
const pastLease = lease + time.Second

// A fault strikes a server, and perhaps another, and is over when it returns. A clock stays where it is put.
type fault struct {
	name   string
	strike func(w *world, random *rand.Rand, s, other *server)
}

var serverFaults = []fault{
	{"kill -9", func(_ *world, random *rand.Rand, s, _ *server) {
		s.Kill()
		s.stepClock(random)
		s.serve()
	}},
	{"clean restart", func(_ *world, _ *rand.Rand, s, _ *server) {
		s.Stop()
		s.serve()
	}},
	{"clock step", func(_ *world, random *rand.Rand, s, _ *server) { s.stepClock(random) }},
	{"leap forward", func(_ *world, _ *rand.Rand, s, _ *server) { s.leapForward() }},
}

var clusterFaults = append([]fault{
	{"frozen and replaced", func(_ *world, _ *rand.Rand, s, other *server) {
		used := s.idTime()
		s.Signal(syscall.SIGSTOP)
		time.Sleep(pastLease)
		other.replace(used.Add(-time.Second))
		s.Signal(syscall.SIGCONT)
	}},
	{"cut off and replaced", func(_ *world, _ *rand.Rand, s, other *server) {
		used := s.idTime()
		defer during(harness.Stall, s.toEtcd...)()
		time.Sleep(pastLease)
		other.replace(used)
		time.Sleep(time.Second)
	}},
	{"lost replies", func(_ *world, random *rand.Rand, s, _ *server) {
		for range 5 {
			time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
			end := during(harness.LoseReplies, append(s.toEtcd, s.fromPeers)...)
			time.Sleep(50 * time.Millisecond)
			end()
		}
	}},
	{"cut off from peers", func(_ *world, _ *rand.Rand, s, _ *server) {
		defer during(harness.Stall, s.fromPeers)()
		time.Sleep(time.Second)
	}},
	{"lease revoked", revokeLease},
	{"leader killed", func(w *world, _ *rand.Rand, _, _ *server) {
		leader := w.leader()
		leader.Kill()
		time.Sleep(time.Second)
		leader.start()
	}},
	{"leader frozen", func(w *world, _ *rand.Rand, _, _ *server) {
		leader := w.leader()
		leader.Signal(syscall.SIGSTOP)
		time.Sleep(pastLease)
		leader.Signal(syscall.SIGCONT)
	}},
	{"leader partitioned", func(w *world, _ *rand.Rand, _, _ *server) {
		leader := w.leader()
		for _, m := range w.members {
			m.peers.SetFor(fmt.Sprintf("X-Server-From: %x", leader.id), harness.Stall)
			defer m.peers.Set(harness.None)
		}
		leader.peers.Set(harness.Stall)
		time.Sleep(pastLease)
	}},
	{"full quota", fillQuota},
	{"all of etcd killed", func(w *world, _ *rand.Rand, _, _ *server) {
		for _, m := range w.members {
			m.Kill()
		}
		for _, m := range w.members {
			m.start()
		}
		w.leader()
	}},
}, serverFaults...)

// makeFaults makes each fault once before any again, and all at least once.
func (w *world) makeFaults(faults []fault, random *rand.Rand, duration time.Duration) {
	made := map[string]int{}
	for began := time.Now(); len(made) == 0 || time.Since(began) < duration; {
		for _, index := range random.Perm(len(faults)) {
			order := random.Perm(len(w.servers))
			time.Sleep(time.Duration(200+random.IntN(1000)) * time.Millisecond)
			faults[index].strike(w, random, w.servers[order[0]], w.servers[order[len(order)-1]])
			made[faults[index].name]++
		}
	}
	w.t.Logf("seed %d, %v: %v", *seed, duration, made)
}

func during(fault harness.Fault, proxies ...*harness.Proxy) (end func()) {
	for _, proxy := range proxies {
		proxy.Set(fault)
	}
	return func() { during(harness.None, proxies...) }
}

// idTime is the time in a new ID.
func (s *server) idTime() (at time.Time) {
	c := testkit.Dial(s.t, s.address)
	defer c.Close()
	testkit.Eventually(s.t, "an ID is issued", func() bool {
		id := c.Do("NEXTID")
		if id.Kind == '$' {
			at = time.UnixMilli(number(c.Do("DECODEID", id.Text).Field("unix_ms").Text))
		}
		return id.Kind == '$'
	})
	return at
}

// replace is a pod that dies, and comes back with an empty folder and the worst possible clock.
func (s *server) replace(clock time.Time) {
	s.Kill()
	testkit.Must(s.t, os.RemoveAll(s.dir))
	s.setClock(time.Until(clock))
	s.serve()
}

func (s *server) stepClock(random *rand.Rand) {
	offsets := []time.Duration{0, 0, -3 * time.Second, 3 * time.Second, -20 * time.Second, 20 * time.Second, -time.Hour}
	s.setClock(offsets[random.IntN(len(offsets))])
}

func (s *server) setClock(offset time.Duration) { testkit.Must(s.t, s.clock.Set(offset)) }

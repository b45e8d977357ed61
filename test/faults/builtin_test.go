//go:build unix

package faults

import (
	"flag"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/cluster/builtin"
	"github.com/nextid-project/nextid/internal/engine/etcd"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

var allBuiltIn = flag.Bool("faults.built-in", false,
	"give the cluster that runs its own etcd all its faults, for the whole duration")

const secret = "the fault run's secret"

// builtInFaults begin with those that every run makes. Each server's fromPeers is in front of its cluster port.
var builtInFaults = slices.Concat([]fault{
	{"leader's child killed", func(w *world, _ *rand.Rand, _, _ *server) { w.builtInLeader().signalChild(os.Kill) }},
	{"replaced", func(w *world, _ *rand.Rand, s, _ *server) {
		w.builtInLeader()
		s.replace(s.idTime().Add(-time.Second))
	}},
	{"leader replaced", func(w *world, _ *rand.Rand, _, _ *server) {
		leader := w.builtInLeader()
		leader.replace(leader.idTime())
	}},
	{"removed and replaced", func(w *world, _ *rand.Rand, s, _ *server) {
		w.builtInLeader()
		used := s.idTime()
		testkit.Eventually(w.t, "it is removed", func() bool {
			return s.admin("remove", s.fromPeers.Address).Wait() == 0
		})
		testkit.Equal(w.t, s.Wait(), 0)
		s.replace(used)
	}},
	{"all children killed", func(w *world, _ *rand.Rand, _, _ *server) {
		for _, s := range w.servers {
			s.signalChild(os.Kill)
		}
	}},
	{"leader's child frozen", func(w *world, _ *rand.Rand, _, _ *server) {
		leader := w.builtInLeader()
		leader.signalChild(syscall.SIGSTOP)
		time.Sleep(pastLease)
		leader.signalChild(syscall.SIGCONT)
	}},
	{"leader's server frozen", func(w *world, _ *rand.Rand, _, _ *server) {
		leader := w.builtInLeader()
		leader.Signal(syscall.SIGSTOP)
		time.Sleep(pastLease)
		leader.Signal(syscall.SIGCONT)
	}},
	{"machine frozen", func(_ *world, _ *rand.Rand, s, _ *server) {
		s.Signal(syscall.SIGSTOP)
		s.signalChild(syscall.SIGSTOP)
		time.Sleep(pastLease)
		s.signalChild(syscall.SIGCONT)
		s.Signal(syscall.SIGCONT)
	}},
	{"cluster port cut off", func(_ *world, _ *rand.Rand, s, _ *server) {
		defer during(harness.Stall, s.fromPeers)()
		time.Sleep(pastLease)
	}},
	{"cluster port loses replies", func(_ *world, random *rand.Rand, s, _ *server) {
		for range 5 {
			time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
			end := during(harness.LoseReplies, s.fromPeers)
			time.Sleep(50 * time.Millisecond)
			end()
		}
	}},
}, serverFaults, diskFaults)

func TestBuiltInCluster(t *testing.T) {
	testkit.Long(t)
	faults, lasting := builtInFaults[:2], time.Duration(0)
	if *allBuiltIn {
		faults, lasting = builtInFaults, *duration
	}
	w := newBuiltInWorld(t)
	w.run(func(random *rand.Rand) { w.makeFaults(faults, random, lasting) }, 1, w.everyWorkload()...)
}

func newBuiltInWorld(t *testing.T) *world {
	w := &world{t: t}
	binary, err := builtBinary()
	testkit.Must(t, err)
	var list []string
	for range size {
		bind := harness.Loopback(harness.FreePort())
		s := w.newServer(binary, t.TempDir(), "--cluster-bind", bind,
			"--etcd-lease", lease.String(), "--etcd-grace", "5s")
		s.fromPeers = w.proxy(bind)
		w.servers, list = append(w.servers, s), append(list, s.fromPeers.Address)
	}
	for _, s := range w.servers {
		s.args = append(s.args, "--cluster", strings.Join(list, ","),
			"--cluster-addr", s.fromPeers.Address, "--cluster-secret", secret)
		s.start()
	}
	for _, s := range w.servers {
		testkit.Must(t, s.AwaitAnswer(s.address))
	}

	// With the last node ID taken for good, a server's successor can only have its very node ID.
	admin, err := builtin.Connect(t.Context(), builtin.Settings{List: list, Secret: secret, Prefix: "/nextid/"})
	testkit.Must(t, err)
	defer admin.Close()
	client := etcd.NewClient(admin.Etcd())
	defer client.Close()
	_, err = client.Write(t.Context(), nil, []clientv3.Op{clientv3.OpPut("cluster/owners/3", "{}")})
	testkit.Must(t, err)
	return w
}

func (s *server) signalChild(signal os.Signal) { _ = s.EtcdChild().Signal(signal) } // It may have just ended.

// admin starts `nextid cluster` with the server's settings.
func (s *server) admin(args ...string) *harness.Process {
	command, err := harness.Start(nil, s.program, slices.Concat([]string{"cluster"}, args, s.args)...)
	testkit.Must(s.t, err)
	return command
}

// builtInLeader waits until all the servers are up and vote.
func (w *world) builtInLeader() (leader *server) {
	voter := regexp.MustCompile(`(?m)^(\S+) +(leader|voter) +up `)
	testkit.Eventually(w.t, "all the servers vote", func() bool {
		status := w.servers[0].admin("status")
		status.Wait()
		lines := voter.FindAllStringSubmatch(status.Output(), -1)
		for _, line := range lines {
			at := slices.IndexFunc(w.servers, func(s *server) bool { return s.fromPeers.Address == line[1] })
			if line[2] == "leader" && len(lines) == size {
				leader = w.servers[at]
				return true
			}
		}
		time.Sleep(200 * time.Millisecond)
		return false
	})
	return leader
}

//go:build unix

package faults

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
	"github.com/nextid-project/nextid/test/harness"
)

const (
	size  = 3
	lease = 2 * time.Second
	quota = 128 << 20
	// With 64 IDs a millisecond, two servers that overlap on a node ID soon collide.
	layout = "time:41,node:2,seq:6"
	// memberVariable names a config file, with which the test's own binary is a member of etcd.
	memberVariable = "FAULTS_ETCD_CONFIG"
)

// A world is the processes, and the network between them.
type world struct {
	t       *testing.T
	members []*member
	servers []*server
	admin   *clientv3.Client
}

// A process can be started again.
type process struct {
	*harness.Process
	t       *testing.T
	env     []string
	program string
	args    []string
}

type member struct {
	process
	id      uint64
	address string
	peers   *harness.Proxy // in front of its port for the other members
}

type server struct {
	process
	address, dir string
	clock        harness.Clock
	toEtcd       []*harness.Proxy
	fromPeers    *harness.Proxy
}

func (p *process) start() {
	started, err := harness.Start(p.env, p.program, p.args...)
	testkit.Must(p.t, err)
	p.Process = started
	p.t.Cleanup(func() {
		started.Kill()
		for _, alarm := range []string{"DATA RACE", "panic:", "panicked", "is blocked"} {
			if _, rest, found := strings.Cut(started.Output(), alarm); found {
				p.t.Errorf("%s said: %s%.2000s", p.program, alarm, rest)
			}
		}
	})
}

func newWorld(t *testing.T) *world {
	w := &world{t: t}
	w.startEtcd(t.TempDir())
	// One of the four node IDs is taken for good, so that a server's successor can only have its very node ID.
	_, err := w.admin.Put(t.Context(), "/nextid/cluster/owners/3", "{}")
	testkit.Must(t, err)
	w.startServers(size)
	return w
}

func newSingleWorld(t *testing.T) *world {
	w := &world{t: t}
	w.startServers(1)
	return w
}

func (w *world) startServers(count int) {
	binary, err := builtBinary()
	testkit.Must(w.t, err)
	for range count {
		w.servers = append(w.servers, w.newServer(binary, w.t.TempDir()))
	}
	for _, s := range w.servers {
		s.serve()
	}
}

func (w *world) proxy(target string) *harness.Proxy { return harness.NewProxy(w.t, target) }

func (w *world) newServer(binary, parent string, flags ...string) *server {
	port := harness.FreePort()
	s := &server{
		address: harness.Loopback(port),
		dir:     filepath.Join(parent, "data"),
		clock:   harness.ClockIn(parent),
	}
	s.fromPeers = w.proxy(s.address)
	var endpoints []string
	for _, m := range w.members {
		proxy := w.proxy(m.address)
		s.toEtcd, endpoints = append(s.toEtcd, proxy), append(endpoints, proxy.Address)
	}
	s.process = process{t: w.t, env: []string{s.clock.Variable()}, program: binary, args: []string{
		"--port", port, "--http-addr", "off", "--dir", s.dir, "--layout", layout, "--busy-poll", "0",
	}}
	if len(endpoints) > 0 {
		s.args = append(s.args, "--etcd", strings.Join(endpoints, ","), "--etcd-lease", lease.String(),
			"--etcd-grace", "5s", "--advertise", s.fromPeers.Address)
	}
	s.args = append(s.args, flags...)
	return s
}

// serve starts a server, again if need be, as a supervisor would.
func (s *server) serve() {
	var err error
	for range 3 {
		s.start()
		err = s.AwaitAnswer(s.address)
		if err == nil {
			return
		}
	}
	s.t.Fatal(err)
}

func (w *world) startEtcd(dir string) {
	var listens, initial, addresses []string
	for i := range size {
		listen := harness.Loopback(harness.FreePort())
		m := &member{address: harness.Loopback(harness.FreePort()), peers: w.proxy(listen)}
		w.members, listens, addresses = append(w.members, m), append(listens, listen), append(addresses, m.address)
		initial = append(initial, fmt.Sprintf("m%d=http://%s", i, m.peers.Address))
	}
	for i, m := range w.members {
		config := filepath.Join(dir, fmt.Sprint(i, ".yaml"))
		testkit.Must(w.t, os.WriteFile(config, fmt.Appendf(nil, memberConfig,
			i, filepath.Join(dir, fmt.Sprint(i)), m.address, listens[i], m.peers.Address,
			strings.Join(initial, ","), quota), 0o600))
		m.process = process{t: w.t, env: []string{memberVariable + "=" + config}, program: os.Args[0]}
		if *installed {
			m.process = process{t: w.t, program: "etcd", args: []string{"--config-file", config}}
		}
		m.start()
	}
	var err error
	w.admin, err = clientv3.New(clientv3.Config{Endpoints: addresses, Logger: zap.NewNop()})
	testkit.Must(w.t, err)
	w.t.Cleanup(func() { _ = w.admin.Close() })
	w.leader()
}

const memberConfig = `
name: m%d
data-dir: %s
listen-client-urls: http://%[3]s
advertise-client-urls: http://%[3]s
listen-peer-urls: http://%s
initial-advertise-peer-urls: http://%s
initial-cluster: %s
quota-backend-bytes: %d
heartbeat-interval: 50
election-timeout: 500
pre-vote: true
auto-compaction-mode: periodic
auto-compaction-retention: 30s
logger: zap
log-level: error
`

func serveAsMember(configFile string) {
	config, err := embed.ConfigFromFile(configFile)
	if err != nil {
		panic(err)
	}
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		panic(err)
	}
	panic(<-etcd.Err())
}

// leader waits until all the members are healthy.
func (w *world) leader() (leader *member) {
	testkit.Eventually(w.t, "etcd is healthy", func() bool {
		ctx, cancel := context.WithTimeout(w.t.Context(), lease)
		defer cancel()
		for _, m := range w.members {
			status, err := w.admin.Status(ctx, m.address)
			if err != nil || !testetcd.IsHealthy(m.address) {
				return false
			}
			m.id = status.Header.MemberId
			if status.Leader == m.id {
				leader = m
			}
		}
		return leader != nil
	})
	return leader
}

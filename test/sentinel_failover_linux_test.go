package test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/nextid-project/nextid/internal/syncx"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

const (
	failoverLimit = 5 * time.Second
	// frontHost is a second loopback address. Each port there is a proxy for the same port of a server.
	frontHost = "127.0.0.2"
)

// A frontedServer is reached, and reaches etcd, only through proxies.
type frontedServer struct {
	*node
	sentinelPort string
	network      []*harness.Proxy
}

func startFrontedServer(t *testing.T, cluster testCluster, nodeID int) frontedServer {
	toEtcd, sentinelPort := harness.NewProxy(t, sharedEtcd().Address), harness.FreePort()
	n := cluster.node("--etcd", toEtcd.Address, "--node-id", strconv.Itoa(nodeID),
		"--sentinel-port", sentinelPort, "--advertise", frontHost)
	s := frontedServer{n, sentinelPort, []*harness.Proxy{toEtcd}}
	for _, port := range []string{n.port, sentinelPort} {
		s.network = append(s.network, harness.NewProxyAt(t, frontHost+":"+port, harness.Loopback(port)))
	}
	n.start()
	return s
}

func (s frontedServer) freeze()    { s.Signal(syscall.SIGSTOP) }
func (s frontedServer) thaw()      { s.Signal(syscall.SIGCONT) }
func (s frontedServer) cutOff()    { s.setNetwork(harness.Stall) }
func (s frontedServer) reconnect() { s.setNetwork(harness.None) }

func (s frontedServer) setNetwork(fault harness.Fault) {
	for _, proxy := range s.network {
		proxy.Set(fault)
	}
}

// A transcript is all that a client has printed: a line for each ID, and for each error.
type transcript func() string

// lastNode is the node of the last ID after the first so many bytes, or -1.
func (printed transcript) lastNode(after int) int {
	for _, line := range slices.Backward(strings.Split(printed()[after:], "\n")) {
		if id, err := strconv.ParseInt(line, 10, 64); err == nil {
			return int(id >> 12 & 1023)
		}
	}
	return -1
}

func startGoRedisFailover(t *testing.T, password string, sentinels []string) transcript {
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: "nextid", SentinelAddrs: slices.Clone(sentinels), Password: password, SentinelPassword: password,
		ReadTimeout: 500 * time.Millisecond, DialTimeout: 2 * time.Second, DialerRetries: 1, MaxRetries: -1,
	})
	var output harness.Process // only for its buffer
	var running sync.WaitGroup
	running.Go(func() {
		for syncx.Sleep(t.Context(), 50*time.Millisecond) {
			if id, err := client.Do(t.Context(), "NEXTID").Text(); err != nil {
				fmt.Fprintln(&output, "error:", err)
			} else {
				fmt.Fprintln(&output, id)
			}
		}
	})
	t.Cleanup(func() {
		running.Wait()
		_ = client.Close()
	})
	return output.Output
}

func startSentinelClients(t *testing.T, password string, sentinels []string) map[string]transcript {
	clients := map[string]transcript{"go-redis": startGoRedisFailover(t, password, sentinels)}
	for name, words := range map[string][]string{
		"redis-py":   {"python3", "clients/sentinel.py"},
		"redis-rb":   {"ruby", "clients/sentinel.rb"},
		"ioredis":    {"node", "clients/sentinel.mjs", "ioredis"},
		"node-redis": {"node", "clients/sentinel.mjs", "node-redis"},
	} {
		p, err := harness.Start(nil, words[0], slices.Concat(words[1:], []string{password}, sentinels)...)
		testkit.Must(t, err)
		t.Cleanup(p.Kill)
		clients[name] = p.Output
	}
	t.Cleanup(func() {
		for name, printed := range clients {
			if t.Failed() {
				text := printed()
				t.Logf("%s ended with:\n%s", name, text[max(0, len(text)-300):])
			}
		}
	})
	return clients
}

// awaitClients waits until the clients all get IDs from one server, and gives its node ID.
func awaitClients(t *testing.T, clients map[string]transcript, servers []frontedServer) (named int) {
	var conns []*testkit.Conn
	for _, s := range servers {
		conns = append(conns, s.dial())
		conns[len(conns)-1].Script("AUTH secret -> +OK")
	}
	sentinel := testkit.Dial(t, harness.Loopback(servers[0].sentinelPort))
	sentinel.Script("AUTH secret -> +OK")
	testkit.Eventually(t, "all the clients use the named server", func() bool {
		port := sentinel.Do("SENTINEL", "MASTER", "nextid").Field("port").Text
		named = slices.IndexFunc(servers, func(s frontedServer) bool { return s.port == port })
		seen := map[string]int{}
		for name, printed := range clients {
			seen[name] = len(printed())
		}
		time.Sleep(200 * time.Millisecond)
		allAreThere := true
		for name, printed := range clients {
			node := printed.lastNode(seen[name])
			if node >= 0 && node != named { // A busy machine can make a switch, which leaves a client where it was.
				conns[node].Do("CLIENT", "KILL", "USER", "default")
			}
			allAreThere = allAreThere && node == named
		}
		return allAreThere
	})
	return named
}

func TestClientsFailOverBySentinel(t *testing.T) {
	t.Parallel()
	needs(t, "node-redis and ioredis: run npm install in test/clients", "node", "-e", "require.resolve('ioredis')")
	needs(t, "redis-py", "python3", "-c", "import redis")
	needs(t, "redis-rb", "ruby", "-e", "require 'redis'")
	cluster := newCluster(t, "--requirepass", "secret")
	var servers []frontedServer
	var sentinels []string
	for i := range 3 {
		servers = append(servers, startFrontedServer(t, cluster, i))
		sentinels = append(sentinels, frontHost+":"+servers[i].sentinelPort)
	}
	// The first server is named first, and its sentinel is asked first. So a client loses both at once.
	clients := startSentinelClients(t, "secret", sentinels)

	for _, fault := range []struct {
		name        string
		begin, mend func(frontedServer)
	}{
		{"a freeze", frontedServer.freeze, frontedServer.thaw},
		{"a partition", frontedServer.cutOff, frontedServer.reconnect},
		{"a clean stop", func(s frontedServer) { s.stop() }, func(s frontedServer) { s.start() }},
		{"kill -9", func(s frontedServer) { s.Kill() }, func(frontedServer) {}},
	} {
		named := awaitClients(t, clients, servers)
		began, waiting := time.Now(), map[string]int{}
		for name, printed := range clients {
			waiting[name] = len(printed())
		}
		fault.begin(servers[named])
		testkit.Eventually(t, "every client has IDs after "+fault.name, func() bool {
			for name, seen := range waiting {
				if node := clients[name].lastNode(seen); node < 0 || node == named {
					continue
				}
				delete(waiting, name)
				took := time.Since(began).Round(10 * time.Millisecond)
				t.Logf("after %s, %s took %v", fault.name, name, took)
				if took > failoverLimit {
					t.Errorf("%s took longer than %v", name, failoverLimit)
				}
			}
			return len(waiting) == 0
		})
		fault.mend(servers[named])
	}
}

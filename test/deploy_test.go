package test

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestManifestsHoldValidSettings(t *testing.T) {
	for name, setting := range map[string]string{
		"compose.yaml":    `(?m)^ +(NEXTID_\w+): (.+)$`,
		"kubernetes.yaml": `name: (NEXTID_\w+)(?:, value: "?([^"}]+))?`,
	} {
		text := readProjectFile(t, "deploy/"+name)
		var environ []string
		for _, match := range regexp.MustCompile(setting).FindAllStringSubmatch(text, -1) {
			if match[2] == "" { // It comes from a secret.
				match[2] = "the value of a secret"
			}
			environ = append(environ, match[1]+"="+strings.ReplaceAll(match[2], "$(POD_NAME)", "nextid-0"))
		}
		config, err := conf.Load(nil, environ)
		if err != nil || len(config.Warnings) > 0 || len(config.Cluster.List) != 3 ||
			config.ShutdownDelay == 0 || config.Password == "" {
			t.Errorf("%s: %q gives %+v, %v", name, environ, config, err)
		}
	}
}

func TestComposeFile(t *testing.T) {
	if _, err := exec.LookPath("docker-compose"); err != nil {
		testkit.Lacks(t, "docker-compose")
	}
	var files []string
	for i, name := range []string{"compose.yaml", "compose-postgres.yaml"} {
		files = append(files, "-f", filepath.Join(testkit.Root(), "deploy", name))
		compose := exec.Command("docker-compose", append(files, "config", "--services")...)
		compose.Env = append(os.Environ(), "NEXTID_REQUIREPASS=x", "NEXTID_CLUSTER_SECRET=x", "POSTGRES_PASSWORD=x")
		if output, err := compose.CombinedOutput(); err != nil || len(strings.Fields(string(output))) != 3+i {
			t.Errorf("%s: %v: %s", name, err, output)
		}
	}
}

// balance is a plain TCP load balancer, with no health checks.
func balance(t *testing.T, servers []*node) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	carry := func(from, to net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", servers[turn%len(servers)].address())
			if err != nil { // Only one is down at a time.
				server, err = net.Dial("tcp", servers[(turn+1)%len(servers)].address())
			}
			if err != nil {
				_ = client.Close()
				continue
			}
			go carry(client, server)
			go carry(server, client)
		}
	}()
	return listener.Addr().String()
}

func TestRollingRestartFailsNoRequest(t *testing.T) {
	t.Parallel()
	servers := threeServers(t)
	client := redis.NewClient(&redis.Options{
		Addr: balance(t, servers), MaxRetries: 100, MaxRetryBackoff: 100 * time.Millisecond,
	})
	defer client.Close()

	var done atomic.Bool
	var rounds atomic.Int64
	var seen sync.Map
	var workers sync.WaitGroup
	for worker := range 6 {
		workers.Go(func() {
			ctx, key := t.Context(), "key"+strconv.Itoa(worker)
			for ; !done.Load(); rounds.Add(1) {
				id, err1 := client.Do(ctx, "NEXTID").Int64()
				value, err2 := client.Incr(ctx, "s").Result()
				err3, err4 := client.Set(ctx, key, id, 0).Err(), client.BFAdd(ctx, "filter"+key, id).Err()
				for err4 != nil && strings.HasPrefix(err4.Error(), "UNCERTAIN") {
					err4 = client.BFAdd(ctx, "filter"+key, id).Err()
				}
				_, idRepeats := seen.LoadOrStore(id, true)
				_, valueRepeats := seen.LoadOrStore(value, true)
				if err1 != nil || err2 != nil || err3 != nil || err4 != nil || idRepeats || valueRepeats ||
					client.Get(ctx, key).Val() != strconv.FormatInt(id, 10) ||
					!client.BFExists(ctx, "filter"+key, id).Val() {
					t.Errorf("ID %d and value %d: %v, %v, %v, %v", id, value, err1, err2, err3, err4)
					done.Store(true)
				}
			}
		})
	}
	for _, n := range append(servers, nil) {
		goal := rounds.Load() + 100
		testkit.Eventually(t, "requests flow", func() bool { return rounds.Load() > goal || done.Load() })
		if n != nil {
			n.stop()
			n.start()
		}
	}
	done.Store(true)
	workers.Wait()
}

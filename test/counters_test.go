package test

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestINCRIsConsecutiveThroughAllServers(t *testing.T) {
	t.Parallel()
	servers := threeServers(t)
	for i := range 9 {
		want := strconv.Itoa(i + 1)
		servers[i%3].dial().Script("INCR n -> :" + want)
		servers[(i+1)%3].dial().Script("GET n -> $" + want)
	}
	servers[0].dial().Script(`
		SEQ.NEXT n            -> $10
		DECR n                -> -ERR the key is a sequence at 10…--counter-keys…
		SEQ.ALTER n CACHE 100 -> +OK
		INCR n                -> :11`)
	servers[1].dial().Script("INCR n -> :111")
}

// The script is what an ID generator such as Redisson's does: it reads the key, takes a block, and gives what it read.
func TestReadThenIncrementNeverGivesABlockTwice(t *testing.T) {
	t.Parallel()
	const takeBlock = "local start = redis.call('get', KEYS[1]); redis.call('incrby', KEYS[1], 10); return start"
	servers := threeServers(t)
	servers[0].dial().Script("SET plain 0 -> +OK\nSEQ.CREATE ranged -> +OK\nSET counter 0 EX 1000 -> +OK")
	for _, key := range []string{"plain", "ranged", "counter"} {
		var starts sync.Map
		var clients sync.WaitGroup
		for _, n := range servers {
			c := n.dial()
			clients.Go(func() {
				for taken := 0; taken < 40; {
					reply, err := c.Try("EVAL", takeBlock, "1", key)
					if err != nil {
						t.Error(err)
						return
					}
					if reply.Kind == '-' { // It has lost too many races.
						expectReply(t, reply, "-TRYAGAIN")
					} else if _, isRepeat := starts.LoadOrStore(reply.Text, true); isRepeat {
						t.Errorf("the block of %s from %s was given twice", key, reply.Text)
						return
					} else {
						taken++
					}
				}
			})
		}
		clients.Wait()
		servers[0].dial().Script("GET " + key + " -> $1200")
	}
}

func TestCountersAnswerAsInRedis(t *testing.T) {
	t.Parallel()
	flags := []string{"--counter-keys", "limit:*", "--counter-keys", "stock"}
	for name, servers := range map[string][]*node{
		"alone":        {startNode(t, flags...)},
		"in a cluster": threeServers(t, flags...),
	} {
		redis, random := startRedis(t), rand.New(rand.NewPCG(7, 8))
		var conns []*testkit.Conn
		for _, n := range servers {
			conns = append(conns, n.dial())
		}
		for i := range 600 {
			key := []string{"limit:a", "stock", "timed"}[random.IntN(3)]
			n := []string{"0", "1", "-3", "7", "9223372036854775807", "-9223372036854775807", "x"}[random.IntN(7)]
			requests := [][]string{
				{"SET", key, n, "EX", "1000"},
				{"INCR", key},
				{"DECR", key},
				{"INCRBY", key, n},
				{"DECRBY", key, n},
				{"GET", key},
				{"DEL", key},
			}
			script := [][]string{requests[random.IntN(len(requests))]}
			if key == "timed" {
				script = append([][]string{{"SET", key, "0", "EX", "1000", "NX"}}, script...)
			}
			for _, words := range script {
				got, want := conns[i%len(conns)].Do(words...).String(), redis.Do(words...).String()
				if got != want {
					t.Fatalf("%s: %q\n got %s\nwant %s", name, words, got, want)
				}
			}
		}
	}
}

func TestAKeyWithADeadlineIsExactThroughACrash(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.dial().Script("INCR w -> :1\nEXPIRE w 600 -> :1\nINCR w -> :2\nINCR once -> :1\nEXPIRE once 600 -> :1")
	n.Kill()
	n.start().dial().Script("INCR w -> :3\nGET once -> $1")
}

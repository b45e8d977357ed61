package test

import (
	"crypto/tls"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

func TestSentinelOfASingleServer(t *testing.T) {
	t.Parallel()
	port := harness.FreePort()
	n := startNode(t, "--sentinel-port", port, "--sentinel-name", "ids", "--clock-rollback", "refuse")
	c, listener := testkit.Dial(t, harness.Loopback(port)), testkit.Dial(t, harness.Loopback(port))
	n.dial().Script("ROLE -> [$master :0 []]\nSENTINEL MASTERS -> -ERR unknown command…\nPEER.STATUS -> -NOPERM…")
	script(c, `
		SENTINEL get-master-addr-by-name ids   -> [$127.0.0.1 $PORT]
		SENTINEL GET-MASTER-ADDR-BY-NAME other -> *-1
		SENTINEL MASTER other                  -> -ERR No such master with that name
		SENTINEL MASTERS                       -> [[$name $ids $ip $127.0.0.1 $port $PORT $flags $master …]]
		SENTINEL REPLICAS ids                  -> []
		SENTINEL SLAVES ids                    -> []
		SENTINEL SENTINELS ids                 -> []
		ROLE                                   -> [$sentinel [$ids]]
		NEXTID                                 -> -ERR unknown command…
		WATCH k                                -> -ERR unknown command…
		PUBLISH +switch-master x               -> -ERR unknown command…
		HELLO 3                                -> {…$proto :3 …$mode $sentinel …}
		SENTINEL MASTER ids                    -> {$name $ids …$num-other-sentinels $0 …}`, "PORT", n.port)
	testkit.Equal(t, c.Info("redis_mode"), "sentinel")
	testkit.Equal(t, c.Info("tcp_port"), port)
	testkit.Equal(t, c.Info("master0"), "name=ids,status=ok,address="+n.address()+",slaves=0,sentinels=1")

	listener.Script("PSUBSCRIBE * -> [$psubscribe $* :1]")
	n.dial().Script("PUBLISH +sdown forged -> :0")
	n.setClock(-day)
	listener.Expect("[$pmessage $* $+sdown $master ids 127.0.0.1 " + n.port + "]")
	c.Script("SENTINEL GET-MASTER-ADDR-BY-NAME ids -> _\nSENTINEL MASTER ids -> {…$flags $s_down,o_down,master …}")
	testkit.Equal(t, n.metric("nextid_sentinel_no_master"), 1)
	n.setClock(0)
	listener.Expect("[$pmessage $* $-sdown $master ids 127.0.0.1 " + n.port + "]")

	newNode(t, "--sentinel-port", port).refusesToStart("choose another with --sentinel-port")
}

func TestSentinelPortHasTheUsersAndTLSOfTheMainPort(t *testing.T) {
	t.Parallel()
	const rules = "user default off\nuser web on >%s +@connection +@id\n"
	pair, certFile, keyFile := selfSigned(t)
	secure := &tls.Config{RootCAs: trusting(pair)}
	port, tlsPort, users := harness.FreePort(), harness.FreePort(), tempFile(t, fmt.Sprintf(rules, "one"))
	n := startNode(t, "--sentinel-port", port, "--aclfile", users,
		"--tls-port", tlsPort, "--tls-cert-file", certFile, "--tls-key-file", keyFile)

	if reply, err := testkit.Dial(t, harness.Loopback(port)).Try("PING"); err == nil {
		t.Errorf("a client without TLS got %v", reply)
	}
	conn, err := tls.Dial("tcp", harness.Loopback(port), secure)
	testkit.Must(t, err)
	c := testkit.Wrap(t, conn)
	script(c, `
		SENTINEL MASTERS                        -> -NOAUTH…
		SUBSCRIBE +sdown                        -> -NOAUTH…
		AUTH web two                            -> -WRONGPASS…
		HELLO 3 AUTH web one                    -> {…}
		CLIENT LIST                             -> -NOPERM…
		SENTINEL GET-MASTER-ADDR-BY-NAME nextid -> [$127.0.0.1 $PORT]
		SUBSCRIBE +sdown                        -> >[$subscribe $+sdown :1]`, "PORT", tlsPort)

	rewrite(t, users, fmt.Sprintf(rules, "two"))
	n.Signal(syscall.SIGHUP)
	awaitReply(t, c, "+OK", "AUTH", "web", "two")
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: "nextid", SentinelAddrs: []string{harness.Loopback(port)}, TLSConfig: secure,
		Username: "web", Password: "two", SentinelUsername: "web", SentinelPassword: "two",
	})
	defer client.Close()
	testkit.Must(t, client.Do(t.Context(), "NEXTID").Err())
	n.stop()
	c.Expect(">[$message $+sdown $master nextid 127.0.0.1 " + tlsPort + "]")
}

func TestSentinelsTurnClientsAwayBeforeAStop(t *testing.T) {
	t.Parallel()
	cluster, ports := newCluster(t), []string{harness.FreePort(), harness.FreePort()}
	cluster.start() // The oldest has no sentinel.
	first := cluster.start("--sentinel-port", ports[0], "--shutdown-delay", "1h")
	second := cluster.start("--sentinel-port", ports[1], "--sentinel-announce", "localhost")
	client, asker := first.dial(), testkit.Dial(t, harness.Loopback(ports[0]))
	client.Int("NEXTID")
	testkit.Eventually(t, "the sentinels have met", func() bool {
		return strings.Contains(asker.Do("SENTINEL", "SENTINELS", "nextid").String(),
			"$ip $localhost $port $"+ports[1]+" $flags $sentinel]")
	})
	asker.Script("SENTINEL GET-MASTER-ADDR-BY-NAME nextid -> [$127.0.0.1 $" + first.port + "]")
	listener := testkit.Dial(t, harness.Loopback(ports[1]))
	listener.Script("SUBSCRIBE +switch-master -> …")

	first.Signal(syscall.SIGTERM)
	client.ExpectEnd()
	asker.Script("SENTINEL GET-MASTER-ADDR-BY-NAME nextid -> [$localhost $" + second.port + "]")
	expectMessages(listener, "+switch-master", "nextid 127.0.0.1 "+first.port+" localhost "+second.port)
	first.dial().Int("NEXTID") // A load balancer's clients still have the delay.
}

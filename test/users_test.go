package test

import (
	"crypto/tls"
	"math/big"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

func (n *node) dialAs(user, password string) *testkit.Conn {
	n.t.Helper()
	c := n.dial()
	c.Script("AUTH " + user + " " + password + " -> +OK")
	return c
}

// reload sends SIGHUP, and waits for the log to say a text once more.
func (n *node) reload(says string) {
	n.t.Helper()
	before := strings.Count(n.Output(), says)
	n.Signal(syscall.SIGHUP)
	testkit.Eventually(n.t, "the log says "+says, func() bool { return strings.Count(n.Output(), says) > before })
}

const reloaded = "msg=reloaded"

func TestUsersOfTheManual(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--aclfile", tempFile(t, codeBlock(t, "docs/users.md", "acl")))
	admin, billing := n.dialAs("admin", "admin-secret"), n.dialAs("billing", "billing-secret")
	n.dial().Script("NEXTID -> -NOAUTH…\nAUTH any -> -WRONGPASS…\nAUTH web billing-secret -> -WRONGPASS…")
	n.dialAs("web", "web-secret").Script(`
		NEXTID            -> $…
		INCR a            -> -NOPERM User web has no permissions to run the 'incr' command
		CLIENT KILL ID 1  -> -NOPERM…
		RESET             -> +RESET
		NEXTID            -> -NOAUTH…`)
	billing.Script("NEXTID ONCE order-1 -> $…\nNEXTID ONCE order-1 -> $…")
	n.dialAs("web", "web-secret").Script("NEXTID ONCE order-1 -> -ERR the ONCE token has been used with another…")
	admin.Script(`
		SET shared:rate 5                             -> +OK
		CRON.SET billing:shared @yearly shop:mail x   -> +OK
		LINK.ADD http://a.example ALIAS shop          -> $shop`)
	theirs := admin.Do("JOB.ADD", "shop:mail", "x").Text
	ours := billing.Do("JOB.ADD", "billing:mail", "x").Text
	admin.Do("JOB.ADD", "shop:mail", "x", "AFTER", ours)
	billing.Script(`
		INCR billing:invoices                              -> :1
		GET shared:rate                                    -> $5
		INCR shared:rate                                   -> -NOPERM No permissions to access a key
		SCAN 0 MATCH billing:* COUNT 100                   -> [$0 [$billing:invoices]]
		JOB.INFO ` + theirs + `                            -> -NOPERM…
		JOB.INFO ` + ours + `                              -> […$children [] …
		JOB.ADD billing:mail x AFTER ` + theirs + `        -> -NOPERM…
		JOB.STATS -> [$blocked :0 $waiting :1 … $queues [$billing:mail […]] $cancelled :0]
		CRON.SET billing:shared @daily billing:mail x      -> -NOPERM…
		CRON.DEL billing:shared                            -> -NOPERM…
		CRON.SET billing:own @daily billing:mail x         -> +OK
		LINK.ADD http://b.example -> -NOPERM User billing has no permissions to access all keys…
		ACL LIST                                           -> -NOPERM…`)

	cli := func(user, password string) string { return "redis://" + user + ":" + password + "@" + n.address() }
	file := t.TempDir() + "/backup"
	n.exits(0, "", "backup", file, "--server", cli("backup", "backup-secret"))
	n.exits(1, "NOPERM", "backup", file+"2", "--server", cli("billing", "billing-secret"))
	password := tempFile(t, "billing-secret\n")
	n.exits(0, "", "lock", "billing:job", "--server", n.address(),
		"--user", "billing", "--requirepass-file", password, "--", "true")
	testkit.Equal(t, n.metric(`nextid_acl_denials_total{reason="auth"}`), 2)
}

// A pattern is matched against a name as the command will use it, and no listing spells a name that it leaves out.
func TestPatternsHoldForEverySpelling(t *testing.T) {
	t.Parallel()
	users := tempFile(t, "user u on nopass ~[^s]* +@all")
	n := startNode(t, "--link-base-url", "https://go.example", "--aclfile", users)
	admin, c := n.dial(), n.dialAs("u", "any")
	for _, alias := range []string{"a", "shop", "shop2", "t"} {
		admin.Do("LINK.ADD", "http://a.example", "ALIAS", alias)
		admin.Do("SERIES.CREATE", alias, "{SEQ:1}")
	}
	c.Script(`
		LINK.GET https://go.example/a                -> $http://a.example
		LINK.GET https://go.example/shop             -> -NOPERM…
		LINK.DEL %73hop                              -> -NOPERM…
		LINK.DEL /shop                               -> -NOPERM…
		LINK.RESTORE b http://b.example KIND SHARED  -> -NOPERM…
		LINK.SCAN 0 COUNT 2                          -> [$` + new(big.Int).SetBytes([]byte("t")).String() + ` [$a $t]]`)
	page := c.Do("SERIES.NAMES", "0", "COUNT", "1")
	testkit.Equal(t, page.String(), "[$"+new(big.Int).SetBytes([]byte("\x01t")).String()+" [$a]]")
	expectReply(t, c.Do("JOB.ADD", " shop", "x"), "-NOPERM")
}

func TestBadACLFileStopsTheStart(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.refusesToStart("line 2: rule 1 after the name", "--aclfile", tempFile(t, "user a on\nuser b enabled\n"))
	n.refusesToStart("line 1: the rule '-flushal'", "--aclfile", tempFile(t, "user a on +@all -flushal\n"))
}

func TestReload(t *testing.T) {
	t.Parallel()
	users, password := tempFile(t, "user a on >one ~* +@all\nuser b on >two +@all"), tempFile(t, "first")
	config := tempFile(t, "log-level info")
	n := startNode(t, "--aclfile", users, "--requirepass-file", password, "--config", config)
	a, b := n.dialAs("a", "one"), n.dialAs("b", "two")
	byDefault, worker := n.dialAs("default", "first"), n.dialAs("a", "one")
	worker.Send("JOB.CLAIM taken 1000 WAIT 60000\r\n")
	testkit.Eventually(t, "the worker waits", func() bool { return a.Info("job_waiters") == "1" })

	rewrite(t, password, "second")
	rewrite(t, config, "log-level debug\nmaxclients 99")
	rewrite(t, users, "user a on >one ~kept +@all\nuser b on >hunter2 +oops")
	n.reload("line 2: the rule '+oops'")
	testkit.Equal(t, n.metric("nextid_reload_failed"), 1)
	b.Script("ACL LOAD -> -ERR …line 2…\nCONFIG GET log-level -> [$log-level $info]")
	n.dialAs("default", "first")
	a.Script("INCR taken -> :1")

	rewrite(t, users, "user a on >new ~kept +@all")
	n.reload(reloaded)
	n.logged("settings=[maxclients]")
	testkit.Equal(t, n.metric("nextid_reload_failed"), 0)
	b.ExpectEnd()
	if reply, err := worker.TryReceive(); err == nil {
		t.Errorf("a wait that is no longer permitted got %v", reply)
	}
	a.Script("INCR taken -> -NOPERM…\nINCR kept -> :1\nCONFIG GET log-level -> [$log-level $debug]")
	byDefault.Script("PING -> +PONG\nAUTH first -> -WRONGPASS…\nAUTH second -> +OK")

	rewrite(t, users, "user c on nopass")
	a.Script("ACL LOAD -> +OK")
	a.ExpectEnd()
	if strings.Contains(n.Output(), "hunter2") {
		t.Error("a password was logged")
	}
}

func TestEmptiedFileDoesNotOpenTheServer(t *testing.T) {
	t.Parallel()
	users := tempFile(t, "user default off")
	n := startNode(t, "--aclfile", users)
	rewrite(t, users, "")
	n.reload("holds no users")
	rewrite(t, users, "user web on >secret")
	n.reload("left with no password")
	n.dial().Script("NEXTID -> -NOAUTH…")
	rewrite(t, users, "user default on nopass +@id")
	n.reload(reloaded)
	n.dial().Script("NEXTID -> $…")
}

func copyFile(t *testing.T, from, to string) {
	text, err := os.ReadFile(from)
	testkit.Must(t, err)
	rewrite(t, to, string(text))
}

func TestCertificatesAreReloaded(t *testing.T) {
	t.Parallel()
	first, certFile, keyFile := selfSigned(t)
	second, newCertFile, newKeyFile := selfSigned(t)
	dial := func(port string, pair tls.Certificate) (*testkit.Conn, error) {
		roots := trusting(pair)
		config := &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}
		conn, err := tls.Dial("tcp", harness.Loopback(port), config)
		if err != nil {
			return nil, err
		}
		return testkit.Wrap(t, conn), nil
	}
	cluster, ports := newCluster(t), []string{harness.FreePort(), harness.FreePort()}
	var servers []*node
	for _, port := range ports {
		servers = append(servers, cluster.start("--tls-port", port, "--advertise", harness.Loopback(port),
			"--tls-cert-file", certFile, "--tls-key-file", keyFile, "--tls-ca-cert-file", certFile))
	}
	early, err := dial(ports[0], first)
	testkit.Must(t, err)
	early.Script("BF.ADD f x -> :1")

	copyFile(t, newCertFile, certFile)
	servers[0].reload("private key does not match")
	_, err = dial(ports[0], first)
	testkit.Must(t, err)

	copyFile(t, newKeyFile, keyFile)
	for _, n := range servers {
		n.reload(reloaded)
	}
	early.Script("PING -> +PONG")
	if _, err := dial(ports[0], first); err == nil {
		t.Error("the old certificate is still shown")
	}
	late, err := dial(ports[1], second)
	testkit.Must(t, err)
	late.Script("BF.EXISTS f x -> :1") // The servers first connect to each other for this.
}

// The owner's file lacks one user, and gives the other more than the server that the client reaches does.
func TestForwardedRequestsHaveTheirCallersPermissions(t *testing.T) {
	t.Parallel()
	const common = "user default off\nuser admin on nopass ~* &* +@all\n"
	cluster := newCluster(t)
	owner := cluster.start("--aclfile", tempFile(t, common+"user u on nopass ~* +@all"))
	rules := common + "user u on nopass ~mine* +@all\nuser new on nopass ~mine* +@all"
	away := cluster.start("--aclfile", tempFile(t, rules))
	admin := owner.dialAs("admin", "any")
	admin.Script("BF.ADD mine x -> :1\nBF.ADD theirs x -> :1\nSET secret s -> +OK")
	job := admin.Do("JOB.ADD", "theirs", "x").Text
	// It now knows where to send those.
	away.dialAs("admin", "any").Script("BF.ADD theirs x -> :0\nBF.ADD mine x -> :0")

	for _, user := range []string{"u", "new"} {
		c := away.dialAs(user, "any")
		c.Script("BF.EXISTS mine x -> :1")
		reply, _ := transact(c, "BF.EXISTS mine x", "JOB.DEL "+job, "KEYS *",
			"EVAL return(redis.pcall([[get]],[[secret]])) 0")
		testkit.Equal(t, reply.String(),
			"[:1 -NOPERM No permissions to access a key [$mine] "+
				"-ERR ACL failure in script: No permissions to access a key]")
		c.Send("BF.EXISTS mine x\r\nBF.ADD theirs y\r\nBF.EXISTS mine x\r\n")
		c.Expect(":1", "-NOPERM…", ":1")
		// A request of this size is not relayed by itself, but forwarded along with those that follow it.
		c.Send("BF.ADD mine " + strings.Repeat("x", 5000) + "\r\nBF.ADD theirs y\r\n")
		c.Expect(":…", "-NOPERM…")
	}
	admin.Script("BF.EXISTS theirs y -> :0\nJOB.DEL " + job + " -> :1")
}

var (
	randomRules = strings.Split("on|off|>a|>b|nopass|resetpass|~a*|~b?|%R~a*|%W~a*|%W~c|%R~*|"+
		"resetkeys|&a*|&b|resetchannels|"+
		"+@all|-@all|+@read|-@read|+@write|+@write|-@write|+@string|-@string|"+
		"+@keyspace|+@fast|-@slow|-@dangerous|+@admin|-@connection|"+
		"+@pubsub|+@scripting|+@list|+get|-GET|+set|-del|+lpush|+acl|-acl/list|+config/get|skip-sanitize-payload|"+
		"(+@write ~c)|(~b? +get +mget &c +publish)|clearselectors", "|")
	randomRequests = strings.Split("GET k|SET k v|SET k v GET|MGET k k|MSET k v k v|DEL k k|"+
		"EXISTS k|TYPE k|TTL k|EXPIRE k 1|INCR k|"+
		"RENAME k k|SETNX k v|WATCH k|EVAL s 1 k x|PUBLISH k m|SUBSCRIBE k k|PSUBSCRIBE a*|"+
		"PSUBSCRIBE a1|KEYS *|DBSIZE|PING|AUTH x|"+
		"INFO|ACL LIST|ACL WHOAMI|CONFIG GET x|CLIENT ID|SLOWLOG GET", "|")
)

func randomUsers(random *rand.Rand, names []string) (file string) {
	for _, name := range names {
		file += "user " + name
		for range random.IntN(12) {
			file += " " + strings.ReplaceAll(randomRules[random.IntN(len(randomRules))], "/", "|")
		}
		file += "\n"
	}
	return file
}

func TestUsersAnswerAsRedisDoes(t *testing.T) {
	t.Parallel()
	random, names := rand.New(rand.NewPCG(1, 2)), each("u#", 100)
	file := tempFile(t, randomUsers(random, names)+"user limited on >p ~a* &a* +@all -incr\n")
	redis, ours := startRedis(t, "--aclfile", file), startNode(t, "--aclfile", file).dial()
	// These vary from run to run.
	varying := regexp.MustCompile(`\$age-seconds .*? \$entry-id|:\d{13}| script: .*`)
	same := func(words ...string) {
		t.Helper()
		got, want := ours.Do(words...).String(), redis.Do(words...).String()
		got, want = varying.ReplaceAllString(got, ""), varying.ReplaceAllString(want, "")
		if got != want {
			t.Errorf("%q:\n got %.1200s\nwant %.1200s", words, got, want)
		}
	}
	same("ACL", "LIST")
	same("ACL", "USERS")
	for i, name := range names {
		if i == len(names)/2 {
			ours.Do("HELLO", "3")
			redis.Do("HELLO", "3")
		}
		same("ACL", "GETUSER", name)
		for _, request := range randomRequests {
			words := strings.Fields(request)
			for j := range words {
				if words[j] == "k" {
					words[j] = []string{"a1", "a2", "b", "b1", "c"}[random.IntN(5)]
				}
			}
			same(append([]string{"ACL", "DRYRUN", name}, words...)...)
		}
	}
	for request := range strings.SplitSeq("ACL GETUSER x|ACL DRYRUN x GET a|ACL DRYRUN u1 x|ACL DRYRUN u1 GET|"+
		"ACL CAT x|ACL LOG x|ACL LOG -1|"+
		"SLOWLOG GET -2|SLOWLOG GET x|CLIENT KILL 127.0.0.1:1|CLIENT KILL ID 0|"+
		"CLIENT KILL ID 999999|CLIENT KILL USER x|CLIENT KILL TYPE x|"+
		"CLIENT KILL TYPE master|CLIENT KILL SKIPME x|CLIENT KILL MAXAGE x|CLIENT KILL MAXAGE 0|"+
		"CLIENT KILL a b|CLIENT KILL ID 1 TYPE|"+
		"AUTH limited x|AUTH limited p|ACL WHOAMI|GET b|GET b|INCR a|PUBLISH b m|MULTI|GET c|EXEC|EVAL return(1) 1 d|"+
		"EVAL return(redis.pcall('incr',KEYS[1])) 1 a|EVAL return(redis.call('publish','c','m')) 0|"+
		"ACL LOG|ACL LOG 1|ACL LOG RESET", "|") {
		same(strings.Fields(request)...)
	}
}

func TestCategoriesAreRedisOwn(t *testing.T) {
	t.Parallel()
	redis, ours := startRedis(t), startNode(t).dial()
	known, compared := redis.Do("ACL", "CAT").Items, 0
	categories := func(info testkit.Value) (names []string) {
		for _, item := range info.Items[6].Items {
			if slices.ContainsFunc(known, func(name testkit.Value) bool { return "@"+name.Text == item.Text }) {
				names = append(names, item.Text)
			}
		}
		slices.Sort(names)
		return names
	}
	commands := ours.Do("COMMAND").Items
	for i := 0; i < len(commands); i++ {
		name, subcommands := commands[i].Items[0].Text, commands[i].Items[9].Items
		commands = append(commands, subcommands...)
		theirs := redis.Do("COMMAND", "INFO", name).Items[0]
		if len(theirs.Items) == 0 || len(subcommands) > 0 {
			continue
		}
		compared++
		if !slices.Equal(categories(commands[i]), categories(theirs)) {
			t.Errorf("%s is in %v, and in Redis in %v", name, categories(commands[i]), categories(theirs))
		}
	}
	if compared < 80 {
		t.Errorf("only %d commands were compared", compared)
	}
}

func TestStatusPageShowsAUserOnlyItsOwn(t *testing.T) {
	t.Parallel()
	users := "user default on nopass +@id\nuser u on >p ~mine* +@all\nuser all on >p ~* +@all"
	n := startNode(t, "--aclfile", tempFile(t, users))
	admin := n.dialAs("all", "p")
	for _, name := range []string{"mine", "theirs"} {
		admin.Script(strings.ReplaceAll(`
			INCR #-sequence                      -> :1
			BF.ADD #-filter x                    -> :1
			LOCK.ACQUIRE #-lock x 600000         -> :…
			LINK.ADD http://a.example ALIAS #    -> $#
			JOB.ADD # x                          -> $…
			CRON.SET # @yearly # x               -> +OK`, "#", name))
	}
	for _, view := range []string{"sequences", "filters", "locks", "links", "queues", "schedules"} {
		testkit.Eventually(t, view+" shows the user's own", func() bool {
			body := n.view("u:p@", view)
			if strings.Contains(body, "theirs") {
				t.Fatalf("%s: %s", view, body)
			}
			return strings.Contains(body, "mine")
		})
	}
	testkit.Equal(t, n.statusOf("GET", "/", func(*http.Request) {}), 401)
	testkit.Equal(t, n.statusOf("GET", "/", func(r *http.Request) { r.SetBasicAuth("u", "wrong") }), 401)
}

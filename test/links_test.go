package test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// A linkNode is a node that also listens for browsers.
type linkNode struct {
	*node
	site string
}

func withLinks(n *node) linkNode {
	site := freeAddress()
	n.args = append(n.args, "--link-addr", site)
	return linkNode{n.start(), site}
}

type answer struct {
	status                  int
	location, caching, body string
}

// browser may send a request twice, so a test that counts visits through a fault needs a visitor.
var browser = &http.Transport{MaxIdleConnsPerHost: 32}

func (n linkNode) try(method, path string) (answer, error) {
	request, err := http.NewRequest(method, "http://"+n.site+"/"+path, nil)
	if err != nil {
		return answer{}, err
	}
	response, err := browser.RoundTrip(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	header := response.Header
	return answer{response.StatusCode, header.Get("Location"), header.Get("Cache-Control"), string(body)}, err
}

func (n linkNode) open(path string) answer {
	n.t.Helper()
	a, err := n.try(http.MethodGet, path)
	testkit.Must(n.t, err)
	return a
}

func (n linkNode) expect(method, path string, status int, location, caching string) {
	n.t.Helper()
	a, err := n.try(method, path)
	if err != nil || a.status != status || a.location != location || a.caching != caching {
		n.t.Errorf("%s /%s: got %+v, %v; want %d %q %q", method, path, a, err, status, location, caching)
	}
	if wantsPage := status >= 400 && method != http.MethodHead; wantsPage != strings.Contains(a.body, "<h1>") {
		n.t.Errorf("%s /%s: the page is %q", method, path, a.body)
	}
}

func TestLinkCommands(t *testing.T) {
	c := startNode(t, "--link-base-url", "HTTPS://Sho.rt/s", "--link-schemes", "mailto:").dial()
	key := c.Do("LINK.ADD", " HTTPS://Example.COM/a b ").Text
	if len(key) != 7 || c.Do("LINK.ADD", "https://example.com/a%20b", "NEW").Text == key {
		t.Fatalf("the key %q is not of seven characters, or NEW gave it again", key)
	}
	c.Script(strings.ReplaceAll(`
		LINK.ADD https://example.com/a%20b           -> $KEY
		LINK.FIND https://EXAMPLE.com/a%20b          -> $KEY
		LINK.FIND https://example.com/other          -> $-1
		LINK.GET KEY                                 -> $https://example.com/a%20b
		LINK.GET https://sho.rt/s/KEY?from=mail      -> $https://example.com/a%20b
		LINK.GET sho.rt/s/KEY/                       -> $https://example.com/a%20b
		LINK.DEL https://other.example/s/KEY         -> -ERR that is neither a key nor a short URL…
		LINK.DEL https://sho.rt/s/other/KEY          -> :0
		LINK.ADD https://a.example ALIAS bit.ly/abc  -> -ERR that is neither…
		LINK.INFO KEY -> [$key $KEY $url $https://example.com/a%20b $short_url $https://sho.rt/s/KEY $state $live `+
		`$kind $shared $permanent :0 $visits :0 $max_visits $-1 $created_ms :1… `+
		`$expires_ms $-1 $last_visit_ms $-1 $pass_query :0 $tags [] $visits_by_day []]
		LINK.SET KEY https://example.com/new         -> +OK
		LINK.FIND https://example.com/a%20b          -> $-1
		LINK.FIND https://example.com/new            -> $-1
		LINK.GET KEY                                 -> $https://example.com/new
		LINK.ADD https://example.com/ ALIAS KEY      -> -ERR the key 'KEY' is taken by another URL
		LINK.DEL KEY                                 -> :1
		LINK.DEL KEY                                 -> :0
		LINK.GET KEY                                 -> $-1
		LINK.INFO KEY                                -> $-1
		LINK.SET KEY https://example.com/            -> -ERR no link has the key…
		LINK.ADD https://example.com/ ALIAS KEY      -> -ERR …never used again

		LINK.ADD https://a.example ALIAS my-docs TTL 500 -> $my-docs
		LINK.ADD https://a.example alias my-docs ttl 500 -> $my-docs
		LINK.ADD https://a.example ALIAS my-docs     -> -ERR …with other options…
		LINK.ADD https://b.example ALIAS my-docs     -> -ERR …taken by another URL
		LINK.FIND https://a.example                  -> $-1
		LINK.GET MY-DOCS                             -> $-1
		LINK.DEL my-docs                             -> :1
		LINK.ADD https://b.example ALIAS my-docs     -> $my-docs
		LINK.ADD https://b.example ALIAS seven77     -> $seven77
		LINK.DEL seven77                             -> :1
		LINK.ADD https://c.example ALIAS seven77     -> $seven77
		LINK.ADD https://b.example ALIAS a/../b      -> -ERR a key must have 1 to 64…
		LINK.RESTORE t http://t EXPIRES 1900000000 -> -ERR EXPIRES takes Unix milliseconds, `+
		`and 1900000000 looks like seconds…
		LINK.RESTORE t http://t CREATED 1700000000   -> -ERR CREATED takes Unix milliseconds…
		LINK.RESTORE t http://t LASTVISIT 1700000000 -> -ERR LASTVISIT takes Unix milliseconds…
		LINK.ADD https://b.example TTL 0             -> -ERR TTL must be…
		LINK.ADD http://sho.rt./x/../s/abc           -> -ERR …own short domain…
		LINK.ADD https://sho.rt/story ALIAS story    -> $story
		LINK.ADD javascript:alert(1)                 -> -ERR the scheme 'javascript' is not allowed…
		LINK.ADD MailTo:ann@example.com ALIAS ann    -> $ann
		LINK.GET ann                                 -> $mailto:ann@example.com
		LINK.SCAN 0 MATCH *c.example                 -> [$0 [$seven77]]
		LINK.SCAN 0 MATCH my-*                       -> [$0 [$my-docs]]
		LINK.SCAN x                                  -> -ERR invalid cursor`, "KEY", key))

	deleted := c.Do("LINK.ADD", "https://example.com/gone").Text
	c.Script("LINK.DEL " + deleted + " -> :1\nLINK.FIND https://example.com/gone -> $-1")
	if c.Do("LINK.ADD", "https://example.com/gone").Text == deleted || c.Info("links") != "6" {
		t.Errorf("a deleted key came back, or there are %s links", c.Info("links"))
	}
	reply, _ := transact(c, "LINK.ADD https://t.example ALIAS t", "LINK.GET t", "LINK.DEL t")
	expectReply(t, reply, "[$t $https://t.example :1]")
}

// addLinks pipelines numbered URLs, and returns their keys.
func addLinks(c *testkit.Conn, count int) (keys []string) {
	for _, key := range repeat(c, count, numbered("LINK.ADD https://example.com/%d")) {
		keys = append(keys, key.Text)
	}
	return keys
}

func TestLinkPipelinesAndScan(t *testing.T) {
	eachDriver(t, func(t *testing.T, flag string) {
		c := startNode(t, flag).dial()
		c.Send("LINK.ADD http://a ALIAS a\r\nLINK.ADD nope\r\nLINK.SET a http://b\r\nLINK.GET a\r\n" +
			"LINK.DEL\r\nLINK.DEL a\r\nLINK.DEL a\r\nPING\r\n")
		c.Expect("$a", "-ERR the URL has no scheme…", "+OK", "$http://b", "-ERR wrong number…", ":1", ":0", "+PONG")

		unseen := map[string]bool{}
		for _, key := range addLinks(c, 700) {
			unseen[key] = true
		}
		for cursor := "0"; len(unseen) == 700 || cursor != "0"; {
			page := c.Do("LINK.SCAN", cursor, "COUNT", "97")
			for _, key := range page.Items[1].Items {
				if !unseen[key.Text] {
					t.Fatalf("%q was seen twice", key.Text)
				}
				delete(unseen, key.Text)
			}
			cursor = page.Items[0].Text
		}
		if len(unseen) > 0 {
			t.Errorf("the scan missed %d keys", len(unseen))
		}
	})
}

func TestRedirects(t *testing.T) {
	t.Parallel()
	n := withLinks(newNode(t))
	c := n.dial()
	c.Script(`
		LINK.ADD https://example.com/中?b=2&a=%20#top ALIAS plain -> $plain
		LINK.ADD https://example.com/p ALIAS moved PERMANENT -> $moved
		LINK.ADD https://example.com/o ALIAS once MAXVISITS 1 PERMANENT -> $once
		LINK.ADD https://example.com/b ALIAS brief TTL 1 -> $brief
		LINK.ADD http://localhost` + n.site[len("127.0.0.1"):] + `/plain -> -ERR …own short domain…`)
	const plain = "https://example.com/%E4%B8%AD?b=2&a=%20#top"
	n.expect("HEAD", "plain", 302, plain, "no-store")
	n.expect("GET", "plain", 302, plain, "no-store")
	n.expect("GET", "plain/?utm=http://x/y", 302, plain, "no-store")
	n.expect("GET", "moved", 301, "https://example.com/p", "public, max-age=86400")
	n.expect("HEAD", "once", 301, "https://example.com/o", "no-store")
	n.expect("GET", "once", 301, "https://example.com/o", "no-store")
	n.expect("GET", "once", 410, "", "no-store")
	n.expect("HEAD", "once", 410, "", "no-store")
	n.expect("POST", "plain", 405, "", "no-store")
	n.expect("GET", strings.Repeat("x", 17<<10), 431, "", "no-store")
	for _, path := range []string{"", "PLAIN", "metrics", "favicon.ico", "x/plain", "%3Cscript%3E"} {
		n.expect("GET", path, 404, "", "no-store")
	}
	c.Script(`
		LINK.INFO plain -> …$short_url $http://` + n.site + `/plain …$visits :2 …$last_visit_ms :1…
		LINK.INFO once  -> …$state $used_up …$visits :1 $max_visits :1 …
		LINK.GET once   -> $-1
		LINK.ADD https://example.com/o ALIAS once MAXVISITS 1 PERMANENT -> -ERR …used up…
		LINK.SET plain https://example.com/next -> +OK
		LINK.DEL moved  -> :1`)
	n.expect("GET", "plain", 302, "https://example.com/next", "no-store")
	n.expect("GET", "moved", 404, "", "no-store")
	c.Script("LINK.ADD https://example.com/q ALIAS moved -> $moved")
	c.Script("LINK.RESTORE again http://a CREATED 1000 -> :1")
	n.open("again")
	n.open("again")
	c.Script("LINK.DEL again -> :1\nLINK.RESTORE again http://a CREATED 1000 MAXVISITS 1 -> :1")
	testkit.Eventually(t, "the link expires", func() bool { return n.open("brief").status == 410 })

	n.stop()
	n.start().dial().Script(`
		LINK.INFO plain -> …$visits :3 …
		LINK.INFO moved -> …$visits :0 …
		LINK.INFO again -> …$visits :0 …
		LINK.INFO brief -> …$state $expired…`)

	raw := testkit.Dial(t, n.site)
	raw.Send("NEXTID\r\n\r\n")
	if status, _ := bufio.NewReader(raw).ReadString('\n'); !strings.Contains(status, " 400 ") {
		t.Errorf("a request that is not HTTP got %q", status)
	}
}

func TestLinksAndMaxVisitsSurviveKills(t *testing.T) {
	t.Parallel()
	const maxVisits = 2000
	n := withLinks(newNode(t))
	n.dial().Script(fmt.Sprint("LINK.ADD http://a ALIAS few MAXVISITS ", maxVisits, " -> $few"))
	var keys []string
	redirects, lost := spendVisits([]linkNode{n}, "few", func(redirects *atomic.Int64) {
		testkit.Eventually(t, "some are redirected", func() bool { return redirects.Load() > 100 })
		keys = addLinks(n.dial(), 300)
		n.Kill()
		n.start()
	})
	if redirects > maxVisits || redirects+lost < maxVisits {
		t.Errorf("%d redirects, and %d lost answers, of %d", redirects, lost, maxVisits)
	}
	c := n.dial()
	for i, key := range keys {
		expectReply(t, c.Do("LINK.GET", key), fmt.Sprint("$https://example.com/", i))
	}
}

func TestLinksInACluster(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	nodes := []linkNode{withLinks(cluster.node()), withLinks(cluster.node()), withLinks(cluster.node())}
	lists := make([]string, 2*len(nodes))
	var clients sync.WaitGroup
	for i := range lists {
		c := nodes[i%len(nodes)].dial()
		clients.Go(func() { lists[i] = strings.Join(addLinks(c, 300), " ") })
	}
	clients.Wait()
	for _, list := range lists {
		if list != lists[0] || len(list) != 300*len("1234567 ")-1 {
			t.Fatalf("two clients got other keys for the same URLs:\n%.200s\n%.200s", list, lists[0])
		}
	}

	c := nodes[0].dial()
	c.Script("LINK.ADD http://a ALIAS few MAXVISITS 200 -> $few\nLINK.ADD http://old ALIAS hot -> $hot")
	if redirects, _ := spendVisits(nodes, "few", func(*atomic.Int64) {}); redirects != 200 {
		t.Errorf("%d redirects of 200", redirects)
	}
	visits := 0
	for _, target := range []string{"http://old", "http://new"} {
		c.Script("LINK.SET http://" + nodes[1].site + "/hot " + target + " -> +OK")
		for _, n := range nodes {
			testkit.Eventually(t, "the change arrives", func() bool {
				visits++
				return n.open("hot").location == target
			})
		}
	}
	testkit.Eventually(t, "all the visits are saved", func() bool {
		return c.Do("LINK.INFO", "hot").Field("visits").Text == strconv.Itoa(visits)
	})
}

func TestLinksLeaveRoomInEtcd(t *testing.T) {
	c := newCluster(t, "--etcd-links-space", "1000").start().dial()
	c.Script(`
		LINK.ADD http://a ALIAS a -> $a
		LINK.ADD http://b ALIAS b -> $b
		LINK.ADD http://c         -> -OOM the links have used their 1000 bytes of etcd…
		LINK.FIND http://c        -> $-1
		LINK.SET a http://` + strings.Repeat("a", 100) + ` -> -OOM…
		LOCK.ACQUIRE l ann 1000   -> :1
		LINK.DEL a                -> :1
		LINK.ADD http://c ALIAS c -> $c`)
}

func TestLinksAreNotServedLongWithoutEtcd(t *testing.T) {
	t.Parallel()
	proxy := harness.NewProxy(t, sharedEtcd().Address)
	n := withLinks(clusterAt(t, proxy.Address).node())
	n.dial().Script("LINK.ADD http://a ALIAS a -> $a")
	n.expect("GET", "a", 302, "http://a", "no-store")
	proxy.Set(harness.Stall)
	testkit.Eventually(t, "the cached link is too old", func() bool {
		return n.open("a").status == http.StatusServiceUnavailable
	})
	proxy.Set(harness.None)
	testkit.Eventually(t, "it is served again", func() bool { return n.open("a").status == http.StatusFound })
}

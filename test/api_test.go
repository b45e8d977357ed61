package test

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// An apiNode is a node that also serves the HTTP API.
type apiNode struct {
	*node
	api string
}

func withAPI(n *node) apiNode {
	api := freeAddress()
	n.args = append(n.args, "--api-addr", api)
	return apiNode{n.start(), api}
}

// request takes a method, a path and perhaps a body, and headers such as "Origin: null".
// It gives the status and the body.
func (n apiNode) request(line string, headers ...string) string {
	n.t.Helper()
	parts := append(strings.SplitN(line, " ", 3), "")
	request, err := http.NewRequest(parts[0], "http://"+n.api+parts[1], strings.NewReader(parts[2]))
	testkit.Must(n.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	response, err := browser.RoundTrip(request)
	testkit.Must(n.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testkit.Must(n.t, err)
	if response.Header.Get("Cache-Control") != "no-store" {
		n.t.Errorf("the answer to %.80s may be cached", line)
	}
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", string(body)))
}

// script takes lines of "request -> answer", where # stands for digits and … for anything.
func (n apiNode) script(lines string, headers ...string) {
	n.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		request, want, _ := strings.Cut(line, " -> ")
		pattern := strings.NewReplacer("#", `\d+`, "…", ".*").Replace(regexp.QuoteMeta(strings.TrimSpace(want)))
		got := n.request(strings.TrimSpace(request), headers...)
		if !regexp.MustCompile("(?s)^" + pattern + "$").MatchString(got) {
			n.t.Errorf("%.200s with %q\n got %.300s\nwant %s", strings.TrimSpace(request), headers, got, want)
		}
	}
}

func basic(user, password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

func TestAPI(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, flag string) {
		n := withAPI(newNode(t, flag))
		n.script(`
			GET /v1/id                    -> 200 {"id":"#"}
			GET /v1/id/?format=int&_=1    -> 200 {"id":"#"}
			GET /v1/ids?COUNT=2           -> 200 {"ids":["#","#"]}
			GET /v1/ids?count=5000        -> 200 {"ids":["#",…"]}
			GET /v1/ids                   -> 400 …"the parameter count is missing"}}
			GET /v1/ids?count=100001      -> 400 {"error":{"code":"ERR",…
			GET /v1/ids?count=1&count=2   -> 400 …given twice…
			GET /v1/id?onse=1             -> 400 …unknown parameter 'onse'…
			HEAD /v1/id                   -> 405
			GET /v1/commands              -> 405 …only POST…
			GET /metrics                  -> 404 …no such route…
			GET /v1/openapi.json          -> 200 {…"openapi": "3.1.0"…"name": "count"…}
			POST /v1/commands ["nextid"]                               -> 200 {"result":"#"}
			POST /v1/commands ["INCRBY","n",9007199254740993]          -> 200 {"result":"9007199254740993"}
			POST /v1/commands ["SET","k",{"$base64":"/wA="}]           -> 200 {"result":"OK"}
			POST /v1/commands ["MGET","k","absent"]                    -> 200 {"result":[{"$base64":"/wA="},null]}
			POST /v1/commands ["BF.ADD","f","x"]                       -> 200 {"result":true}
			POST /v1/commands ["GET","f"]                              -> 409 {"error":{"code":"WRONGTYPE",…
			POST /v1/commands ["EVAL","return redis.call('GET','f')",1,"f"] -> 409 ` +
			`{"error":{"code":"WRONGTYPE","message":"Op…
			POST /v1/commands ["DECODEID","1"]                         -> 200 {"result":{"id":"1",…"seq":1}}
			POST /v1/commands ["SUBSCRIBE","c"]                        -> 400 …SUBSCRIBE is about a connection…
			POST /v1/commands ["NOPE"]                                 -> 400 …unknown command…
			POST /v1/commands NEXTID                                   -> 400 …one JSON array…
			POST /v1/commands ["ECHO","` + strings.Repeat("x", 1<<20) + `"] -> 200 {"result":"xxx…"}`)
		first := n.request("GET /v1/id?once=a")
		if first != n.request("GET /v1/id?once=a") || first == n.request("GET /v1/id?once=b") {
			t.Error("an ID does not follow its token")
		}
		n.dial().Script("GET n -> $9007199254740993")
		if count := n.metric(`nextid_api_requests_total{code="400",route="/v1/ids"}`); count != 3 {
			t.Errorf("%v bad requests were counted", count)
		}

		waiter := testkit.Dial(t, n.api)
		const claim = `["JOB.CLAIM","q",60000,"WAIT",600000]`
		const head = "POST /v1/commands HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
		waiter.Send(fmt.Sprintf(head, len(claim)) + claim)
		testkit.Eventually(t, "the claim waits", func() bool { return n.metric("nextid_connections_blocked") == 1 })
		testkit.Must(t, waiter.Close())
		testkit.Eventually(t, "the claim ends with its caller", func() bool {
			return n.metric("nextid_connections_blocked") == 0
		})
		n.stop()
	})
}

func TestAPIKeepsOtherSitesOut(t *testing.T) {
	t.Parallel()
	n := withAPI(newNode(t))
	n.dial().Script("SEQ.CREATE s -> +OK")
	for _, headers := range [][]string{
		{"Sec-Fetch-Site: cross-site"},
		{"Sec-Fetch-Site: same-site"},
		{"Origin: null"},
		{"User-Agent: Mozilla/5.0", "Accept-Language: en"},
		{"Host: rebound.example", "Sec-Fetch-Site: same-origin", "Authorization: Bearer anything"},
	} {
		n.script(`
			POST /v1/commands ["INCR","s"]          -> 403 …DENIED…
			GET /v1/id                              -> 403 …DENIED…
			GET /api/segment/get/s                  -> 403 …DENIED…
			GET /tinyid/id/nextIdSimple?bizType=s   -> 403 …DENIED…`, headers...)
	}
	n.script("GET /api/segment/get/s -> 200 1",
		"Sec-Fetch-Site: none", "User-Agent: Mozilla/5.0", "Accept-Language: en")
	n.script("GET /api/segment/get/s -> 200 2", "User-Agent: Mozilla/5.0 (Windows NT 10.0) PowerShell/7.4")
}

func TestAPINeedsThePassword(t *testing.T) {
	t.Parallel()
	n := withAPI(newNode(t, "--requirepass", "hunter2", "--log-level", "debug"))
	for _, login := range []string{"Authorization: bearer hunter2", basic("default", "hunter2"), basic("", "hunter2")} {
		n.script(`POST /v1/commands ["SET","k",1] -> 200 …`, login, "Host: ids.example")
		// These reuse the connection that has just logged in.
		n.script(`
			GET /v1/id                        -> 401 …NOAUTH…
			GET /v1/openapi.json              -> 401 …NOAUTH…
			GET /api/snowflake/get/a          -> 401 …NOAUTH…
			GET /decodeSnowflakeId?snowflakeId=x -> 401 …NOAUTH…
			GET /tinyid/id/nextId?bizType=k&token=x -> 200 {"data":null,"code":5,"message":"token is error"}
			GET /tinyid/id/nextIdSimple?bizType=k   -> 200`)
	}
	n.script("GET /v1/id -> 401 …WRONGPASS…", "Authorization: Bearer hunter")
	n.script("GET /v1/id -> 401 …WRONGPASS…", basic("nobody", "hunter2"))
	n.script("GET /v1/id -> 401 …must be Basic…", "Authorization: hunter2")
	n.script(`POST /v1/commands ["INCR","k"] -> 200 {"result":2}`, "Authorization: Bearer hunter2")
	n.script("GET /tinyid/id/nextIdSimple?bizType=k&token=hunter2 -> 200 3")

	// A large body is refused before it is sent.
	for size, want := range map[int]int{
		64<<10 + 1: http.StatusUnauthorized,
		16<<20 + 1: http.StatusRequestEntityTooLarge,
	} {
		c := testkit.Dial(t, n.api)
		c.Send(fmt.Sprintf("POST /v1/commands HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", size))
		if got := statusWithin(t, c, testkit.Patience); got != want {
			t.Errorf("a body of %d bytes got %d", size, got)
		}
	}
	n.stop()
	if strings.Contains(n.Output(), "hunter2") {
		t.Error("the password was logged")
	}
}

func TestAPIChecksTheUsersPermissions(t *testing.T) {
	t.Parallel()
	users := "user default on >token ~open:* +seq.take\nuser ann on >pw ~ann:* +@all -nextids\n"
	n := withAPI(newNode(t, "--aclfile", tempFile(t, users)))
	n.script(`
		GET /v1/id                                -> 200 …
		GET /v1/ids?count=2                       -> 403 …NOPERM…
		POST /v1/commands ["SEQ.CREATE","ann:s"]  -> 200 …
		POST /v1/commands ["SEQ.CREATE","open:s"] -> 403 …NOPERM…
		GET /api/segment/get/ann:s                -> 200 1
		GET /api/segment/get/open:s               -> 403 …NOPERM…
		GET /tinyid/id/nextIdSimple?bizType=ann:s -> 200 2`, basic("ann", "pw"))
	n.script("GET /v1/id -> 403 …NOPERM…", "Authorization: Bearer token")
	n.script("GET /v1/id -> 401 …WRONGPASS…", "Authorization: Bearer pw")
	n.script(`
		GET /tinyid/id/nextId?bizType=ann:s&token=token  -> 200 {"data":null,"code":5,…
		GET /tinyid/id/nextId?bizType=open:s&token=token -> 200 {"data":null,"code":6,…no such sequence…`)
}

func TestAPIUsesTheCertificatesOfTheTLSPort(t *testing.T) {
	t.Parallel()
	pair, certFile, keyFile := selfSigned(t)
	roots := trusting(pair)
	n := withAPI(newNode(t, "--tls-port", harness.FreePort(),
		"--tls-cert-file", certFile, "--tls-key-file", keyFile, "--tls-ca-cert-file", certFile))
	isServed := func(scheme string, shown ...tls.Certificate) bool {
		config := &tls.Config{RootCAs: roots, Certificates: shown}
		client := http.Client{Transport: &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}}
		defer client.CloseIdleConnections()
		response, err := client.Get(scheme + "://" + n.api + "/v1/id")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	if !isServed("https", pair) || isServed("https") || isServed("http") {
		t.Error("the API must serve those with a certificate, and only those")
	}
	n.stop()
	n.start("--api-tls", "no")
	if !isServed("http") {
		t.Error("--api-tls no does not serve plain HTTP")
	}
}

package test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

func TestPagesInChromium(t *testing.T) {
	testkit.Long(t)
	needs(t, "chromium, playwright-core and ioredis", "node", "-e",
		`require("playwright-core"); require("ioredis"); require("child_process").execSync("command -v chromium")`)
	n := withLinks(newNode(t, "--requirepass", "secret"))
	// 32 bits of milliseconds last 49 days.
	readOnly := startNode(t, "--http-read-only",
		"--layout", "time:32,node:10,seq:12", "--epoch", time.Now().Add(-day).Format(time.RFC3339))
	addJob(readOnly.dial(), "q p")

	page := &url.URL{Scheme: "http", Host: harness.Loopback(n.httpPort)}
	forward := httputil.NewSingleHostReverseProxy(page)
	proxy := httptest.NewUnstartedServer(http.StripPrefix("/ops/nextid", forward))
	// Chromium hangs up once on each connection to a server whose certificate it does not know.
	proxy.Config.ErrorLog = log.New(io.Discard, "", 0)
	proxy.StartTLS()
	defer proxy.Close()
	addresses, err := json.Marshal(map[string]string{
		"redis": n.address(), "links": "http://" + n.site,
		"direct": page.String(), "proxied": proxy.URL + "/ops/nextid/",
		"readOnly": "http://" + harness.Loopback(readOnly.httpPort),
	})
	testkit.Must(t, err)
	t.Log(runTool(t, "", "node", "browser.mjs", string(addresses)))
	n.logged(`action="JOB.PURGE mail done" user=default`)
}

// request is to the page. A login is empty, or like user:password@.
func (n *node) request(login, method, path, body string, header ...string) (status int, answer string) {
	n.t.Helper()
	request, err := http.NewRequest(method, "http://"+login+harness.Loopback(n.httpPort)+path, strings.NewReader(body))
	testkit.Must(n.t, err)
	request.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	response, err := http.DefaultClient.Do(request)
	testkit.Must(n.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	testkit.Must(n.t, err)
	return response.StatusCode, string(data)
}

func (n *node) view(login, view string) string {
	n.t.Helper()
	_, answer := n.request(login, "GET", "/status/"+view, "")
	return answer
}

type pageListing struct {
	Rows   []struct{ Name string }
	Total  int
	Cursor string
}

func (n *node) listing(login, view string) pageListing {
	n.t.Helper()
	var answer struct{ Data pageListing }
	testkit.Must(n.t, json.Unmarshal([]byte(n.view(login, view)), &answer))
	return answer.Data
}

func TestOnlyThePageItselfActs(t *testing.T) {
	t.Parallel()
	open, readOnly := startNode(t, "--protected-mode", "no"), startNode(t, "--http-read-only")
	const add = `["JOB.ADD", "q", "p"]`
	for _, refused := range []struct {
		n      *node
		body   string
		header []string
		status int
	}{
		{readOnly, add, nil, 403},
		{open, add, []string{"Sec-Fetch-Site", "cross-site"}, 403},
		{open, add, []string{"Sec-Fetch-Site", "same-site"}, 403},
		{open, add, []string{"Origin", "http://other.example"}, 403},
		{open, add, []string{"Content-Type", "text/plain"}, 415},
		{open, add, []string{"Host", "rebound.example"}, 403},
		{open, add, []string{"X-Forwarded-For", "192.0.2.1"}, 403},
		{open, add, []string{"Sec-Fetch-Site", "same-origin", "Origin", "https://proxy.example"}, 403},
		{open, `["SET", "k", "v"]`, nil, 400},
		{open, `[]`, nil, 400},
	} {
		status, answer := refused.n.request("", "POST", "/status/act", refused.body, refused.header...)
		if status != refused.status {
			t.Errorf("%s %v: %d %s", refused.body, refused.header, status, answer)
		}
	}
	readOnly.dial().Script("JOB.LIST q waiting 0 -> [$0 []]")
	c := open.dial()
	c.Script("JOB.LIST q waiting 0 -> [$0 []]\nEXISTS k -> :0")
	open.request("", "POST", "/status/act", add)
	testkit.Equal(t, c.Do("JOB.STATS", "q").Field("waiting").Text, "1")
}

func TestPageActsAsItsUser(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--aclfile", tempFile(t, "user default off\nuser u on >p ~mine* +@all\nuser all on >p ~* +@all"))
	admin := n.dialAs("all", "p")
	theirs := addJob(admin, "theirs their-payload")
	mine := addJob(admin, "mine p AFTER "+theirs)
	admin.Script("LOCK.ACQUIRE theirs their-owner 600000 -> :…")
	admin.Script("LINK.ADD http://their-site.example ALIAS theirs TAGS t -> $theirs")
	for _, view := range []string{
		"job?id=" + theirs, "graph?count=9&id=" + mine, "jobs?state=waiting&queue=theirs", "queue?queue=theirs",
		"locks?name=theirs", "locks?name=the", "link?key=theirs", "links?tag=t", "links?name=site",
	} {
		mark := cmp.Or(map[string]string{"queue?queue=theirs": `"waiting":1`}[view], "their-")
		testkit.Eventually(t, "another user sees "+view, func() bool {
			return strings.Contains(n.view("all:p@", view), mark)
		})
		if answer := n.view("u:p@", view); strings.Contains(answer, mark) {
			t.Errorf("%s: %s", view, answer)
		}
	}
	testkit.Equal(t, n.listing("u:p@", "locks").Total, 0)

	for body, want := range map[string]string{
		`["JOB.DEL", "` + theirs + `"]`: "NOPERM", `["JOB.PURGE", "theirs", "waiting"]`: "NOPERM",
		`["LINK.DEL", "theirs"]`:         "NOPERM",
		`["JOB.CANCEL", "` + mine + `"]`: `"data":1`, `["JOB.ADD", "mine", "a-secret"]`: `"data"`,
	} {
		_, answer := n.request("u:p@", "POST", "/status/act", body, "X-Forwarded-For", "192.0.2.1")
		contains(t, answer, want)
	}
	awaitState(t, admin, theirs, "waiting")
	n.logged(`action="JOB.CANCEL ` + mine + `" user=u`)
	n.logged(`action="JOB.ADD mine" user=u`)
	testkit.Equal(t, strings.Contains(n.Output(), "a-secret"), false)
}

func TestPageGivesEachMatchingLinkOnce(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	var want, got []string
	repeat(n.dial(), 1200, func(i int) string {
		key := fmt.Sprintf("k%04d", i)
		if i%17 != 0 {
			return "LINK.ADD http://a.example/ALE-of-" + key + " ALIAS " + key
		}
		want = append(want, key)
		return "LINK.ADD http://a.example/Sale*" + key + " ALIAS " + key
	})
	for cursor := ""; cursor != "0"; {
		page := n.listing("", "links?name=sALE*&cursor="+cursor)
		for _, row := range page.Rows {
			got = append(got, row.Name)
		}
		cursor = cmp.Or(page.Cursor, "0")
	}
	testkit.Equal(t, strings.Join(got, " "), strings.Join(want, " "))
}

func TestPageOffersEveryPreset(t *testing.T) {
	t.Parallel()
	_, presets, found := strings.Cut(startNode(t).dial().Do("DECODEID", "1", "LAYOUT", "unknown").Text, "one of ")
	testkit.Equal(t, found, true)
	for preset := range strings.SplitSeq(presets, ", ") {
		contains(t, readProjectFile(t, "internal/web/console/assets/index.html"), "<option>"+preset+"</option>")
	}
}

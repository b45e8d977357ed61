package test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

func TestCommandLine(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.exits(0, "--node-id", "--help")
	n.exits(0, "nextid ", "--version")
	n.exits(2, "did you mean --node-id?", "--nodeid", "1")
	n.exits(1, "no answer from", append([]string{"health"}, n.flags()...)...)
	n.start().exits(0, "", append([]string{"health"}, n.flags()...)...)
}

func TestStartUpLog(t *testing.T) {
	n := startNode(t, "--log-format", "json")
	n.stop()
	for line := range strings.Lines(n.Output()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	n.logged(`"last_usable_date":"2089-09-06"`)
	n.logged("separate servers need different values")
	n.logged(`"level":"WARN","msg":"the data folder is new`)
}

func TestRefusedStarts(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.refusesToStart("holds no data, and --require-data is set", "--require-data")
	n.start()
	n.refusesToStart("choose another with --port")
	n.refusesToStart("choose another with --http-addr", "--port", harness.FreePort())
	n.refusesToStart("in use by another nextid", "--port", harness.FreePort(), "--http-addr", "off")
	n.dial().Int("NEXTID")
	n.stop()
	n.refusesToStart("IDs have layout time:41,node:10,seq:12 and epoch 2020-01-01T00:00:00Z", "--layout", "js53")
	n.refusesToStart("epoch 2019-12-31T16:00:00Z could repeat them", "--epoch", "1577808000000")
	n.start("--layout", "TIME:41, node:10, seq:12", "--epoch", "2020-01-01", "--require-data")
}

func TestMinID(t *testing.T) {
	n := startNode(t, "--min-id", "7000000000000000000")
	if id := n.dial().Int("NEXTID"); id <= 7000000000000000000 {
		t.Errorf("got %d", id)
	}
	n.logged("IDs are dated ahead")
}

func TestSIGTERMDrains(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, driver string) {
		n := startNode(t, driver, "--layout", "time:41,seq:7", "--max-ahead", "0")
		c, other := n.dial(), n.dial()
		c.Send("NEXTIDS 100000\r\nPING\r\n")
		testkit.Eventually(t, "the batch waits", func() bool { return other.Info("ids_issued") != "0" })
		stopped := make(chan int)
		go func() { stopped <- n.Stop() }()
		if count := len(c.Receive().Items); count != 100_000 {
			t.Errorf("the batch in flight has %d IDs", count)
		}
		c.Expect("+PONG")
		c.ExpectEnd()
		if code := <-stopped; code != 0 {
			t.Errorf("exit code %d", code)
		}
	})
}

func TestMetricsAndProbes(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	c.Script(`
		NEXTID    -> $…
		NEXTIDS 9 -> […]
		NEXTIDS 0 -> -ERR…
		NEXTUUID  -> $…`)
	testkit.Eventually(t, "one client is left", func() bool { return n.metric("nextid_connections") == 1 })
	for series, want := range map[string]float64{
		"nextid_ids_total":                                        10,
		"nextid_uuids_total":                                      1,
		`nextid_commands_total{command="nextids"}`:                2,
		`nextid_errors_total{code="ERR"}`:                         1,
		`nextid_command_duration_seconds_count{command="nextid"}`: 1,
		"nextid_clock_rollbacks_total":                            0,
	} {
		if got := n.metric(series); got != want {
			t.Errorf("%s is %v; want %v", series, got, want)
		}
	}
	if left := n.metric("nextid_ceiling_headroom_seconds"); left <= 0 || left > 3 {
		t.Errorf("%v s are left to the ceiling", left)
	}
	for _, path := range []string{"/healthz", "/readyz"} {
		if status, _ := n.get(path); status != http.StatusOK {
			t.Errorf("%s answers %d", path, status)
		}
	}
	status, body := n.get("/v1/id")
	testkit.Equal(t, status, http.StatusNotFound)
	contains(t, body, "--api-addr")
}

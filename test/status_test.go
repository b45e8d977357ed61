package test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

func (n *node) statusOf(method, path string, prepare func(*http.Request)) int {
	n.t.Helper()
	request, err := http.NewRequest(method, "http://"+harness.Loopback(n.httpPort)+path, nil)
	testkit.Must(n.t, err)
	prepare(request)
	response, err := browser.RoundTrip(request)
	testkit.Must(n.t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestStatusPageIsGuarded(t *testing.T) {
	t.Parallel()
	guarded, open := startNode(t, "--requirepass", "secret"), startNode(t)
	as := func(password string) func(*http.Request) {
		return func(r *http.Request) { r.SetBasicAuth("ann", password) }
	}
	for _, path := range []string{"/", "/page.js", "/status/info", "/status/links"} {
		got := [...]int{
			guarded.statusOf("GET", path, func(*http.Request) {}),
			guarded.statusOf("GET", path, as("wrong")), guarded.statusOf("GET", path, as("secret")),
			guarded.statusOf("POST", path, as("secret")), open.statusOf("GET", path, as("")),
			open.statusOf("GET", path, func(r *http.Request) { r.Host = "rebound.example" }),
		}
		if got != [...]int{401, 401, 200, 405, 200, 403} {
			t.Errorf("%s: %v", path, got)
		}
	}
}

func TestStatusPageNamesTheFullestFirst(t *testing.T) {
	n := startNode(t)
	c := n.dial()
	repeat(c, 300, numbered("INCR sequence%d"))
	repeat(c, 300, numbered("BF.ADD filter%d x"))
	c.Script("SEQ.CREATE tight MAX 10 -> +OK\nINCRBY tight 9 -> :9\nBF.RESERVE full 0.01 50 NONSCALING -> +OK")
	repeat(c, 50, numbered("BF.ADD full %d"))
	for view, want := range map[string]string{"sequences": "tight", "filters": "full"} {
		testkit.Eventually(t, want+" is the first of 301", func() bool {
			page := n.listing("", view)
			return page.Total == 301 && page.Rows[0].Name == want
		})
	}
	if ratio := n.metric("nextid_filters_max_rate_ratio"); ratio < 0.2 || ratio > 2 {
		t.Errorf("a full filter has %v times its rate", ratio)
	}
}

func TestJobMetricsHaveBoundedLabels(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	addJob(c, `q"} p ATTEMPTS 1`)
	_, held := claimJob(t, c, `q"}`, long)
	c.Script("JOB.FAIL " + held + " -> +OK")
	repeat(c, 149, numbered("JOB.ADD queue%d p"))
	testkit.Eventually(t, "the queues are counted", func() bool {
		_, page := n.get("/metrics")
		return strings.Contains(page, `nextid_jobs{queue="other queues",state="waiting"} 50`)
	})
	for _, series := range []string{
		`nextid_job_attempts_total{outcome="failed",queue="q\"}"}`, `nextid_jobs_died_total{queue="q\"}"}`,
		`nextid_jobs{queue="q\"}",state="dead"}`,
		`nextid_job_duration_seconds_count{queue="q\"}"}`, `nextid_job_lateness_seconds_count{queue="q\"}"}`,
	} {
		if n.metric(series) != 1 {
			t.Errorf("%s is %v", series, n.metric(series))
		}
	}
}

func TestDashboardAndAlertsUseRealMetrics(t *testing.T) {
	t.Parallel()
	n := newCluster(t).start(postgresFlag(t))
	addJob(n.dial(), "q p")
	texts := readProjectFile(t, "deploy/monitoring/grafana.json") + readProjectFile(t, "deploy/monitoring/alerts.yml")
	names := regexp.MustCompile(`\b(nextid|process)_\w+`).FindAllString(texts, -1)
	if len(names) == 0 {
		t.Error("they name no metrics")
	}
	for _, name := range names {
		testkit.Eventually(t, "there is a metric "+name, func() bool {
			_, page := n.get("/metrics")
			return strings.Contains(page, "\n"+name+"{") || strings.Contains(page, "\n"+name+" ")
		})
	}
}

func TestMonitoringFilesWithPromtool(t *testing.T) {
	const folder = "../../deploy/monitoring/"
	contains(t, runTool(t, "", "promtool", "test", "rules", folder+"alerts_test.yml"), "SUCCESS")
	routed := runTool(t, "", "amtool", "config", "routes", "test", "--config.file", folder+"alertmanager.yml",
		"alertname=NextidJobsDead")
	contains(t, routed, "chat")

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	testkit.Must(t, json.Unmarshal([]byte(readProjectFile(t, "deploy/monitoring/grafana.json")), &dashboard))
	rules := []string{"groups:\n- name: panels\n  rules:"}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			expr := strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")
			rules = append(rules, "  - {alert: Panel, expr: '"+expr+"'}")
		}
	}
	file := tempFile(t, strings.Join(rules, "\n"))
	contains(t, runTool(t, "", "promtool", "check", "rules", "--lint=none", file), "SUCCESS: 20 rules")
}

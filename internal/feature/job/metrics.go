package job

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nextid-project/nextid/internal/command"
)

const (
	// The first queues that a server meets have a label each. The rest share one, which no queue can be named.
	labelledQueues = 100
	otherQueues    = "other queues"
)

type metrics struct {
	added, died, attempts *prometheus.CounterVec
	durations, lateness   *prometheus.HistogramVec
	skips                 prometheus.Counter

	mu      sync.Mutex
	byQueue map[string]*queueMetrics
}

type queueMetrics struct {
	label              string
	added, died        prometheus.Counter
	outcomes           map[string]prometheus.Counter
	duration, lateness prometheus.Observer
}

func newMetrics() *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append(labels, "queue"))
	}
	histogram := func(name, help string) *prometheus.HistogramVec {
		buckets := []float64{.002, .01, .05, .25, 1, 5, 30, 120, 600, 3600}
		options := prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}
		return prometheus.NewHistogramVec(options, []string{"queue"})
	}
	return &metrics{
		added:     counter("nextid_jobs_added_total", "Jobs added, by clients and by schedules."),
		died:      counter("nextid_jobs_died_total", "Jobs whose last attempt failed or lapsed."),
		attempts:  counter("nextid_job_attempts_total", "Attempts that have ended.", "outcome"),
		durations: histogram("nextid_job_duration_seconds", "Time from a claim to the end of its attempt."),
		lateness:  histogram("nextid_job_lateness_seconds", "Time from when a job was due to its claim."),
		skips: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "nextid_cron_skips_total",
			Help: "Times that a policy passed over a schedule's ticks.",
		}),
		byQueue: map[string]*queueMetrics{},
	}
}

func (m *metrics) of(name string) *queueMetrics {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byQueue[name] == nil && len(m.byQueue) >= labelledQueues {
		name = otherQueues
	}
	if m.byQueue[name] == nil {
		q := &queueMetrics{
			label:    name,
			added:    m.added.WithLabelValues(name),
			died:     m.died.WithLabelValues(name),
			outcomes: map[string]prometheus.Counter{},
			duration: m.durations.WithLabelValues(name),
			lateness: m.lateness.WithLabelValues(name),
		}
		for _, outcome := range []string{succeeded, failed, lapsed, timedOut, stopped} {
			q.outcomes[outcome] = m.attempts.WithLabelValues(outcome, name)
		}
		m.byQueue[name] = q
	}
	return m.byQueue[name]
}

func (q *queueMetrics) noteEnd(outcome string, tookMs int64) {
	q.outcomes[outcome].Inc()
	q.duration.Observe(float64(max(0, tookMs)) / 1000)
}

// allMetrics is this server's work, and the queues as all servers see them.
func (js *Jobs) allMetrics() command.Metrics {
	m := js.metrics
	return command.Metrics{
		queueCollector{js},
		m.added, m.died, m.attempts, m.durations, m.lateness, m.skips,
		command.Counter("nextid_jobs_evicted_total", "Done jobs that were removed early, for lack of space.",
			js.evictor.evicted.Load),
		command.Gauge("nextid_job_waiters", "Workers that wait for a job.", js.waiters.Total),
	}
}

var (
	jobsDesc = prometheus.NewDesc("nextid_jobs", "Jobs in each state.", []string{"queue", "state"}, nil)
	lateDesc = prometheus.NewDesc("nextid_job_queue_late_seconds", "For how long a job has been due and unclaimed.",
		[]string{"queue"}, nil)
	pausedDesc = prometheus.NewDesc("nextid_job_queue_paused", "1 for a queue that is paused.", []string{"queue"}, nil)
)

type queueCollector struct{ jobs *Jobs }

func (queueCollector) Describe(descs chan<- *prometheus.Desc) {
	descs <- jobsDesc
	descs <- lateDesc
	descs <- pausedDesc
}

func (c queueCollector) Collect(out chan<- prometheus.Metric) {
	queues, paused, now := c.jobs.scheduler.queues()
	pausedLabels := map[string]bool{}
	for _, name := range paused {
		pausedLabels[c.jobs.metrics.of(name).label] = true
	}
	for label := range pausedLabels {
		out <- prometheus.MustNewConstMetric(pausedDesc, prometheus.GaugeValue, 1, label)
	}
	byLabel := map[string]queue{}
	for name, q := range queues {
		label := c.jobs.metrics.of(name).label
		byLabel[label] = byLabel[label].plus(q)
	}
	for label, q := range byLabel {
		for s := range states {
			jobs := float64(q[s].Count)
			out <- prometheus.MustNewConstMetric(jobsDesc, prometheus.GaugeValue, jobs, label, s.String())
		}
		late := q.lateness(now).Duration()
		out <- prometheus.MustNewConstMetric(lateDesc, prometheus.GaugeValue, late.Seconds(), label)
	}
}

func (js *Jobs) serverInfo() []command.InfoField {
	usage := js.records.Usage()
	return []command.InfoField{
		command.Field("jobs", usage.Items),
		command.Field("jobs_bytes", usage.Bytes),
		command.Field("job_waiters", js.waiters.Total()),
	}
}

package command

import "github.com/prometheus/client_golang/prometheus"

// Metrics are what a family shows at /metrics.
type Metrics = []prometheus.Collector

type number interface {
	~int | ~int64 | ~uint64 | ~float64
}

// Counter is a metric whose value only rises.
func Counter[T number](name, help string, value func() T) prometheus.Collector {
	options := prometheus.CounterOpts{Name: name, Help: help}
	return prometheus.NewCounterFunc(options, func() float64 { return float64(value()) })
}

// Gauge is a metric whose value may fall.
func Gauge[T number](name, help string, value func() T) prometheus.Collector {
	options := prometheus.GaugeOpts{Name: name, Help: help}
	return prometheus.NewGaugeFunc(options, func() float64 { return float64(value()) })
}

// Alarm is a Gauge that is 1 while something holds, and otherwise 0.
func Alarm(name, help string, holds func() bool) prometheus.Collector {
	return Gauge(name, help, func() int {
		if holds() {
			return 1
		}
		return 0
	})
}

// SpaceUsed is a Gauge of how much of its space in etcd a feature has used.
func SpaceUsed(user string, ratio func() float64) prometheus.Collector {
	const help = "How much of their space in etcd keys, links or jobs have used."
	return Labelled("used_by", user, Gauge("nextid_etcd_space_used_ratio", help, ratio))
}

// Labelled gives a metric a fixed label.
func Labelled(label, value string, metric prometheus.Collector) prometheus.Collector {
	return prometheus.WrapCollectorWith(prometheus.Labels{label: value}, metric)
}

package ledger

import (
	"context"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
)

// usagePeriod is how often a server in a cluster looks at what the others have added.
const usagePeriod = 5 * time.Second

// Usage is the sum of a ledger's charges.
type Usage struct {
	Items int64 `json:"items"`
	Bytes int64 `json:"bytes"`
}

// Usage is as of this server's last commit, or in a cluster at most a few seconds old.
func (l *Ledger) Usage() Usage { return *l.usage.Load() }

func (l *Ledger) followUsage(ctx context.Context) {
	for syncx.Sleep(ctx, usagePeriod) {
		before := l.usage.Load()
		if h, _, err := store.GetJSON[head](ctx, l.Store, l.name.headKey()); err == nil {
			l.usage.CompareAndSwap(before, &h.Usage)
		}
	}
}

// RegisterMetrics exports how near a ledger that has a limit is to it.
func (l *Ledger) RegisterMetrics(registerer prometheus.Registerer) {
	if l.Space > 0 {
		promauto.With(registerer).NewGaugeFunc(prometheus.GaugeOpts{
			Name: "nextid_etcd_space_used_ratio", Help: "How much of their space in etcd links or jobs have used.",
			ConstLabels: prometheus.Labels{"used_by": string(l.name)},
		}, func() float64 { return float64(l.Usage().Bytes) / float64(l.Space) })
	}
}

// Charge counts what is being added or, if negative, removed.
func (tx *Tx) Charge(items, bytes int) {
	tx.head.Items += int64(items)
	tx.head.Bytes += int64(bytes)
}

// CheckSpace fails if the charges are over the ledger's Space. Only a change that brings new data should ask.
func (tx *Tx) CheckSpace() error {
	if l := tx.ledger; l.Space > 0 && tx.head.Bytes > l.Space {
		return command.OutOfMemory.Errorf("the %s have used their %d bytes of etcd; delete some, or raise --etcd-%[1]s-space", l.name, l.Space)
	}
	return nil
}

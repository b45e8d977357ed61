package ledger

import (
	"context"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"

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

// Metrics says how near a ledger that has a limit is to it.
func (l *Ledger) Metrics() command.Metrics {
	if l.Space == 0 {
		return nil
	}
	used := command.Gauge("nextid_etcd_space_used_ratio", "How much of their space in etcd links or jobs have used.",
		func() float64 { return float64(l.Usage().Bytes) / float64(l.Space) })
	return command.Metrics{command.Labelled("used_by", string(l.name), used)}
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

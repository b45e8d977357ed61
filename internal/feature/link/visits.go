package link

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"

	"github.com/nextid-project/nextid/internal/ledger"
	"github.com/nextid-project/nextid/internal/store"
)

const (
	savePeriod = time.Second
	// mostUnsaved bounds the links whose visits wait in memory.
	mostUnsaved = 200_000
	savedAtOnce = 100
)

// A tally is some visits to one link.
type tally struct {
	Count  int64 `json:"visits"`
	LastMs int64 `json:"last_ms"`
}

func (t tally) plus(more tally) tally { return tally{t.Count + more.Count, max(t.LastMs, more.LastMs)} }

// visited names a link, and not a later one with the same alias.
type visited struct {
	key       string
	createdMs int64
}

// visits counts in memory, and saves in batches. It may lose some, but counts none twice.
type visits struct {
	ledger *ledger.Ledger
	saving sync.RWMutex
	lost   atomic.Int64

	mu      sync.Mutex
	unsaved map[visited]tally
}

func (v *visits) add(to visited, more tally) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if old, isKnown := v.unsaved[to]; isKnown || len(v.unsaved) < mostUnsaved {
		v.unsaved[to] = old.plus(more)
	} else {
		v.lost.Add(more.Count)
	}
}

func (v *visits) unsavedOf(link visited) tally {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.unsaved[link]
}

func (v *visits) keepSaved(ctx context.Context) {
	for goesOn := true; goesOn; {
		goesOn = syncx.Sleep(ctx, savePeriod)
		v.mu.Lock()
		links := slices.Collect(maps.Keys(v.unsaved))
		v.mu.Unlock()
		for some := range slices.Chunk(links, savedAtOnce) {
			if !v.save(some) {
				break
			}
		}
	}
}

func (v *visits) save(links []visited) (ok bool) {
	v.saving.Lock()
	defer v.saving.Unlock()
	taken := make(map[visited]tally, len(links))
	v.mu.Lock()
	for _, link := range links {
		taken[link] = v.unsaved[link]
		delete(v.unsaved, link)
	}
	v.mu.Unlock()

	err := v.ledger.Change(func(tx *ledger.Tx) error {
		for link, more := range taken {
			saved, _ := ledger.Load[tally](tx, visitsPrefix+link.key)
			if k := loadLink(tx, link.key); k.exists() && k.maxVisits == 0 && k.createdMs == link.createdMs {
				tx.Put(visitsPrefix+link.key, store.Encode(saved.plus(more)))
			}
		}
		return nil
	})
	for link, more := range taken {
		if errors.Is(err, store.ErrUncertain) {
			v.lost.Add(more.Count)
		} else if err != nil {
			v.add(link, more)
		}
	}
	return err == nil
}

// spendVisit counts a visit to a link with MAXVISITS durably, and returns the link as it was before.
func (l *Links) spendVisit(key string) (k link, isLive bool, err error) {
	err = l.ledger.Change(func(tx *ledger.Tx) error {
		saved, _ := ledger.Load[tally](tx, visitsPrefix+key)
		k = loadLink(tx, key)
		if isLive = k.exists() && k.state(tx.Now()) == live; !isLive {
			return nil
		}
		saved = saved.plus(tally{1, tx.UnixMs(tx.Now())})
		tx.Put(visitsPrefix+key, store.Encode(saved))
		if spent := k; k.maxVisits > 0 && saved.Count >= k.maxVisits {
			spent.usedUp = true
			l.replace(tx, key, spent)
		}
		return nil
	})
	return k, isLive, err
}

package link

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	savePeriod = time.Second
	// mostUnsaved bounds the links whose visits wait for the next round.
	mostUnsaved = 200_000
	savedAtOnce = 100
)

// visited names a link, and not a later one with the same alias.
type visited struct {
	key       string
	createdMs int64
}

// visits counts in memory, and saves in rounds. It may lose some, but counts none twice. Its invariants are these.
//
//   - A visit is counted in fresh. A round takes all of that as saving, and ends before the next begins.
//   - A transaction moves a counter's unsaved visits into the tally that it writes, and notes that tally as staged.
//     If it is aborted, it puts them back. If its outcome is unknown, it counts them as lost.
//   - A stored tally only grows. So whether or not a reader sees a write, the greater of the
//     stored and the staged tally has those visits exactly once, and no reader need wait for a commit.
//   - A staged tally is kept until the next round, for a reader whose view is from before its commit.
type visits struct {
	records *collection.Collection
	lost    atomic.Int64
	left    []visited // of the round; only keepSaved uses it

	mu            sync.Mutex // is held only for one link at a time
	fresh, saving counters
}

type counters map[visited]*counter

type counter struct{ unsaved, staged tally }

// add does not keep the key's bytes.
func (v *visits) add(to visited, nowMs int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	c := v.fresh[to]
	if c == nil {
		if len(v.fresh) >= mostUnsaved {
			v.lost.Add(1)
			return
		}
		c = new(counter)
		v.fresh[visited{strings.Clone(to.key), to.createdMs}] = c
	}
	c.unsaved.count(nowMs)
}

// total adds to a stored tally the visits that it lacks.
func (v *visits) total(link visited, stored tally) tally {
	v.mu.Lock()
	defer v.mu.Unlock()
	if c := v.saving[link]; c != nil {
		if c.staged.Count > stored.Count {
			stored = c.staged
		}
		stored = stored.plus(c.unsaved)
	}
	if c := v.fresh[link]; c != nil {
		stored = stored.plus(c.unsaved)
	}
	return stored
}

// forget drops a link's unsaved visits. A deleted link's must go, since LINK.RESTORE can make another with the same
// key and time of creation.
func (v *visits) forget(link visited) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.fresh, link)
	if c := v.saving[link]; c != nil {
		*c = counter{}
	}
}

func (v *visits) keepSaved(ctx context.Context) {
	for goesOn := true; goesOn; {
		goesOn = syncx.Sleep(ctx, savePeriod)
		v.finishRound() // The last may have failed.
		if len(v.left) == 0 {
			v.beginRound()
			v.finishRound()
		}
	}
}

func (v *visits) beginRound() {
	v.mu.Lock()
	v.saving, v.fresh = v.fresh, counters{}
	v.mu.Unlock()
	v.left = slices.Collect(maps.Keys(v.saving)) // Nobody changes the map itself from now on.
}

// finishRound stops at the first failure.
func (v *visits) finishRound() {
	for len(v.left) > 0 {
		some := v.left[:min(len(v.left), savedAtOnce)]
		err := v.records.Update(context.Background(), func(tx *collection.Tx) error {
			for _, link := range some {
				v.save(tx, link)
			}
			return nil
		})
		if err != nil {
			return
		}
		v.left = v.left[len(some):]
	}
}

func (v *visits) save(tx *collection.Tx, to visited) {
	// A damaged record fails only its own link, and LINK.INFO reports it.
	stored, tallyErr := engine.Decode[tally](tx.Get(visitsPrefix + to.key))
	k, linkErr := decodeLink(tx.Get(linkPrefix + to.key))
	if tallyErr != nil || linkErr != nil || !k.exists() || k.maxVisits > 0 || k.createdMs != to.createdMs {
		return
	}
	v.mu.Lock()
	c := v.saving[to]
	before := *c
	after := stored.plus(before.unsaved)
	*c = counter{staged: after}
	v.mu.Unlock()
	tx.Put(visitsPrefix+to.key, engine.Encode(after))
	tx.OnEnd(func(outcome engine.Outcome) {
		v.mu.Lock()
		defer v.mu.Unlock()
		switch outcome {
		case engine.Committed:
		case engine.Aborted:
			*c = before
		case engine.Unknown:
			c.staged = before.staged
			v.lost.Add(before.unsaved.Count)
		}
	})
}

// spendVisit counts a visit to a link with MAXVISITS durably, and returns the link as it was before.
func (l *Links) spendVisit(key string) (k link, isLive bool, err error) {
	err = l.records.Update(context.Background(), func(tx *collection.Tx) error {
		saved, _ := collection.Load[tally](tx, visitsPrefix+key)
		k = loadLink(tx, key)
		isLive = k.exists() && k.state(tx.Now()) == live
		if !isLive {
			return nil
		}
		saved = saved.plus(visitAt(tx.UnixMs(tx.Now())))
		tx.Put(visitsPrefix+key, engine.Encode(saved))
		if k.maxVisits > 0 && saved.Count >= k.maxVisits {
			spent := k
			spent.usedUp = true
			l.replace(tx, key, spent)
		}
		return nil
	})
	return k, isLive, err
}

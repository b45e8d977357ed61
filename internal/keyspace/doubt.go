package keyspace

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/store"
)

// A home serves its filters without reading the store, so it must know of each
// change to their records before that is made. Another server first recalls the
// filter, which puts it in doubt; so does an unconfirmed commit, or a break in
// the home's tenure. While a filter is in doubt, each use reads its record.

const (
	homeCheck = 100 * time.Millisecond
	// A commit that has not come by now is fenced off.
	longestDoubt = 3 * time.Second
	// largestReview bounds how long other changes wait for doubts to be cleared.
	largestReview = 1024
)

// A doubt is a filter of this home whose record may be about to change.
type doubt struct {
	object    Object
	names     map[string]bool // where its record may be
	revision  int64           // the latest that a commit on its way may rest on
	mayAppear bool            // that commit may be the one that makes it
	since     time.Time
	fenced    bool // no commit is on its way any more
}

// doubt does not remove the resident.
func (s *shared) doubt(record Record, name string) *doubt {
	d := s.doubts[string(record.Value)]
	if d == nil {
		d = &doubt{object: record.Object, names: map[string]bool{}}
		s.doubts[string(record.Value)] = d
		s.hasDoubts.Store(true)
	}
	d.names[name], d.revision, d.since, d.fenced = true, max(d.revision, record.revision), time.Now(), false
	return d
}

// keepsInDoubt reports whether a record is of a filter in doubt, and if so notes its name.
func (s *shared) keepsInDoubt(name string, record Record) bool {
	if s == nil || record.Kind != Filter || s.doubts[string(record.Value)] == nil {
		return false
	}
	s.doubts[string(record.Value)].names[name] = true
	return true
}

// A Recall tells a home that another server is about to change a filter's record.
type Recall struct {
	Value    string
	Revision int64
	// NewName differs from Name only if the filter is to be renamed.
	Name, NewName string
}

// Recalled puts a filter in doubt, and makes what is in it durable.
func (k *Keyspace) Recalled(ctx context.Context, recall Recall) error {
	var object Object
	err := k.Pause(ctx, func() error {
		if resident := k.resident(recall.Name); resident != nil && resident.Kind == Filter {
			k.evict(recall.Name, resident)
		}
		if d := k.shared.doubts[recall.Value]; d != nil {
			record := Record{Value: []byte(recall.Value), revision: recall.Revision}
			k.shared.doubt(record, recall.Name).names[recall.NewName], object = true, d.object
		}
		return nil
	})
	if object == nil {
		return err
	}
	return object.Persist()
}

// mustRecall is the detour of a change to other homes' filters.
type mustRecall map[Home][]Recall

func (mustRecall) Error() string { return "filters must be recalled from their homes" }

func (homes mustRecall) take(ctx context.Context, k *Keyspace, c *change) error {
	// It is alone, because a later change in its batch could move the filter where its home would not look.
	c.alone, c.recalled = true, map[Recall]store.Compare{}
	for home, recalls := range homes {
		fence, err := k.shared.Recall(ctx, home, recalls)
		if err != nil {
			return err
		}
		for _, recall := range recalls {
			c.recalled[recall] = fence
		}
	}
	return nil
}

// fence makes a Tx's commit depend on the homes of the filters that it changes.
func (tx *Tx) fence(recalled map[Recall]store.Compare) error {
	if tx.k.shared == nil || !tx.isWriter() {
		return nil
	}
	newNames := map[string]string{}
	for name, s := range tx.slots {
		if s.current.Kind == Filter {
			newNames[string(s.current.Value)] = name
		}
	}
	all, lacksOne := mustRecall{}, false
	for name, s := range tx.slots {
		if !s.changed || s.current.storesAs(s.stored) {
			continue
		}
		if tx.k.isHomeOf(s.stored) || tx.k.isHomeOf(s.current) {
			tx.restOn(tx.k.shared.Tenure().Fence)
		}
		if old := s.stored; old.Kind == Filter && !tx.k.isHomeOf(old) && !old.expiredAt(tx.now) {
			recall := Recall{Value: string(old.Value), Revision: old.revision, Name: name, NewName: name}
			if newName, remains := newNames[recall.Value]; remains {
				recall.NewName = newName
			}
			fence, isRecalled := recalled[recall]
			all[old.sharing.home], lacksOne = append(all[old.sharing.home], recall), lacksOne || !isRecalled
			tx.restOn(fence)
		}
	}
	if lacksOne {
		return all
	}
	return nil
}

// keepHome follows the tenure, and clears doubts. What fails is tried again.
func (k *Keyspace) keepHome() {
	s, ticker := k.shared, time.NewTicker(homeCheck)
	defer ticker.Stop()
	for round := 1; ; round++ {
		tenure := s.Tenure()
		if tenure.Number != s.tenure {
			s.trustedUntil.Store(0)
			if k.Pause(k.ctx, k.doubtAll) == nil {
				s.tenure = tenure.Number
			}
		}
		if tenure.Number == s.tenure {
			s.trustedUntil.Store(int64(k.clock.At(tenure.Until)))
		}
		if s.hasDoubts.Load() {
			_ = k.Pause(k.ctx, k.reviewDoubts)
		}
		if round%int(routeLife/homeCheck) == 0 {
			s.routes.Clear()
		}
		select {
		case <-ticker.C:
		case <-k.ctx.Done():
			return
		}
	}
}

// doubtAll follows a break in the tenure, which has fenced off all earlier commits.
func (k *Keyspace) doubtAll() error {
	for name, resident := range k.eachResident {
		if resident.Kind == Filter {
			k.evict(name, resident)
			k.shared.doubts[string(resident.Value)].fenced = true
		}
	}
	return nil
}

// reviewDoubts makes filters resident again once their records are settled, and drops those that have none.
func (k *Keyspace) reviewDoubts() error {
	s := k.shared
	if err := k.fenceOverdue(); err != nil {
		return err
	}
	reviewed, keys := map[string]*doubt{}, []string(nil)
	for value, d := range s.doubts {
		for name := range d.names {
			keys = append(keys, storeKey(name))
		}
		if reviewed[value] = d; len(reviewed) == largestReview {
			break
		}
	}
	entries, err := k.store.Get(k.ctx, keys...)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		record, err := decode(entry)
		if err != nil {
			return err
		}
		d := reviewed[string(record.Value)]
		if d == nil || !k.isHomeOf(record) {
			continue
		}
		delete(reviewed, string(record.Value))
		if name := nameOf(entry.Key); d.fenced || record.revision > d.revision {
			k.attach(name, &record) // It evicts whatever had the name before.
			delete(s.doubts, string(record.Value))
			k.residents.Store(name, &record)
			k.sweeper.expect(record.Deadline)
		}
	}
	for value, d := range reviewed {
		if d.fenced || !d.mayAppear {
			delete(s.doubts, value)
			d.object.Drop()
		}
	}
	s.hasDoubts.Store(len(s.doubts) > 0)
	return nil
}

func (k *Keyspace) fenceOverdue() error {
	doubts := slices.Collect(maps.Values(k.shared.doubts))
	if !slices.ContainsFunc(doubts, func(d *doubt) bool { return !d.fenced && time.Since(d.since) > longestDoubt }) {
		return nil
	}
	err := k.shared.Fence(k.ctx)
	for _, d := range doubts {
		d.fenced = d.fenced || err == nil
	}
	return err
}

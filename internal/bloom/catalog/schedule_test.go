package catalog

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestAWindowIsVisitedOnlyWhenItIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now := clock.New(clock.Machine{})
		now.Resume(clock.Reading{})
		options := wal.Options{FS: testkit.NewDisk(), Dir: "/filters", MaxMemory: 1 << 20, Logger: testkit.Quiet}
		log, err := wal.Open(options, wal.Only())
		testkit.Must(t, err)
		defer log.Close()
		c := &Catalog{keys: keyspace.New(keyspace.Options{Clock: now}), filters: map[wal.ID]*Filter{}}
		c.aging = newSchedule()
		design, err := bloom.NewWindowDesign(100, 0.01, 8*time.Second, now)
		testkit.Must(t, err)
		made, err := log.Create(design, false)
		testkit.Must(t, err)
		f := c.add(&Group{WAL: log, Log: log.Log(), Copies: noCopies{}}, made)
		visitsIn := func(rounds int) (visits int) {
			for range rounds {
				time.Sleep(agingPeriod)
				for _, due := range c.aging.takeDue() {
					c.age(due)
					visits++
				}
			}
			return visits
		}
		grow := func() {
			grown, err := f.Grown(now)
			testkit.Must(t, err)
			testkit.Must(t, f.Extend(&f.Lock, grown))
		}
		testkit.Equal(t, visitsIn(9), 1)
		testkit.Equal(t, visitsIn(3), 3) // It has expired, but cannot be aged while it has no key.
		c.list(f, Key{Name: "w"})
		testkit.Equal(t, visitsIn(1000), 1)
		grow()
		testkit.Equal(t, visitsIn(1000), 2)
		grow()
		c.drop(f)
		testkit.Equal(t, len(c.aging.rounds), 0)
	})
}

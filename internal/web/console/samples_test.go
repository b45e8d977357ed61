package console

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/transact/transacttest"
)

var (
	aLock   = keyspace.Record{Kind: keyspace.String, Tag: 1}
	aString = keyspace.Record{Kind: keyspace.String}
	aFilter = keyspace.Record{Kind: keyspace.Filter}
)

func startSamples(t *testing.T) (samples *Samples, put func(record keyspace.Record, names ...string)) {
	s := transacttest.New(t)
	samples = NewSamples(s.Runner.Keys)
	s.Start()
	return samples, func(record keyspace.Record, names ...string) {
		for _, name := range names {
			testkit.Must(t, s.Runner.Keys.Update(t.Context(), func(tx *keyspace.Tx) error { return tx.Put([]byte(name), record) }))
		}
	}
}

func numbered(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("%03d", i))
	}
	return names
}

func expectNames(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}

func TestSamplesFollowChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		samples, put := startSamples(t)
		put(aLock, "b", "a", "overwritten")
		put(aFilter, "calm", "full", "half")
		put(keyspace.Record{Kind: keyspace.Sequence}, "idle", "tight")
		put(aString, "overwritten", "plain")
		expectNames(t, samples.Sequences(maps.All(map[string]float64{"tight": 0.9})), "tight", "idle")
		expectNames(t, samples.Locks(), "a", "b")
		expectNames(t, samples.Filters(maps.All(map[string]float64{"calm": 0, "half": 0.5, "full": 1})), "full", "half", "calm")
	})
}

func TestSampleThatRunsLowIsRefilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		samples, put := startSamples(t)
		names := numbered(sampleSize + 5)
		put(aLock, names...)
		expectNames(t, samples.Locks(), names[:sampleSize]...)
		put(aString, names[:sampleSize]...)
		expectNames(t, samples.Locks())
		time.Sleep(2 * time.Second)
		expectNames(t, samples.Locks(), names[sampleSize:]...)
	})
}

func TestRecountKeepsChangesMadeMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		samples, put := startSamples(t)
		put(aLock, "released elsewhere", "released here")
		visit, done := samples.Recount()
		visit("taken elsewhere", aLock)
		visit("released here", aLock)
		put(aLock, "taken here")
		put(aString, "released here")
		done()
		expectNames(t, samples.Locks(), "taken elsewhere", "taken here")
	})
}

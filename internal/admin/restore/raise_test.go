package restore

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/admin/offline"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/ranges"
	"github.com/nextid-project/nextid/internal/testkit"
)

func engineWith(t *testing.T, records offline.Page) engine.Engine {
	e := enginetest.Local(t, nil)
	testkit.Must(t, e.Update(t.Context(), func(tx *engine.Tx) error {
		for name, record := range records {
			tx.Put(keyspace.KeyOf(name), record.Encode())
		}
		return nil
	}))
	return e
}

func recordIn(t *testing.T, e engine.Engine, name string) keyspace.Record {
	entry, err := engine.Get(t.Context(), e, keyspace.KeyOf(name))
	testkit.Must(t, err)
	record, err := keyspace.Decode(entry)
	testkit.Must(t, err)
	return record
}

func text(value string) keyspace.Record {
	return keyspace.Record{Kind: keyspace.String, Value: []byte(value)}
}

func sequenceAt(mark, step, most int64) keyspace.Record {
	state := ranges.State{Settings: ranges.Settings{Start: step, Step: step, Max: most}, Mark: mark}
	return keyspace.Record{Kind: keyspace.Sequence, Deadline: 5, Value: state.Encode()}
}

func TestRaiseMovesSequencesOn(t *testing.T) {
	e := engineWith(t, offline.Page{
		"skipped": sequenceAt(10, 1, 1e6), "stepped": sequenceAt(10, 5, 1e6),
		"short": sequenceAt(10, 1, 50), "spent": sequenceAt(50, 1, 50),
		"given": sequenceAt(10, 5, 1e6), "ahead": sequenceAt(900, 1, 1e6), "integer": text("70"), "other": text("3"),
	})
	raise := Raise{Skip: 100, Past: map[string]int64{"given": 21, "ahead": 7, "integer": 60, "new": 8}}
	exhausted, err := raise.Check(t.Context(), e)
	if err != nil || !slices.Equal(exhausted, []string{"short"}) || recordIn(t, e, "new").Exists() {
		t.Fatalf("the check gave %q, %v, or has written", exhausted, err)
	}

	count, err := raise.Apply(t.Context(), e)
	testkit.Must(t, err)
	want := map[string]int64{
		"skipped": 110, "stepped": 510, "short": 50, "spent": 50, "given": 25, "ahead": 900, "integer": 70, "new": 8,
	}
	testkit.Equal(t, count, len(want))
	for name, mark := range want {
		record := recordIn(t, e, name)
		got := offline.StateOf(record).Mark
		if record.Kind != keyspace.Sequence || record.Deadline != keyspace.Never || got != mark {
			t.Errorf("%s is %+v, at %d; want %d", name, record, got, mark)
		}
	}
	testkit.Equal(t, string(recordIn(t, e, "other").Value), "3")
}

func TestRaiseVisitsEachSequenceOnce(t *testing.T) {
	records := offline.Page{}
	for i := range 300 { // more than two pages
		records[fmt.Sprint(i)] = sequenceAt(1, 1, 1e6)
	}
	e := engineWith(t, records)
	count, err := Raise{Skip: 10}.Apply(t.Context(), e)
	testkit.Must(t, err)
	testkit.Equal(t, count, len(records))
	for name := range records {
		testkit.Equal(t, offline.StateOf(recordIn(t, e, name)).Mark, 11)
	}
}

func TestRaiseRefusesWhatIsNoSequence(t *testing.T) {
	for name, want := range map[string]string{
		"word":                                  "neither a sequence nor an integer",
		strings.Repeat("n", keyspace.MaxName+1): "at most",
	} {
		e := engineWith(t, offline.Page{"word": text("x")})
		_, err := Raise{Past: map[string]int64{name: 1}}.Check(t.Context(), e)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.10s: got %v", name, err)
		}
	}
	_, err := Raise{}.Check(t.Context(), engineWith(t, offline.Page{"s": {Kind: keyspace.Sequence}}))
	if err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("a sequence with no state: got %v", err)
	}
}

func TestRaisedTokensAreNotUsedUp(t *testing.T) {
	const stored = command.MaxExact / 2
	testkit.Equal(t, Raise{Skip: 5}.Token(stored), stored+5)
	testkit.Equal(t, Raise{Skip: 1 << 63}.Token(stored), stored+largestTokenSkip)
}

func TestUnshareKeepsOneFoldersFilters(t *testing.T) {
	ours, theirs := uuid.New(), uuid.New()
	e := engineWith(t, offline.Page{
		"ours": {Kind: keyspace.Filter, Sharing: ours[:]}, "theirs": {Kind: keyspace.Filter, Sharing: theirs[:]},
		"deleted": {Reserved: 9}, "text": {Kind: keyspace.String, Reserved: 9},
	})
	lost, err := unshare(t.Context(), e, ours)
	if err != nil || !slices.Equal(lost, []string{"theirs"}) {
		t.Fatalf("got %q, %v", lost, err)
	}
	for name, isKept := range map[string]bool{"ours": true, "text": true, "theirs": false, "deleted": false} {
		record := recordIn(t, e, name)
		if (record.Revision != 0) != isKept || record.Reserved != keyspace.Never || len(record.Sharing) > 0 {
			t.Errorf("%s is %+v", name, record)
		}
	}
}

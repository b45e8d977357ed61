package engine

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/nextid-project/nextid/internal/testkit" // seeds rapid
)

type writesModel map[string]Write

// over is what Writes.Over should find.
func (m writesModel) over(stored []Entry, span Range, limit int) (found []Entry) {
	all := writesModel{}
	for _, entry := range stored {
		all[entry.Key] = Write{Entry: entry}
	}
	maps.Copy(all, m)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if span.Has(key) && !all[key].Deleted && len(found) < limit {
			found = append(found, all[key].Entry)
		}
	}
	return found
}

func TestWritesAreAMapThatRollsBack(t *testing.T) {
	keys := rapid.Map(rapid.IntRange(10, 49), strconv.Itoa)
	var stored []Entry
	for i := 10; i < 50; i += 3 {
		stored = append(stored, Entry{Key: strconv.Itoa(i), Revision: 1})
	}
	rapid.Check(t, func(t *rapid.T) {
		var writes Writes
		history := []writesModel{{}} // after each write
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for _, key := range rapid.SliceOfN(keys, 1, 12).Draw(t, "keys") {
					isDeleted := rapid.Bool().Draw(t, "deleted")
					entry := Entry{Key: key, Value: make([]byte, len(history)), Deleted: isDeleted}
					w := Write{Entry: entry, Placement: Placement(rapid.IntRange(0, 2).Draw(t, "placement"))}
					model := maps.Clone(history[len(history)-1])
					writes.Add(w)
					if old, isWritten := model[key]; isWritten && old.Placement != w.Placement {
						w.Placement = Atomic
					}
					model[key], history = w, append(history, model)
				}
			},
			"roll back": func(t *rapid.T) {
				length := rapid.IntRange(0, len(history)-1).Draw(t, "length")
				writes.truncate(length)
				history = history[:length+1]
			},
			"reset": func(*rapid.T) {
				writes.reset()
				history = history[:1]
			},
			"": func(t *rapid.T) {
				model, listed, bytes := history[len(history)-1], writesModel{}, 0
				for w := range writes.All {
					listed[w.Key], _ = writes.Find(w.Key)
					bytes += w.Size()
				}
				if !reflect.DeepEqual(listed, model) || writes.Len() != len(model) || writes.Bytes() != bytes {
					t.Fatalf("got %v, %d keys and %d bytes; want %v", listed, writes.Len(), writes.Bytes(), model)
				}
				span, limit := Range{keys.Draw(t, "from"), keys.Draw(t, "to")}, rapid.IntRange(0, 30).Draw(t, "limit")
				got, _ := writes.Over(span, limit, func(span Range, limit int) ([]Entry, error) {
					return writesModel{}.over(stored, span, limit), nil
				})
				if want := model.over(stored, span, limit); !reflect.DeepEqual(got, want) {
					t.Fatalf("scanned %v; want %v", got, want)
				}
			},
		})
	})
}

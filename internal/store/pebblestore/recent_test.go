package pebblestore

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/testkit"
)

// The keys outnumber what is remembered, and the values lie on both sides of the largest.
func TestRecentEntriesAreNeverStale(t *testing.T) {
	s, random := open(t, testkit.NewDisk(), true, testkit.Patience), rand.New(rand.NewPCG(1, 2))
	model := map[string]store.Entry{}
	for step := range 8000 {
		key := strconv.Itoa(random.IntN(1 + random.IntN(4*generationSize)))
		want := model[key]
		if got, err := store.GetOne(t.Context(), s, key); err != nil || got.Revision != want.Revision || !bytes.Equal(got.Value, want.Value) {
			t.Fatalf("step %d: got revision %d, %v; want %d", step, got.Revision, err, want.Revision)
		}
		value, isStale := bytes.Repeat([]byte{byte(step)}, random.IntN(3*largestRecent/2)), random.IntN(8) == 0
		txn := store.Txn{Compares: []store.Compare{{Key: key, Revision: want.Revision}}, Puts: []store.Put{{Key: key, Value: bytes.Clone(value)}}}
		if isStale {
			txn.Compares[0].Revision++
		}
		if random.IntN(4) == 0 {
			txn.Puts, txn.Deletes = nil, []string{key}
		}
		switch revision, err := s.Commit(t.Context(), txn); {
		case isStale != errors.Is(err, store.ErrConflict):
			t.Fatalf("step %d: got %v", step, err)
		case isStale:
		case txn.Puts == nil:
			delete(model, key)
		default:
			model[key] = store.Entry{Value: value, Revision: revision}
			clear(txn.Puts[0].Value) // The caller may use its buffer again.
		}
	}
}

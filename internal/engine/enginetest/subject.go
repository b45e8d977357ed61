package enginetest

import (
	"slices"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

// A Subject is an engine under test. Its methods fail the test, unless they return an error.
type Subject struct {
	engine.Engine
	T testing.TB
}

// Puts is a function that puts keys and values, which it takes in turn.
func Puts(keysAndValues ...string) engine.Func {
	return func(tx *engine.Tx) error {
		for pair := range slices.Chunk(keysAndValues, 2) {
			tx.Put(pair[0], []byte(pair[1]))
		}
		return nil
	}
}

// Show writes entries as "key=value key=value".
func Show(entries []engine.Entry) string {
	shown := make([]string, len(entries))
	for i, entry := range entries {
		shown[i] = entry.Key + "=" + string(entry.Value)
	}
	return strings.Join(shown, " ")
}

// Do runs an update.
func (s Subject) Do(fn func(*engine.Tx)) {
	s.T.Helper()
	testkit.Must(s.T, s.Update(s.T.Context(), func(tx *engine.Tx) error {
		fn(tx)
		return nil
	}))
}

// Put takes keys and values in turn.
func (s Subject) Put(keysAndValues ...string) {
	s.T.Helper()
	testkit.Must(s.T, s.Update(s.T.Context(), Puts(keysAndValues...)))
}

// Get reads a key in a View.
func (s Subject) Get(key string) engine.Entry {
	s.T.Helper()
	entry, err := engine.Get(s.T.Context(), s, key)
	testkit.Must(s.T, err)
	return entry
}

// All reads a range from a Snapshot.
func (s Subject) All(span engine.Range) (entries []engine.Entry) {
	s.T.Helper()
	testkit.Must(s.T, engine.Visit(s.T.Context(), s, span, func(entry engine.Entry) error {
		entries = append(entries, entry)
		return nil
	}))
	return entries
}

// Holds checks what a View gets for some keys, as Show writes those that exist.
func (s Subject) Holds(want string, keys ...string) {
	s.T.Helper()
	var found []engine.Entry
	for _, key := range keys {
		if entry := s.Get(key); entry.Exists() {
			found = append(found, entry)
		}
	}
	testkit.Equal(s.T, Show(found), want)
}

// Refuses checks the error of an update.
func (s Subject) Refuses(want error, fn engine.Func) {
	s.T.Helper()
	testkit.Is(s.T, s.Update(s.T.Context(), fn), want)
}

// Package collectiontest runs a collection, and a family on it, within a test's process.
package collectiontest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/engine/etcd"
	"github.com/nextid-project/nextid/internal/engine/postgres"
	"github.com/nextid-project/nextid/internal/engine/table"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
	"github.com/nextid-project/nextid/internal/testkit/testpg"
	"github.com/nextid-project/nextid/internal/transact"
)

// A World is one server's engine and clock.
type World struct {
	collection.Options
	Runner *transact.Runner
	// URL is that of the database, if the Engine is one.
	URL  string
	t    testing.TB
	name string
}

// NewClock returns a Clock that is set to Unix time.
func NewClock() *clock.Clock {
	c := clock.New(clock.Machine{})
	c.CatchUp(clock.Time(time.Now().UnixMilli()))
	return c
}

// NewWorld is for a collection on any engine.
func NewWorld(t testing.TB, name string, e engine.Engine, c *clock.Clock) *World {
	keys := keyspace.New(keyspace.Options{Engine: e, Clock: c, Logger: testkit.Quiet})
	runner := transact.New(transact.Options{Keys: keys})
	return &World{Options: collection.Options{Engine: e, Clock: c}, Runner: runner, t: t, name: name}
}

// Local is a single server, in memory. It may be made in a synctest bubble.
func Local(t testing.TB, name string) *World {
	c := NewClock()
	return NewWorld(t, name, enginetest.Local(t, c), c)
}

// Cluster starts an etcd, and returns a function that adds a server.
func Cluster(t testing.TB, name string) (join func() *World) {
	server := testetcd.Start(t)
	return func() *World {
		c, options := NewClock(), etcd.Options{Endpoints: []string{server.Address}, Prefix: "test/"}
		e := etcd.Open(options, etcd.EngineOptions{Clock: c, Collections: []string{name}})
		t.Cleanup(func() { testkit.Must(t, e.Close()) })
		return NewWorld(t, name, e.Engine, c)
	}
}

// Postgres is a single server whose collection is in a real PostgreSQL. tables is given the server's own engine.
func Postgres(t testing.TB, name string, tables func(own engine.Engine) table.Set) *World {
	shifts := new(collection.Shifts)
	c, url := NewClock(), testpg.Start(t, "fsync=off").URL("postgres")
	own := enginetest.Local(t, c)
	database, err := postgres.New(postgres.Options{
		URL: url, Writers: 2, Sets: []table.Set{tables(own)}, Clock: c, Logger: testkit.Quiet,
		Owner: collection.Binding{
			Own: own, Names: []string{name}, RaiseFormat: func(context.Context) error { return nil },
			Shifts: shifts,
		},
	})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, database.Close()) })
	testkit.Must(t, errors.Join(database.Start(t.Context()), database.Status()))
	w := NewWorld(t, name, database, c)
	w.Own, w.Shifts, w.URL = own, shifts, url
	return w
}

// EachEngine runs a test as a single server does, as one in a cluster, and if there are tables, on PostgreSQL.
func EachEngine(t *testing.T, name string, tables func(own engine.Engine) table.Set, test func(*testing.T, *World)) {
	t.Run("local", func(t *testing.T) { test(t, Local(t, name)) })
	t.Run("etcd", func(t *testing.T) { test(t, Cluster(t, name)()) })
	if tables != nil {
		t.Run("postgres", func(t *testing.T) { test(t, Postgres(t, name, tables)) })
	}
}

// Open returns the collection, until the test ends.
func (w *World) Open() *collection.Collection {
	c, err := collection.Open(w.t.Context(), w.name, w.Options)
	testkit.Must(w.t, err)
	w.t.Cleanup(func() { testkit.Must(w.t, c.Close()) })
	return c
}

// Package ledgertest runs a ledger, and a family on it, within a test's process.
package ledgertest

import (
	"bufio"
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/ledger"
	"github.com/nextid-project/nextid/internal/store/pebblestore"
	"github.com/nextid-project/nextid/internal/testkit"
)

// A World is a store and a clock, on which a test opens ledgers.
type World struct {
	ledger.Options
	t    *testing.T
	name ledger.Name
}

// NewWorld keeps its store in memory.
func NewWorld(t *testing.T, name ledger.Name, shared bool) World {
	s, err := pebblestore.Open(pebblestore.Options{FS: vfs.NewMem(), Dir: "/", Create: true, Timeout: testkit.Patience, Logger: slog.Default()})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, s.Close()) })
	c := clock.New(clock.Machine{})
	c.CatchUp(clock.Time(time.Now().UnixMilli()))
	return World{ledger.Options{Store: s, Clock: c, Shared: shared, Timeout: testkit.Patience}, t, name}
}

// EachKind runs a test as a single server does, and as one in a cluster.
func EachKind(t *testing.T, name ledger.Name, test func(*testing.T, World)) {
	t.Run("single", func(t *testing.T) { test(t, NewWorld(t, name, false)) })
	t.Run("shared", func(t *testing.T) { test(t, NewWorld(t, name, true)) })
}

// Open returns a ledger that lasts as long as the test.
func (w World) Open() *ledger.Ledger {
	l, err := ledger.Open(w.t.Context(), w.name, w.Options)
	testkit.Must(w.t, err)
	w.t.Cleanup(func() { testkit.Must(w.t, l.Close()) })
	return l
}

type client struct{ command.Client }

func (client) Block() (context.Context, error) { return context.Background(), nil }
func (client) Hangup() <-chan struct{}         { return nil }
func (client) Reserve(int) error               { return nil }

// Runner returns a function that runs a command whose words are separated by spaces.
func Runner(t *testing.T, registry *command.Registry) func(request string) testkit.Value {
	return func(request string) testkit.Value {
		call := command.Call{Client: client{}, Reply: new(command.Reply), Now: time.Now()}
		words := bytes.Fields([]byte(request))
		cmd, err := registry.Resolve(words)
		if err == nil {
			err = call.Run(cmd, words)
		}
		if err != nil {
			call.Reply.Error(err)
		}
		reply, err := testkit.ReadValue(bufio.NewReader(strings.NewReader(string(call.Reply.Buffer))))
		testkit.Must(t, err)
		return reply
	}
}

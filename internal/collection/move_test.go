package collection_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/table"
	"github.com/nextid-project/nextid/internal/testkit"
)

// A database that fails over just after a move may have lost the commit that ended it.
func TestMoveThatHasEndedDoesNotCopyAgain(t *testing.T) {
	ctx, raise := t.Context(), func(context.Context) error { return nil }
	binding := collection.Binding{Own: collectiontest.Local(t, "x").Engine, Names: []string{"x"}, RaiseFormat: raise}
	move := &collection.Move{Binding: binding}
	draft, err := move.Claim(ctx, table.Stamp{})
	testkit.Must(t, err)
	move.IsCopied = true
	_, err = move.Claim(ctx, table.Stamp{Owner: draft.ID})
	testkit.Must(t, errors.Join(err, move.Confirm(ctx)))

	again := &collection.Move{Binding: binding}
	if claim, err := again.Claim(ctx, table.Stamp{Owner: draft.ID}); !errors.Is(err, engine.ErrWrongStore) {
		t.Errorf("it claimed %q, with %v", claim.ID, err)
	}
}

func TestMoveCopiesLargeRecordsInSmallCommits(t *testing.T) {
	own, to := collectiontest.Local(t, "x").Engine, collectiontest.Local(t, "x").Engine
	testkit.Must(t, own.Update(t.Context(), func(tx *engine.Tx) error {
		for i := range 5 {
			tx.Put(fmt.Sprint("x/k/", i), make([]byte, 512<<10))
		}
		return nil
	}))
	var commits []int
	move := &collection.Move{Binding: collection.Binding{Own: own}}
	copied := func(records int) { commits = append(commits, records) }
	testkit.Must(t, move.Copy(t.Context(), to, collection.Part{Prefix: "x/k/"}, copied))
	testkit.Equal(t, fmt.Sprint(commits), "[2 2 1]")
	var stored int
	testkit.Must(t, to.View(t.Context(), func(tx *engine.Tx) error {
		stored = len(tx.Scan(engine.Prefix("x/k/"), 10))
		return nil
	}))
	testkit.Equal(t, stored, 5)
}

func TestRunningServerLearnsTheShiftOfADatabaseThatComesLater(t *testing.T) {
	ctx, world := t.Context(), collectiontest.Local(t, "x")
	binding := collection.Binding{
		Own: world.Engine, Names: []string{"x"}, RaiseFormat: func(context.Context) error { return nil },
		Shifts: new(collection.Shifts),
	}
	options := collection.Options{Engine: world.Engine, Own: world.Engine, Shifts: binding.Shifts, Clock: world.Clock}
	c, err := collection.Open(ctx, "x", options)
	testkit.Must(t, err)
	defer c.Close()

	ahead := table.Stamp{Owner: "another", Time: world.Clock.Now() + 1e9}
	claim, err := collection.Adoption{Binding: binding, Clock: world.Clock}.Claim(ctx, ahead)
	testkit.Must(t, errors.Join(err, binding.Confirm(ctx)))
	testkit.Must(t, c.View(ctx, func(tx *collection.Tx) error {
		testkit.Equal(t, tx.Shift(), claim.Shift)
		return nil
	}))
}

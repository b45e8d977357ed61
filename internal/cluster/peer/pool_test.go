package peer

import (
	"context"
	"errors"
	"net"
	"testing"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/testkit"
)

// A slowEngine lets something happen once, between a read and its answer.
type slowEngine struct {
	engine.Engine
	meanwhile func()
}

func (e *slowEngine) View(ctx context.Context, fn engine.Func) error {
	err := e.Engine.View(ctx, fn)
	if event := e.meanwhile; event != nil {
		e.meanwhile = nil
		event()
	}
	return err
}

type fixture struct {
	t      *testing.T
	pool   *Pool
	engine *slowEngine
	folder uuid.UUID
}

func newFixture(t *testing.T) *fixture {
	e := &slowEngine{Engine: enginetest.Local(t, clock.New(clock.Machine{}))}
	pool := NewPool(e, Dialer{ClusterPort: func(context.Context, string) (net.Conn, error) {
		return nil, errors.New("the test has no network")
	}})
	t.Cleanup(pool.Close)
	return &fixture{t: t, pool: pool, engine: e, folder: uuid.New()}
}

func (f *fixture) publish(password string) {
	testkit.Must(f.t, engine.Save(f.t.Context(), f.engine, Key(f.folder), Contact{Password: password}))
}

func (f *fixture) lookUp() *peer {
	found, _, err := f.pool.lookUp(f.t.Context(), f.folder)
	testkit.Must(f.t, err)
	return found
}

func TestSlowLookupDoesNotBringBackAnOlderProcess(t *testing.T) {
	f := newFixture(t)
	f.publish("older")
	var newer *peer
	f.engine.meanwhile = func() {
		f.publish("newer")
		newer = f.lookUp()
	}
	testkit.Equal(t, f.lookUp().Password, "newer")
	testkit.Equal(t, f.pool.find(f.folder), newer)
	testkit.Must(t, newer.ctx.Err())
}

func TestNewProcessIsMetAfterRevisionsHaveGoneBack(t *testing.T) {
	f := newFixture(t)
	f.pool.meet(f.folder, Contact{Password: "before the restore"}, 1000, nil)
	f.publish("after it")
	testkit.Equal(t, f.lookUp().Password, "after it")
}

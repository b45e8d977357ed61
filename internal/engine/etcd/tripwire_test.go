package etcd

import (
	"context"
	"testing"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
)

func TestTripwire(t *testing.T) {
	t.Run("embedded", func(t *testing.T) { testTripwire(t, open(t, nil, testetcd.Start(t).Address)) })
	t.Run("installed", func(t *testing.T) { testTripwire(t, open(t, nil, testetcd.StartInstalled(t).Address)) })
	t.Run("with a login", func(t *testing.T) {
		client, _ := startWithLogin(t)
		e := New(client, EngineOptions{})
		defer e.Close()
		testTripwire(t, e)
	})
}

func testTripwire(t *testing.T, e *Engine) {
	s := enginetest.Subject{Engine: e, T: t}
	for range 10 {
		wire, err := e.SetTripwire(t.Context(), "k")
		testkit.Must(t, err)
		expect := func(want bool) {
			t.Helper()
			isTripped, err := wire.IsTripped(t.Context())
			testkit.Must(t, err)
			testkit.Equal(t, isTripped, want)
		}
		expect(false)
		s.Put("k2", "1")
		expect(false)
		s.Put("k", "1")
		s.Do(func(tx *engine.Tx) { tx.Delete("k") })
		expect(true)
		wire.Close()
	}
}

func TestTripwireThatHasLostItsStreamIsTripped(t *testing.T) {
	etcd := testetcd.Start(t)
	e := open(t, nil, etcd.Address)
	wire, err := e.SetTripwire(t.Context(), "k")
	testkit.Must(t, err)
	defer wire.Close()
	etcd.Stop()
	testkit.Must(t, etcd.Start())
	isTripped, _ := wire.IsTripped(t.Context())
	testkit.Equal(t, isTripped, true)
}

func TestTripwiresOfAnEngineAndItsForksAreBounded(t *testing.T) {
	e := open(t, nil, testetcd.Start(t).Address)
	e.tripwires = make(chan struct{}, 2)
	ended, end := context.WithCancel(t.Context())
	end()
	_, err := e.SetTripwire(ended, "k") // One that fails takes no room.
	testkit.Is(t, err, engine.ErrUnavailable)

	first, err := e.SetTripwire(t.Context(), "k")
	testkit.Must(t, err)
	second, err := e.Fork().SetTripwire(t.Context(), "k")
	testkit.Must(t, err)
	defer second.Close()
	_, err = e.SetTripwire(t.Context(), "k")
	testkit.Is(t, err, errTooManyTripwires)

	first.Close()
	testkit.Eventually(t, "there is room again", func() bool {
		third, err := e.SetTripwire(t.Context(), "k")
		if err == nil {
			third.Close()
		}
		return err == nil
	})
}

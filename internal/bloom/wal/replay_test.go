package wal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/testkit"
)

// stateOf is all that is stored of some filters.
func stateOf(filters ...*Filter) string {
	var state strings.Builder
	buffer := make([]byte, ChunkSize)
	for _, f := range filters {
		state.Write(appendDesign(nil, f.Design()))
		_ = f.Chunks(f.Design(), buffer, func(layer int, offset int64, data []byte) error {
			if !bytes.Equal(data, zeros[:len(data)]) {
				fmt.Fprint(&state, layer, offset, string(data))
			}
			return nil
		})
	}
	return state.String()
}

// A forgetter clears a bitmap's bits as well as setting them, and makes a window drop its layers.
type forgetter struct {
	sync.Mutex
	t              *testing.T
	bitmap, window *Filter
	clock          *clock.Clock
	random         *rand.Rand
}

func newForgetter(t *testing.T, w *WAL) *forgetter {
	g := &forgetter{t: t, clock: clock.New(clock.Machine{}), random: rand.New(rand.NewPCG(1, 2))}
	design, err1 := bloom.NewWindowDesign(8, 1e-6, 100*time.Millisecond, g.clock)
	var err2, err3 error
	g.window, err2 = w.Create(design, false)
	g.bitmap, err3 = w.CreateBitmap([]byte("\xff\xff"))
	testkit.Must(t, errors.Join(err1, err2, err3, w.log.Persist()))
	return g
}

// change makes one record, and moves the time on.
func (g *forgetter) change() {
	time.Sleep(time.Duration(g.random.IntN(8)) * time.Millisecond)
	if g.random.IntN(2) == 0 {
		g.bitmap.SetBit(uint32(g.random.IntN(16)+g.random.IntN(2)<<30), g.random.IntN(2) == 0)
		return
	}
	_, err := g.window.Add(g.window.At(time.Now(), g.clock), item(g.window, g.random.IntN(30)))
	if errors.Is(err, bloom.ErrMustGrow) {
		design, _ := g.window.Grown(g.clock)
		err = g.window.Extend(g, design)
	}
	testkit.Must(g.t, err)
}

// betweenChunks does some work each time that a snapshot asks whether to go on.
type betweenChunks struct {
	context.Context
	work func()
}

func (c betweenChunks) Err() error {
	c.work()
	return nil
}

// The filters change while the snapshot reads them, so replaying its log goes over newer bits and layers.
func TestAPowerCutLeavesAStateThatTheFiltersHaveHad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := testkit.NewDisk()
		w := open(t, disk)
		g := newForgetter(t, w)
		states, synced := []string{stateOf(g.bitmap, g.window)}, 0
		change := func(count int) {
			for range count {
				g.change()
				testkit.Must(t, w.log.Flush(w.log.Position()))
				states = append(states, stateOf(g.bitmap, g.window))
			}
		}
		check := func(cut *testkit.Disk, least int) {
			after := open(t, cut, g.bitmap.ID, g.window.ID)
			state := stateOf(after.filters[g.bitmap.ID], after.filters[g.window.ID])
			if !slices.Contains(states[least:], state) {
				t.Fatalf("the state is none of those from %d to %d", least, len(states)-1)
			}
		}
		for round := range uint64(20) {
			change(30)
			check(disk.AfterPowerCut(50, round), synced)
			synced = len(states) - 1
			testkit.Must(t, w.Snapshot(betweenChunks{t.Context(), func() { change(15) }}))
			check(disk.AfterPowerCut(0, 0), synced)
			check(disk.AfterPowerCut(100, 0), len(states)-1)
		}
	})
}

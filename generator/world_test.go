package generator

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

const day = 24 * time.Hour

var errDisk = errors.New("the disk is broken")

type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// A world is a clock that can step and a disk that can fail, around one
// generator at a time. It runs in a synctest bubble, so waiting takes no time.
type world struct {
	*Generator
	t      tester
	config Config
	offset atomic.Int64

	mu         sync.Mutex
	mark       Mark
	broken     bool
	lateWrites bool // a failed save takes effect anyway
}

func newWorld(t tester, config Config) *world {
	w := &world{t: t}
	w.offset.Store(int64(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))))
	config.Store, config.WallClock, config.Logger = w, w.now, slog.New(slog.DiscardHandler)
	w.config = config
	w.start()
	t.Cleanup(func() { _ = w.Close() })
	return w
}

func (w *world) now() time.Time              { return time.Now().Add(time.Duration(w.offset.Load())) }
func (w *world) step(by time.Duration)       { w.offset.Add(int64(by)) }
func (w *world) lead(id int64) time.Duration { return w.timeOf(id).Sub(w.now()) }

func (w *world) Load(context.Context) (Mark, error) { return w.stored(), nil }

func (w *world) Save(_ context.Context, mark Mark) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.broken || w.lateWrites {
		w.mark = mark
	}
	if w.broken {
		return errDisk
	}
	return nil
}

func (w *world) stored() Mark {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.mark
}

func (w *world) setDisk(broken, lateWrites bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.broken, w.lateWrites = broken, lateWrites
}

func (w *world) start() {
	w.t.Helper()
	w.setDisk(false, false)
	g, err := New(context.Background(), w.config)
	testkit.Must(w.t, err)
	w.Generator = g
}

// crash ends the generator without letting it write anything more.
func (w *world) crash() {
	w.setDisk(true, false)
	_ = w.Close()
}

func (w *world) next() int64 {
	w.t.Helper()
	return w.batch(1)[0]
}

func (w *world) batch(n int) []int64 {
	w.t.Helper()
	ids := make([]int64, n)
	testkit.Must(w.t, w.Lane(0).Fill(context.Background(), ids))
	return ids
}

func (w *world) last(n int) int64 {
	w.t.Helper()
	return w.batch(n)[n-1]
}

func (w *world) timeOf(id int64) time.Time {
	w.t.Helper()
	parts, err := w.layout.Decode(id)
	testkit.Must(w.t, err)
	return parts.Time
}

func (w *world) refuses(want error) {
	w.t.Helper()
	if id, err := w.Next(context.Background()); !errors.Is(err, want) {
		w.t.Fatalf("Next() = %d, %v; want %v", id, err, want)
	}
	if err := w.Status().Err; !errors.Is(err, want) {
		w.t.Fatalf("Status().Err = %v; want %v", err, want)
	}
}

func mustLayout(t tester, text string) Layout {
	t.Helper()
	layout, err := ParseLayout(text)
	testkit.Must(t, err)
	return layout
}

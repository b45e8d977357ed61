package waitline

import (
	"slices"
	"testing"
)

func expectWoken(t *testing.T, waiters []*Waiter, want ...int) {
	t.Helper()
	var woken []int
	for i, w := range waiters {
		select {
		case <-w.woken:
			woken = append(woken, i)
		default:
		}
	}
	if !slices.Equal(woken, want) {
		t.Errorf("%v were woken; want %v", woken, want)
	}
}

func TestEachCallTakesAnotherWaiter(t *testing.T) {
	var lines Lines
	w := []*Waiter{lines.Join("a"), lines.Join("b"), lines.Join("a"), lines.Join("a")}
	lines.Call("a")
	lines.Call("a")
	lines.Call("nobody's")
	expectWoken(t, w, 0, 2)
	if w[0].Leave() || !w[3].Leave() || lines.Total() != 1 || len(lines.byName) != 1 {
		t.Errorf("%d are left, in %d lines", lines.Total(), len(lines.byName))
	}
}

func TestOnlyTheFirstHandsOn(t *testing.T) {
	var lines Lines
	w := []*Waiter{lines.Join("a"), lines.Join("a"), lines.Join("a")}
	following := 0
	for _, each := range w {
		each.Follow(func() func() { following++; return func() { following-- } })
	}
	w[1].StepAside()
	expectWoken(t, w)
	w[0].StepAside()
	expectWoken(t, w, 2)
	if following != 1 || lines.First("a") != w[2] {
		t.Errorf("the line is followed %d times", following)
	}
	w[2].StepAside()
	if following != 0 {
		t.Error("an empty line is still followed")
	}
}

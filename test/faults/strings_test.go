//go:build unix

package faults

import (
	"fmt"
	"sync"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/nextid-project/nextid/internal/testkit"
)

// A history is the requests on one key after another.
// Each is short, since requests with no reply make a check exponential.
type history[Input any] struct {
	mu       sync.Mutex
	picked   int
	byKey    map[int][]porcupine.Operation
	unknowns int
}

// pick returns the key that all clients are now using, and a number that no other request has.
func (h *history[Input]) pick() (key, unique int) {
	const perKey = 100
	h.mu.Lock()
	defer h.mu.Unlock()
	h.picked++
	return h.picked / perKey, h.picked
}

func (h *history[Input]) add(c *client, key int, input Input, e exchange) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byKey == nil {
		h.byKey = map[int][]porcupine.Operation{}
	}
	if e.outcome != refused {
		h.byKey[key] = append(h.byKey[key], porcupine.Operation{
			ClientId: c.id, Input: input, Output: e, Call: e.called, Return: e.done,
		})
	}
	if e.outcome == unknown {
		h.unknowns++
	}
}

func (h *history[Input]) check(t *testing.T, what string, model porcupine.Model) string {
	count := 0
	for key, operations := range h.byKey {
		if result := porcupine.CheckOperationsTimeout(model, operations, testkit.Patience); result != porcupine.Ok {
			t.Errorf("the history of %s %d is %v: %+v", what, key, result, operations)
		}
		count += len(operations)
	}
	if count == 0 {
		t.Errorf("no request on %s was made", what)
	}
	return fmt.Sprintf("%d requests on %s, %d with an unknown outcome, in %d histories",
		count, what, h.unknowns, len(h.byKey))
}

type stringRequest struct{ name, value string }

// stringModel's state is what GET would give.
var stringModel = porcupine.Model{
	Init: func() any { return null },
	Step: func(state, input, output any) (bool, any) {
		held, request, e := state.(string), input.(stringRequest), output.(exchange)
		want, next := held, held
		switch {
		case request.name == "SET":
			next = "$" + request.value
		case request.name == "SETNX" && held == null:
			want, next = ":1", "$"+request.value
		case request.name == "SETNX", request.name == "DEL" && held == null:
			want = ":0"
		case request.name == "DEL":
			want, next = ":1", null
		}
		return e.outcome == unknown || e.String() == want, next
	},
}

const null = "$-1"

type stringLoad struct{ history[stringRequest] }

func newStrings() *stringLoad { return &stringLoad{} }

func (w *stringLoad) step(c *client) bool {
	key, unique := w.pick()
	name, value := fmt.Sprint("string", key), fmt.Sprint(unique)
	choices := [][]string{
		{"GET", name}, {"GET", name}, {"SET", name, value, "GET"}, {"SETNX", name, value}, {"DEL", name},
	}
	words := choices[c.random.IntN(len(choices))]
	e := c.do(words...)
	w.add(c, key, stringRequest{words[0], value}, e)
	return e.outcome == answered
}

func (w *stringLoad) check(t *testing.T, _ *world) string {
	return w.history.check(t, "strings", stringModel)
}

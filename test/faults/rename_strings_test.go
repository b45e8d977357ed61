//go:build unix

package faults

import (
	"fmt"
	"testing"

	"github.com/anishathalye/porcupine"
)

// A pairRequest is on one of two keys, and perhaps the other as well.
type pairRequest struct {
	name, value string
	key         int
}

// A pair is what GET would give for each of two keys.
type pair [2]string

// after is the reply to a request, and the state that it leaves.
func (p pair) after(request pairRequest) (reply string, next pair) {
	key, other := request.key, 1-request.key
	switch {
	case request.name == "MGET":
		return "[" + p[key] + " " + p[other] + "]", p
	case request.name == "GET":
		return p[key], p
	case request.name == "SET":
		reply, p[key] = p[key], "$"+request.value
		return reply, p
	case p[key] == null:
		return "-" + noSuchKey, p
	case request.name == "RENAMENX" && p[other] != null:
		return ":0", p
	}
	p[key], p[other] = null, p[key]
	if request.name == "RENAMENX" {
		return ":1", p
	}
	return "+OK", p
}

var pairModel = porcupine.Model{
	Init: func() any { return pair{null, null} },
	Step: func(state, input, output any) (bool, any) {
		want, next := state.(pair).after(input.(pairRequest))
		e := output.(exchange)
		return e.outcome == unknown || e.String() == want, next
	},
}

// renamedStrings moves values between two keys, which must behave as one linearizable object.
type renamedStrings struct{ history[pairRequest] }

func newRenamedStrings() *renamedStrings { return &renamedStrings{} }

func (w *renamedStrings) step(c *client) bool {
	number, unique := w.pick()
	side, value := c.random.IntN(2), fmt.Sprint(unique)
	key, other := fmt.Sprint("pair", number, "-", side), fmt.Sprint("pair", number, "-", 1-side)
	choices := [][]string{
		{"GET", key},
		{"MGET", key, other},
		{"SET", key, value, "GET"},
		{"RENAME", key, other},
		{"RENAMENX", key, other},
	}
	words := choices[c.random.IntN(len(choices))]
	e := c.doAllowing([]string{noSuchKey}, words...)
	w.add(c, number, pairRequest{words[0], value, side}, e)
	return e.outcome == answered
}

func (w *renamedStrings) check(t *testing.T, _ *world) string {
	return w.history.check(t, "renamed strings", pairModel)
}

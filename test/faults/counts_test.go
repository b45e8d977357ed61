//go:build unix

package faults

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/anishathalye/porcupine"
)

// takeBlock reads a key and then raises it, and gives what it read, as Redisson's ID generator does.
const takeBlock = "local start = redis.call('get', KEYS[1]); redis.call('incrby', KEYS[1], ARGV[1]); " +
	"return tonumber(start) or 0"

type countRequest struct {
	name   string
	amount int64
}

// countModel's state is the key's number. Every request is one step, with no gap before it.
var countModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, output any) (bool, any) {
		held, request, e := state.(int64), input.(countRequest), output.(exchange)
		want := ":" + strconv.FormatInt(held, 10)
		switch {
		case request.name == "INCRBY":
			want = ":" + strconv.FormatInt(held+request.amount, 10)
		case request.name == "GET" && held == 0:
			want = null
		case request.name == "GET":
			want = "$" + strconv.FormatInt(held, 10)
		}
		return e.outcome == unknown || e.String() == want, held + request.amount
	},
}

// counts are plain INCR keys, and ranged ones that only scripts raise.
type counts struct {
	history[countRequest]
	// A single server's crash may skip a plain key's values, unless that has a deadline.
	needsDeadline bool
}

func newCounts(w *world) *counts { return &counts{needsDeadline: len(w.members) == 0} }

func (w *counts) step(c *client) bool {
	key, _ := w.pick()
	name, request := fmt.Sprint("count", key), countRequest{amount: 1 + c.random.Int64N(3)}
	amount, isRanged := fmt.Sprint(request.amount), key%2 == 1 && !w.needsDeadline
	script := takeBlock
	if w.needsDeadline {
		script = "local start = (function() " + takeBlock + " end)(); " +
			"redis.call('expire', KEYS[1], 1000000); return start"
	} else if isRanged {
		script = "local start = (function() " + takeBlock + " end)(); redis.call('seq.alter', KEYS[1]); return start"
	}
	words := []string{"EVAL", script, "1", name, amount}
	switch choice := c.random.IntN(3); {
	case choice == 0:
		words, request.amount = []string{"GET", name}, 0
	case choice == 1 && !isRanged && !w.needsDeadline:
		words = []string{"INCRBY", name, amount}
	}
	request.name = words[0]
	e := c.do(words...)
	w.add(c, key, request, e)
	return e.outcome == answered
}

func (w *counts) check(t *testing.T, _ *world) string {
	return w.history.check(t, "INCR keys", countModel)
}

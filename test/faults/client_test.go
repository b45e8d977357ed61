//go:build unix

package faults

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

var began = time.Now()

// now is the one clock of all the histories.
func now() int64 { return int64(time.Since(began)) }

// A client keeps to one address, and connects again when it must.
type client struct {
	t       *testing.T
	id      int
	address string
	random  *rand.Rand
	conn    net.Conn
	reader  *bufio.Reader
	// connection numbers them, for promises that hold only within one.
	connection int
	served     atomic.Int64
	// setback is the last request that was not answered, and why.
	setback string
}

func newClient(t *testing.T, id int, address string) *client {
	return &client{t: t, id: id, address: address, random: rand.New(rand.NewPCG(*seed, uint64(1+id)))}
}

func (c *client) run(ctx context.Context, load workload) {
	defer c.hangUp()
	for ctx.Err() == nil {
		if load.step(c) {
			c.served.Add(1)
			time.Sleep(2 * time.Millisecond)
		} else {
			time.Sleep(30 * time.Millisecond)
		}
	}
}

// An outcome is what a client knows of a request.
type outcome int

const (
	answered outcome = iota
	refused          // it surely had no effect
	unknown          // it may have its effect at any time
)

// An exchange is a request's reply, and when it was under way.
type exchange struct {
	testkit.Value
	outcome      outcome
	called, done int64
}

func (c *client) do(words ...string) exchange { return c.pipeline(words)[0] }

// These errors begin the right answers to some requests.
const (
	noSuchKey    = "ERR no such key"
	noSuchFilter = "ERR not found"
	wouldFall    = "ERR the key is a sequence at"
)

// doAllowing takes an error that begins with one of the texts as an answer.
func (c *client) doAllowing(allowed []string, words ...string) exchange {
	return c.pipelineAllowing(allowed, words)[0]
}

// pipeline fails the test at any error that a fault does not explain.
func (c *client) pipeline(requests ...[]string) []exchange {
	return c.pipelineAllowing(nil, requests...)
}

func (c *client) pipelineAllowing(allowed []string, requests ...[]string) []exchange {
	exchanges, called := make([]exchange, len(requests)), now()
	var raw strings.Builder
	for _, words := range requests {
		raw.WriteString(testkit.Request(words...))
	}
	lost, err := refused, c.connect()
	if err == nil {
		lost = unknown
		_, err = c.conn.Write([]byte(raw.String()))
	}
	for i := range exchanges {
		e := &exchanges[i]
		if err == nil {
			e.Value, err = testkit.ReadValue(c.reader)
		}
		e.called, e.done = called, now()
		switch code, _, _ := strings.Cut(e.Text, " "); {
		case err != nil:
			e.outcome = lost
			c.hangUp()
		case e.Kind != '-' || code == "NOTHELD":
		case slices.ContainsFunc(allowed, func(text string) bool { return strings.HasPrefix(e.Text, text) }):
		case code == "TRYAGAIN" || code == "OOM" && strings.Contains(e.Text, "its quota"):
			e.outcome = refused
		case code == "UNCERTAIN":
			e.outcome = unknown
		default:
			c.t.Errorf("%q: %v", requests[i], e.Value)
			e.outcome = unknown
		}
		if e.outcome != answered {
			c.setback = fmt.Sprintf("%.100q: %v, %v", requests[i], e.Value, err)
		}
		if e.outcome == unknown {
			e.done = math.MaxInt64
		}
	}
	return exchanges
}

func (c *client) connect() (err error) {
	if c.conn == nil {
		if c.conn, err = net.Dial("tcp", c.address); err != nil {
			return err
		}
		c.reader, c.connection = bufio.NewReader(c.conn), c.connection+1
	}
	return c.conn.SetDeadline(time.Now().Add(15 * time.Second))
}

func (c *client) hangUp() {
	if c.conn != nil {
		_ = c.conn.Close()
		c.conn = nil
	}
}

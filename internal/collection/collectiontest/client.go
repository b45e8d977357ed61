package collectiontest

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/testkit"
)

// A Client runs commands as a connection does: first as on an event loop, and again if they must block.
// A request's words are separated by spaces.
type Client struct {
	// Blocked counts the commands that have left the loop.
	Blocked int

	world    *World
	registry *command.Registry
	call     command.Call
	session  session
}

type session struct {
	command.Client
	mayBlock bool
	log      command.Log
	position uint64
}

func (s *session) Block() (context.Context, error) {
	if !s.mayBlock {
		return nil, command.ErrMustBlock
	}
	return context.Background(), nil
}

func (*session) User() *command.User                      { return nil }
func (*session) Hangup() <-chan struct{}                  { return nil }
func (*session) Reserve(int) error                        { return nil }
func (s *session) After(log command.Log, position uint64) { s.log, s.position = log, position }

// Client returns a new Client for some families of commands.
func (w *World) Client(families ...command.Family) *Client {
	c := &Client{world: w, registry: command.NewRegistry(families...)}
	c.call = command.Call{Client: &c.session, Reply: new(command.Reply)}
	return c
}

func (c *Client) step(request string) command.Step {
	words := bytes.Fields([]byte(request))
	cmd, err := c.registry.Resolve(words)
	testkit.Must(c.world.t, err)
	return command.Step{Command: cmd, Words: words}
}

// start does not wait for a commit that is made on the loop.
func (c *Client) start(step command.Step) error {
	c.call.Reply.Truncate(0)
	c.session.mayBlock, c.call.FollowsWrites = false, c.session.log != nil
	err := c.call.Run(step.Command, step.Words)
	if errors.Is(err, command.ErrMustBlock) {
		c.Blocked++
		c.session.mayBlock = true
		err = c.call.Run(step.Command, step.Words)
	}
	return err
}

func (c *Client) flush() error {
	log := c.session.log
	if log == nil {
		return nil
	}
	c.session.log = nil
	return log.Flush(c.session.position)
}

func (c *Client) parse(reply []byte, err error) testkit.Value {
	if err != nil {
		var failure command.Reply
		failure.Error(err)
		reply = failure.Buffer
	}
	value, err := testkit.ReadValue(bufio.NewReader(bytes.NewReader(reply)))
	testkit.Must(c.world.t, err)
	return value
}

// Do runs one request.
func (c *Client) Do(request string) testkit.Value {
	err := c.start(c.step(request))
	return c.parse(c.call.Reply.Buffer, errors.Join(err, c.flush()))
}

// Multi runs requests as EXEC does.
func (c *Client) Multi(requests ...string) (replies []testkit.Value) {
	var steps []command.Step
	for _, request := range requests {
		steps = append(steps, c.step(request))
	}
	c.session.mayBlock = true
	testkit.Must(c.world.t, c.world.Runner.Transact(&c.call, steps, nil))
	for _, step := range steps {
		replies = append(replies, c.parse(step.Reply, step.Err))
	}
	return replies
}

// Repeat runs a request as a busy server would, with fifty to a commit. vary may change its words.
func (c *Client) Repeat(b *testing.B, request string, vary func(i int, words [][]byte)) {
	step := c.step(request)
	for i := range b.N {
		if vary != nil {
			vary(i, step.Words)
		}
		err := c.start(step)
		if err == nil && (i%50 == 49 || i == b.N-1) {
			err = c.flush()
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}

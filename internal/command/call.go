package command

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"
)

// ErrMustBlock is how [Client.Block] asks for a command to be started again,
// somewhere that it can wait. A handler just returns it.
var ErrMustBlock = errors.New("the command must be run where it can block")

// ErrMustCommit is ErrMustBlock from a command that is about to use the store,
// and may share a commit with those pipelined after it.
var ErrMustCommit = fmt.Errorf("%w, to commit", ErrMustBlock)

// PeerUser is the name under which the servers of a cluster log in to each other.
const PeerUser = "nextid-peer"

// ActAs is how a server that forwards a transaction says whose it is. It follows MULTI, with a [User]'s Name and Rules.
const ActAs = "PEER.AS"

// A Client is the connection that a command came from.
type Client interface {
	// ID is unique among the server's connections.
	ID() uint64
	// IsPeer reports whether the client is another server of the cluster.
	IsPeer() bool
	// User is what the client may do, or nil if it may do everything. It stays the same while a request runs.
	User() *User
	// Denied hears of each request that the User was refused, even if a script catches the error.
	Denied(*Denial)

	// Block must be called before a handler waits or does lengthy work, and
	// before it changes anything. If it fails, the handler returns that error
	// and is run again from the top, on a goroutine of its own, where Block
	// succeeds. So a handler is plain blocking code, yet holds up no other
	// client. The context ends when the connection is gone.
	Block() (context.Context, error)

	// Hangup closes when the client has stopped sending or the server is
	// draining, which should end an open-ended wait. Call it after Block.
	Hangup() <-chan struct{}

	// Reserve makes room for a reply that may be large, or refuses it before
	// any memory is spent.
	Reserve(size int) error

	// Repeats counts the requests pipelined right after this one that are the
	// same word for word. A handler may answer them too, and then calls Answered.
	Repeats() int
	Answered(repeats int)

	// After holds the reply back until a log has been written up to a position.
	// A whole pipeline shares one write. If that fails, its error replaces the reply.
	After(log Log, position uint64)
}

// A Log is where changes are recorded that have already been made in memory.
type Log interface {
	// IsQuick reports whether Flush would return without waiting for the disk.
	IsQuick(position uint64) bool
	// Flush returns once the records up to a position are safe to acknowledge.
	Flush(position uint64) error
}

// A Notifier is a Log that is written in the background, so that no goroutine need wait for it.
type Notifier interface {
	// Notify calls done, which must not wait, once IsQuick holds. It may do so before it returns.
	Notify(position uint64, done func())
}

// A Relay is a Log of requests that another server answers. A command that passes one to After writes no reply.
type Relay interface {
	Log
	Notifier
	// AppendReplies gives the next replies, in order, after Flush, which does not fail.
	AppendReplies(to []byte, count int) []byte
}

// A Transactor runs commands that have a Scope, several at a time. The call has blocked.
type Transactor interface {
	// Watch notes the state of the call's keys.
	Watch(call *Call) ([]Watch, error)
	// Transact fills in the steps' outcomes, or fails as a whole: with ErrChanged if a watched key has.
	Transact(call *Call, steps []Step, watches []Watch) error
	// Pipeline is Transact for as many of the first steps as gain by it, which
	// may be none. Other clients may come between them.
	Pipeline(call *Call, steps iter.Seq[Step]) (taken []Step, err error)
}

// A Watch is a key that a transaction will depend on.
type Watch interface{ Close() }

// ErrChanged means that a transaction did not run, because of a Watch.
var ErrChanged = errors.New("a watched key has changed")

// A Step is one of several commands that run together. Its outcome is a reply or an error.
type Step struct {
	Command *Command
	Words   [][]byte
	Reply   []byte
	Err     error
}

// FailAll makes an error the outcome of every step.
func FailAll(steps []Step, err error) {
	for i := range steps {
		steps[i].Reply, steps[i].Err = nil, err
	}
}

// A Call is one request and its reply. Its byte slices are valid only until the
// handler returns: copy what you keep.
type Call struct {
	Client
	Reply   *Reply
	Command *Command
	// Words is the whole request, name and all.
	Words [][]byte
	// Now was read after the request arrived. A whole pipeline may share it.
	Now time.Time
	// FollowsWrites is set while the client's earlier commands may have changes that only a transaction would see.
	FollowsWrites bool
	// InScript is set for a command that a script has called.
	InScript bool
	// Relay is the one that has the client's earlier commands, while their replies are held.
	Relay Relay
	// NeedsReply rules a Relay out, for a client that takes the reply as soon as the handler returns.
	NeedsReply bool

	matches []match
}

// Run parses a resolved request, checks it against the user's permissions, and runs
// its handler. After an error, the reply is as it was before.
func (c *Call) Run(cmd *Command, words [][]byte) error { return c.RunWith(cmd.Run, cmd, words) }

// RunWith is [Call.Run] with another handler.
func (c *Call) RunWith(handler func(*Call) error, cmd *Command, words [][]byte) error {
	c.Command, c.Words = cmd, words
	start := c.Reply.Len()
	user := c.User()
	var err error
	if user != nil || cmd.Access.isForPeers {
		err = c.checkCommand(user)
	}
	if err == nil && len(words) > cmd.nameWords {
		err = c.parse()
	}
	if err == nil && user != nil && cmd.Access.hasNames() {
		err = c.checkNames(user)
	}
	if err == nil {
		err = handler(c)
	}
	if err != nil {
		c.Reply.Truncate(start)
	}
	// An idle connection must not pin the buffer of its last request.
	clear(c.matches)
	c.Words, c.matches = nil, c.matches[:0]
	return err
}

func (c *Call) find(arg *Arg) *match {
	for i := range c.matches {
		if c.matches[i].arg == arg {
			return &c.matches[i]
		}
	}
	return nil
}

// Has reports whether the request holds the argument.
func (c *Call) Has(arg *Arg) bool { return c.find(arg) != nil }

// List returns the words of a Multiple or Block argument, or nil if it is absent.
func (c *Call) List(arg *Arg) [][]byte {
	if found := c.find(arg); found != nil {
		return found.words
	}
	return nil
}

// Bytes returns an argument's word, or nil if it is absent.
func (c *Call) Bytes(arg *Arg) []byte {
	if words := c.List(arg); len(words) > 0 {
		return words[0]
	}
	return nil
}

// Text returns a copy of an argument's word, or "" if it is absent.
func (c *Call) Text(arg *Arg) string { return string(c.Bytes(arg)) }

// Int returns the value of an Integer or the index of a Choice, or 0 if it is absent.
func (c *Call) Int(arg *Arg) int64 { return c.IntOr(arg, 0) }

// IntOr is [Call.Int] with another value for an absent argument.
func (c *Call) IntOr(arg *Arg, absent int64) int64 {
	if found := c.find(arg); found != nil {
		return found.number
	}
	return absent
}

// Choice returns the chosen one of an argument's Choices, or "" if it is absent.
func (c *Call) Choice(arg *Arg) string {
	if found := c.find(arg); found != nil {
		return arg.Choices[found.number]
	}
	return ""
}

// FractionOr returns the value of a Fraction, or another if it is absent.
func (c *Call) FractionOr(arg *Arg, absent float64) float64 {
	return math.Float64frombits(uint64(c.IntOr(arg, int64(math.Float64bits(absent)))))
}

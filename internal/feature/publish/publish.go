// Package publish is the commands that send messages to subscribers.
//
// A message is no part of the durable state, but it often tells of a change. So it is sent only once the
// changes that its client made before it can be read: at the commit of its script or MULTI, or of the
// commands pipelined ahead of it. Any other message is sent at once, and needs no store.
package publish

import (
	"bytes"
	"context"
	"sync/atomic"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/pubsub"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	// maxUncommitted bounds the messages that wait for commits. Each also counts bytesPerMessage.
	maxUncommitted  = 64 << 20
	bytesPerMessage = 160
)

var (
	errLongMessage = command.Errorf("a message may have at most %d MiB", pubsub.MaxPayload>>20)
	errUncommitted = command.OutOfMemory.Errorf("the messages that wait for a commit are over the limit of %d MiB",
		maxUncommitted>>20)
)

// A Relay takes messages to the subscribers on other servers.
type Relay interface {
	// Send must not wait, and copies what it keeps.
	Send(pubsub.Message)
	// Flush waits a while for the other servers to have all that was sent.
	Flush(context.Context)
	// Receive takes what another server's Relay has sent.
	Receive(sender string, offset int64, messages []byte) error
}

// NoRelay is for a server that has no peers.
type NoRelay struct{}

// Send does nothing.
func (NoRelay) Send(pubsub.Message) {}

// Flush does nothing.
func (NoRelay) Flush(context.Context) {}

// Receive does nothing.
func (NoRelay) Receive(string, int64, []byte) error { return nil }

// A Publisher serves the commands.
type Publisher struct {
	runner      *transact.Runner
	broker      *pubsub.Broker
	relay       Relay
	uncommitted atomic.Int64
}

// New returns the commands.
func New(runner *transact.Runner, broker *pubsub.Broker, relay Relay) *Publisher {
	return &Publisher{runner: runner, broker: broker, relay: relay}
}

var (
	channelArg  = &command.Arg{Name: "channel"}
	messageArg  = &command.Arg{Name: "message"}
	senderArg   = &command.Arg{Name: "sender"}
	offsetArg   = &command.Arg{Name: "offset", Kind: command.Integer, Max: 1 << 62}
	messagesArg = &command.Arg{Name: "messages"}
)

// Family describes the commands of clients.
func (p *Publisher) Family() command.Family {
	access := command.In(category.PubSub|category.Fast).Needs(command.ToChannel, channelArg)
	return command.Family{
		Group: "pubsub",
		Title: "Publishing",
		Intro: "See [Messages](messages.md).",
		Scope: transact.KeyScope,
		Specs: []command.Spec{{
			Name:    "PUBLISH",
			Summary: "Sends a message to a channel's subscribers on every server, and counts those on this one.",
			Details: "In a script or a MULTI it is sent once that has committed.",
			Args:    []*command.Arg{channelArg, messageArg},
			Access:  access,
			Run:     func(call *command.Call) error { return p.publish(call, pubsub.Channel) },
		}, {
			Name:    "SPUBLISH",
			Summary: "Is PUBLISH for the subscribers of SSUBSCRIBE.",
			Args:    []*command.Arg{channelArg, messageArg},
			Access:  access,
			Run:     func(call *command.Call) error { return p.publish(call, pubsub.Shard) },
		}},
	}
}

// PeerFamily describes the command of other servers.
func (p *Publisher) PeerFamily() command.Family {
	return command.Family{
		Group: "cluster",
		Title: "Messages between servers",
		Specs: []command.Spec{{
			Name:    "PEER.PUBLISH",
			Summary: "Brings the messages published on another server; only the servers of a cluster may send it.",
			Args:    []*command.Arg{senderArg, offsetArg, messagesArg},
			Flags:   command.NoMulti,
			Access:  command.ForPeers(),
			Run:     p.receive,
		}},
	}
}

func (p *Publisher) publish(call *command.Call, kind pubsub.Kind) error {
	message := pubsub.Message{Kind: kind, Channel: call.Bytes(channelArg), Payload: call.Bytes(messageArg)}
	if err := kind.Check(message.Channel); err != nil {
		return err
	}
	if len(message.Payload) > pubsub.MaxPayload {
		return errLongMessage
	}
	if call.FollowsWrites {
		return p.publishAtCommit(call, message)
	}
	call.Reply.Int(int64(p.send(message)))
	return nil
}

func (p *Publisher) send(message pubsub.Message) (receivers int) {
	p.relay.Send(message)
	return p.broker.Publish(message)
}

func (p *Publisher) publishAtCommit(call *command.Call, message pubsub.Message) error {
	size := int64(len(message.Channel) + len(message.Payload) + bytesPerMessage)
	return p.runner.Update(call, func(call *command.Call, tx *transact.Tx) error {
		if p.uncommitted.Add(size) > maxUncommitted {
			p.uncommitted.Add(-size)
			return errUncommitted
		}
		kept := message
		kept.Channel, kept.Payload = bytes.Clone(message.Channel), bytes.Clone(message.Payload)
		tx.OnEnd(func(outcome engine.Outcome) {
			p.uncommitted.Add(-size)
			if outcome == engine.Committed {
				p.send(kept)
			}
		})
		call.Reply.Int(int64(p.broker.Receivers(message)))
		return nil
	})
}

func (p *Publisher) receive(call *command.Call) error {
	call.Reply.OK()
	return p.relay.Receive(call.Text(senderArg), call.Int(offsetArg), call.Bytes(messagesArg))
}

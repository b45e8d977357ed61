// Package pubsub passes messages to the subscribers on one server.
//
// Messages are delivered one at a time, so all subscribers see them in the same order. Once Unsubscribe
// has returned, that subscription gets no more.
package pubsub

import (
	"maps"
	"slices"
	"sync"

	"github.com/nextid-project/nextid/internal/command"
)

const (
	// MaxChannel bounds a channel's name.
	MaxChannel = 4 << 10
	// MaxPayload bounds a message.
	MaxPayload = 8 << 20
	// maxPatterns bounds the different patterns, since each is tried on every message.
	maxPatterns = 10_000
)

var (
	errLongChannel     = command.Errorf("a channel's name may have at most %d bytes", MaxChannel)
	errTooManyPatterns = command.Errorf("a server's subscribers may use at most %d different patterns", maxPatterns)
)

// A Kind of subscription has names of its own.
type Kind uint8

// The kinds of subscription.
const (
	// Channel is the channels of PUBLISH.
	Channel Kind = iota
	// Pattern matches the messages of every Channel whose name fits it.
	Pattern
	// Shard is the channels of SPUBLISH.
	Shard
	// Kinds counts them.
	Kinds
)

// Check refuses a name that is too long.
func (k Kind) Check(name []byte) error {
	if k == Pattern {
		return command.CheckPattern(name)
	}
	if len(name) > MaxChannel {
		return errLongChannel
	}
	return nil
}

// A Message is what was published. Its Kind is Channel or Shard.
type Message struct {
	Kind             Kind
	Channel, Payload []byte
}

// A Subscriber receives messages. Its methods run under the Broker's lock, so they must not wait or use the Broker.
type Subscriber interface {
	// Deliver passes on a message that fits one of its subscriptions. It must copy what it keeps.
	Deliver(kind Kind, subscription string, message Message)
	// CutOff ends its connection, which is how a client learns that it has missed messages.
	CutOff(reason string)
}

// A topic is the subscribers to one name.
type topic struct {
	name        string
	subscribers map[Subscriber]struct{}
}

// A Broker knows who has subscribed to what.
type Broker struct {
	mu     sync.Mutex
	topics [Kinds]map[string]topic
}

// NewBroker returns a Broker with no subscribers.
func NewBroker() *Broker { return &Broker{topics: [Kinds]map[string]topic{{}, {}, {}}} }

// Subscribe adds a subscription to each name. If it fails, it adds none.
func (b *Broker) Subscribe(subscriber Subscriber, kind Kind, names []string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	topics := b.topics[kind]
	if kind == Pattern && len(topics)+countNew(topics, names) > maxPatterns {
		return errTooManyPatterns
	}
	for _, name := range names {
		if _, exists := topics[name]; !exists {
			topics[name] = topic{name, map[Subscriber]struct{}{}}
		}
		topics[name].subscribers[subscriber] = struct{}{}
	}
	return nil
}

// countNew counts the different names that have no topic yet.
func countNew(topics map[string]topic, names []string) int {
	added := map[string]bool{}
	for _, name := range names {
		if _, exists := topics[name]; !exists {
			added[name] = true
		}
	}
	return len(added)
}

// Unsubscribe ends those of the subscriptions that exist.
func (b *Broker) Unsubscribe(subscriber Subscriber, kind Kind, names []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range names {
		subscribers := b.topics[kind][name].subscribers
		delete(subscribers, subscriber)
		if len(subscribers) == 0 {
			delete(b.topics[kind], name)
		}
	}
}

// Publish delivers a message once for each subscription that it fits, and counts those.
func (b *Broker) Publish(message Message) (receivers int) {
	b.match(message, func(kind Kind, t topic) {
		for subscriber := range t.subscribers {
			subscriber.Deliver(kind, t.name, message)
		}
		receivers += len(t.subscribers)
	})
	return receivers
}

// Receivers is what Publish would return.
func (b *Broker) Receivers(message Message) (receivers int) {
	b.match(message, func(_ Kind, t topic) { receivers += len(t.subscribers) })
	return receivers
}

func (b *Broker) match(message Message, visit func(Kind, topic)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t, exists := b.topics[message.Kind][string(message.Channel)]; exists {
		visit(message.Kind, t)
	}
	if message.Kind != Channel || len(b.topics[Pattern]) == 0 {
		return
	}
	channel := string(message.Channel)
	for pattern, t := range b.topics[Pattern] {
		if Matches(pattern, channel) {
			visit(Pattern, t)
		}
	}
}

// Matches reports whether a channel fits a pattern. As in Redis, not even * fits the empty name.
func Matches(pattern, channel string) bool {
	return command.Match(pattern, channel) && (channel != "" || pattern == "")
}

// CutOffAll cuts off every subscriber. It is for when messages are lost, and their channels are unknown.
func (b *Broker) CutOffAll(reason string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, topics := range b.topics {
		for _, t := range topics {
			for subscriber := range t.subscribers {
				subscriber.CutOff(reason)
			}
		}
	}
}

// Names lists the channels or patterns that have subscribers, in no order.
func (b *Broker) Names(kind Kind) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.AppendSeq(make([]string, 0, len(b.topics[kind])), maps.Keys(b.topics[kind]))
}

// CountNames is the length of Names.
func (b *Broker) CountNames(kind Kind) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.topics[kind])
}

// CountSubscribers counts the subscribers to one channel or pattern.
func (b *Broker) CountSubscribers(kind Kind, name []byte) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.topics[kind][string(name)].subscribers)
}

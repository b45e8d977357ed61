package server

import (
	"maps"
	"slices"
	"sync"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/pubsub"
)

const (
	// maxUndelivered bounds the messages that wait for one subscriber, and is Redis's limit.
	maxUndelivered = 32 * mib
	// A subscriber that is this far behind may not use the half of the budget that is left for requests.
	farBehind = mib
	// pushOverhead covers all of a message's or a confirmation's encoding but its names and payload.
	pushOverhead = 80
)

// A subscriber is the part of a session that has subscriptions.
//
// Publishers encode messages into its buffer from their own goroutines. The session moves them to its
// output between two commands, so a message never lands inside a reply.
type subscriber struct {
	session *session

	// The running command owns these.
	names       [pubsub.Kinds]map[string]struct{}
	namesSize   int
	namesCharge charge

	mu       sync.Mutex
	messages command.Reply
	charge   charge
	isCutOff bool
}

func newSubscriber(s *session) *subscriber {
	sub := &subscriber{session: s, names: [pubsub.Kinds]map[string]struct{}{{}, {}, {}}}
	sub.messages.RESP3 = s.reply.RESP3
	return sub
}

// Deliver implements pubsub.Subscriber.
func (sub *subscriber) Deliver(kind pubsub.Kind, subscription string, message pubsub.Message) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	if sub.isCutOff {
		return
	}
	out := &sub.messages
	if out.Len() == 0 {
		out.Buffer = getBuffer()
		sub.session.wire.wake()
	}
	if !sub.makeRoom(len(subscription) + len(message.Channel) + len(message.Payload) + pushOverhead) {
		sub.cutOff("it does not read its messages fast enough")
		return
	}
	if kind == pubsub.Pattern {
		out.Push(4)
		out.Text("pmessage")
		out.Text(subscription)
	} else {
		out.Push(3)
		out.Text(pushNames[kind].message)
	}
	out.Bytes(message.Channel)
	out.Bytes(message.Payload)
}

// makeRoom needs mu.
func (sub *subscriber) makeRoom(size int) bool {
	old, budget := sub.messages.Buffer, &sub.session.server.budget
	if len(old)+size <= cap(old) {
		return true
	}
	if len(old)+size > maxUndelivered || len(old) > farBehind && budget.halfSpent() {
		return false
	}
	grown := min(max(len(old)+size, 2*cap(old)), maxUndelivered)
	if !sub.charge.set(budget, grown) {
		return false
	}
	sub.messages.Buffer = append(make([]byte, 0, grown), old...)
	putBuffer(old)
	return true
}

// CutOff implements pubsub.Subscriber.
func (sub *subscriber) CutOff(reason string) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	if !sub.isCutOff {
		sub.cutOff(reason)
	}
}

// cutOff needs mu.
func (sub *subscriber) cutOff(reason string) {
	s := sub.session
	sub.isCutOff = true
	sub.dropMessages()
	s.server.stats.subscribersCutOff.Add(1)
	go func() { // Both the log and a TLS connection's close may wait.
		s.server.log.Warn("closed a subscriber's connection", "client", s.remote, "reason", reason)
		s.wire.abort()
	}()
}

// dropMessages needs mu.
func (sub *subscriber) dropMessages() {
	putBuffer(sub.messages.Buffer)
	sub.messages.Buffer = nil
	sub.charge.set(&sub.session.server.budget, 0)
}

// noteMessages is the driver's answer to wake.
func (s *session) noteMessages() {
	s.ranDry = false
	if s.step == needInput {
		s.step = needTurn
	}
}

// takeMessages adds the waiting messages to the replies. Later ones will be in the protocol that the session now has.
func (s *session) takeMessages() {
	sub := s.subscriber
	sub.mu.Lock()
	messages, charge := sub.messages.Buffer, sub.charge
	sub.messages, sub.charge.bytes = command.Reply{RESP3: s.reply.RESP3}, 0
	sub.mu.Unlock()
	if len(messages) == 0 {
		return
	}
	if s.reply.Len() == 0 {
		s.releaseReply()
		s.reply.Buffer, s.replyCharge = messages, charge
		return
	}
	s.replyStart = s.reply.Len()
	s.reply.Buffer = append(s.reply.Buffer, messages...)
	putBuffer(messages)
	charge.set(&s.server.budget, 0)
	s.chargeReply()
}

// isListening reports whether the connection may only receive messages, since in RESP2 they look like replies.
func (s *session) isListening() bool { return s.subscriber != nil && !s.reply.RESP3 }

// count is what a confirmation gives. Redis counts shard channels apart from the rest.
func (sub *subscriber) count(kind pubsub.Kind) int {
	switch {
	case sub == nil:
		return 0
	case kind == pubsub.Shard:
		return len(sub.names[pubsub.Shard])
	}
	return len(sub.names[pubsub.Channel]) + len(sub.names[pubsub.Pattern])
}

func (sub *subscriber) all(kind pubsub.Kind) []string {
	if sub == nil {
		return nil
	}
	return slices.Collect(maps.Keys(sub.names[kind]))
}

// unsubscribeAll also drops the messages that are waiting.
func (s *session) unsubscribeAll() {
	sub := s.subscriber
	if sub == nil {
		return
	}
	for kind := range pubsub.Kinds {
		s.server.options.Broker.Unsubscribe(sub, kind, sub.all(kind))
	}
	sub.namesCharge.set(&s.server.budget, 0)
	sub.mu.Lock()
	sub.dropMessages()
	sub.mu.Unlock()
	s.setSubscriber(nil)
}

func (s *session) setSubscriber(sub *subscriber) {
	s.subscriber = sub
	if sub != nil {
		s.server.stats.subscribers.Add(1)
	} else {
		s.server.stats.subscribers.Add(-1)
	}
	s.describe(func(l *labels) { l.isSubscriber = sub != nil })
}

package server

import (
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/pubsub"
)

const (
	maxSubscriptions = 100_000
	// bytesPerSubscription is what one costs beyond its name: two map entries, and perhaps a map.
	bytesPerSubscription = 320
)

var errTooManySubscriptions = command.Errorf("a connection may have at most %d subscriptions", maxSubscriptions)

// pushNames are the first words of what a subscriber is sent.
var pushNames = [pubsub.Kinds]struct{ subscribe, unsubscribe, message string }{
	pubsub.Channel: {"subscribe", "unsubscribe", "message"},
	pubsub.Pattern: {"psubscribe", "punsubscribe", "pmessage"},
	pubsub.Shard:   {"ssubscribe", "sunsubscribe", "smessage"},
}

var (
	channelsArg    = &command.Arg{Name: "channel", Multiple: true}
	patternsArg    = &command.Arg{Name: "pattern", Multiple: true}
	anyChannelsArg = &command.Arg{Name: "channel", Optional: true, Multiple: true}
	anyPatternsArg = &command.Arg{Name: "pattern", Optional: true, Multiple: true}
)

var slowPubSub = command.In(category.PubSub | category.Slow).TouchesNothing()

func subscribeCommands() command.Family {
	return command.Family{
		Group: "pubsub",
		Title: "Subscribing",
		Intro: "See [Messages](messages.md). In RESP2 a connection with a subscription takes only " +
			"the commands that subscribe and unsubscribe, PING, RESET and QUIT.",
		Specs: []command.Spec{
			subscribeSpec("SUBSCRIBE", pubsub.Channel, "Listens for the messages of channels."),
			unsubscribeSpec("UNSUBSCRIBE", pubsub.Channel, "Stops listening to some channels, or to all."),
			subscribeSpec("PSUBSCRIBE", pubsub.Pattern, "Listens to the channels that match glob patterns."),
			unsubscribeSpec("PUNSUBSCRIBE", pubsub.Pattern, "Stops listening to some patterns, or to all."),
			subscribeSpec("SSUBSCRIBE", pubsub.Shard, "Listens for the messages that SPUBLISH sends to channels."),
			unsubscribeSpec("SUNSUBSCRIBE", pubsub.Shard, "Is UNSUBSCRIBE for the channels of SSUBSCRIBE."),
			pubsubCommand(),
		},
	}
}

func permissionFor(kind pubsub.Kind) command.Permission {
	if kind == pubsub.Pattern {
		return command.ToChannelPattern
	}
	return command.ToChannel
}

func subscribeSpec(name string, kind pubsub.Kind, summary string) command.Spec {
	arg := channelsArg
	if kind == pubsub.Pattern {
		arg = patternsArg
	}
	return command.Spec{
		Name:    name,
		Summary: summary,
		Args:    []*command.Arg{arg},
		Flags:   command.WhileSubscribed | command.NoMulti | command.OnConnection,
		Access:  slowPubSub.Needs(permissionFor(kind), arg),
		Run:     func(call *command.Call) error { return sessionOf(call).subscribe(kind, call.List(arg)) },
	}
}

func unsubscribeSpec(name string, kind pubsub.Kind, summary string) command.Spec {
	arg := anyChannelsArg
	if kind == pubsub.Pattern {
		arg = anyPatternsArg
	}
	return command.Spec{
		Name:    name,
		Summary: summary,
		Args:    []*command.Arg{arg},
		Flags:   command.WhileSubscribed | command.NoMulti | command.OnConnection,
		Access:  slowPubSub,
		Run:     func(call *command.Call) error { return sessionOf(call).unsubscribe(kind, call.List(arg)) },
	}
}

func notWhileSubscribed(cmd *command.Command) error {
	return command.Errorf("Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET "+
		"are allowed in this context", cmd.FullName)
}

func (s *session) subscribe(kind pubsub.Kind, words [][]byte) error {
	for _, word := range words {
		if err := kind.Check(word); err != nil {
			return err
		}
	}
	names := texts(words)
	if err := s.reserveConfirmations(names); err != nil {
		return err
	}
	sub := s.subscriber
	if sub == nil {
		sub = newSubscriber(s)
	}
	var added []string
	size := sub.namesSize
	for _, name := range names {
		if _, isKnown := sub.names[kind][name]; !isKnown {
			sub.names[kind][name], added = struct{}{}, append(added, name)
			size += len(name) + bytesPerSubscription
		}
		s.confirm(pushNames[kind].subscribe, name, sub.count(kind))
	}
	if err := s.register(sub, kind, added, size); err != nil {
		for _, name := range added {
			delete(sub.names[kind], name)
		}
		sub.namesCharge.set(&s.server.budget, sub.namesSize)
		return err
	}
	sub.namesSize = size
	if s.subscriber == nil {
		s.setSubscriber(sub)
	}
	return nil
}

// register tells the broker of new subscriptions, if the limits allow them.
func (s *session) register(sub *subscriber, kind pubsub.Kind, added []string, size int) error {
	if sub.count(pubsub.Channel)+sub.count(pubsub.Shard) > maxSubscriptions {
		return errTooManySubscriptions
	}
	if !sub.namesCharge.set(&s.server.budget, size) {
		return errOverBudget
	}
	return s.server.options.Broker.Subscribe(sub, kind, added)
}

func (s *session) unsubscribe(kind pubsub.Kind, words [][]byte) error {
	sub, names, reply := s.subscriber, texts(words), &s.reply
	if len(names) == 0 {
		names = sub.all(kind)
	}
	if len(names) == 0 {
		reply.Push(3)
		reply.Text(pushNames[kind].unsubscribe)
		reply.Null()
		reply.Int(int64(sub.count(kind)))
		return nil
	}
	if err := s.reserveConfirmations(names); err != nil {
		return err
	}
	if sub != nil { // The last messages must come before the confirmations.
		s.server.options.Broker.Unsubscribe(sub, kind, names)
		s.takeMessages()
	}
	for _, name := range names {
		sub.forget(kind, name)
		s.confirm(pushNames[kind].unsubscribe, name, sub.count(kind))
	}
	if sub != nil && sub.namesSize == 0 {
		s.unsubscribeAll()
	}
	return nil
}

func (sub *subscriber) forget(kind pubsub.Kind, name string) {
	if sub == nil {
		return
	}
	if _, isKnown := sub.names[kind][name]; isKnown {
		delete(sub.names[kind], name)
		sub.namesSize -= len(name) + bytesPerSubscription
		sub.namesCharge.set(&sub.session.server.budget, sub.namesSize)
	}
}

func (s *session) reserveConfirmations(names []string) error {
	size := 0
	for _, name := range names {
		size += len(name) + pushOverhead
	}
	return s.Reserve(size)
}

func (s *session) confirm(what, name string, count int) {
	s.reply.Push(3)
	s.reply.Text(what)
	s.reply.Text(name)
	s.reply.Int(int64(count))
}

func texts(words [][]byte) []string {
	all := make([]string, len(words))
	for i, word := range words {
		all[i] = string(word)
	}
	return all
}

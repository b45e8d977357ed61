package server

import (
	"slices"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/pubsub"
)

var filterArg = &command.Arg{Name: "pattern", Optional: true}

func pubsubCommand() command.Spec {
	return command.Spec{
		Name:    "PUBSUB",
		Summary: "Describes the subscriptions on this server.",
		Subcommands: []command.Spec{{
			Name:    "CHANNELS",
			Summary: "Gives an array of the channels that have subscribers on this server.",
			Args:    []*command.Arg{filterArg},
			Access:  slowPubSub.ChecksAtRunTime(),
			Run:     func(call *command.Call) error { return listChannels(call, pubsub.Channel) },
		}, {
			Name:    "NUMSUB",
			Summary: "Gives an array with each channel, and after it the number of its subscribers on this server.",
			Args:    []*command.Arg{anyChannelsArg},
			Access:  slowPubSub,
			Run:     func(call *command.Call) error { return countSubscribers(call, pubsub.Channel) },
		}, {
			Name:    "NUMPAT",
			Summary: "Gives the number of different patterns that have subscribers on this server.",
			Access:  slowPubSub,
			Run:     countPatterns,
		}, {
			Name:    "SHARDCHANNELS",
			Summary: "Is PUBSUB CHANNELS for the channels of SSUBSCRIBE.",
			Args:    []*command.Arg{filterArg},
			Access:  slowPubSub.ChecksAtRunTime(),
			Run:     func(call *command.Call) error { return listChannels(call, pubsub.Shard) },
		}, {
			Name:    "SHARDNUMSUB",
			Summary: "Is PUBSUB NUMSUB for the channels of SSUBSCRIBE.",
			Args:    []*command.Arg{anyChannelsArg},
			Access:  slowPubSub,
			Run:     func(call *command.Call) error { return countSubscribers(call, pubsub.Shard) },
		}},
	}
}

func brokerOf(call *command.Call) *pubsub.Broker { return sessionOf(call).server.options.Broker }

func listChannels(call *command.Call, kind pubsub.Kind) error {
	if err := command.CheckPattern(call.Bytes(filterArg)); err != nil {
		return err
	}
	if _, err := call.Block(); err != nil {
		return err
	}
	names := slices.DeleteFunc(brokerOf(call).Names(kind), func(name string) bool {
		return !call.Permits(command.ToChannel, name)
	})
	if call.Has(filterArg) {
		pattern := call.Text(filterArg)
		names = slices.DeleteFunc(names, func(name string) bool { return !pubsub.Matches(pattern, name) })
	}
	call.Reply.Array(len(names))
	for _, name := range names {
		if err := call.Reserve(command.BulkSize(len(name))); err != nil {
			return err
		}
		call.Reply.Text(name)
	}
	return nil
}

func countSubscribers(call *command.Call, kind pubsub.Kind) error {
	channels := call.List(anyChannelsArg)
	call.Reply.Array(2 * len(channels))
	for _, channel := range channels {
		if err := call.Reserve(len(channel) + pushOverhead); err != nil {
			return err
		}
		call.Reply.Bytes(channel)
		call.Reply.Int(int64(brokerOf(call).CountSubscribers(kind, channel)))
	}
	return nil
}

func countPatterns(call *command.Call) error {
	call.Reply.Int(int64(brokerOf(call).CountNames(pubsub.Pattern)))
	return nil
}

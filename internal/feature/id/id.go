// Package id is the commands that issue and read IDs.
package id

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

const maxCount = 100_000

// IDs serves a generator.
type IDs struct {
	source   atomic.Pointer[source]
	layout   generator.Layout
	log      *slog.Logger
	uuids    atomic.Uint64
	ordered  orderedClock
	backfill Backfill
}

// New returns commands that may be served once Use has been called. UUIDs are dated by wall.
func New(layout generator.Layout, wall func() time.Time, log *slog.Logger) *IDs {
	return &IDs{layout: layout, log: log, ordered: orderedClock{wall: wall}, backfill: Backfill{Node: NoBackfill}}
}

var (
	countArg   = &command.Arg{Name: "count", Kind: command.Integer, Min: 1, Max: maxCount}
	shardArg   = &command.Arg{Name: "n", Token: "SHARD", Kind: command.Integer}
	keyArg     = &command.Arg{Name: "text", Token: "KEY"}
	routingArg = command.NewOneOf("routing", shardArg, keyArg)
	atArg      = &command.Arg{Name: "time", Token: "AT"}
	formatArg  = &command.Arg{Name: "format", Token: "FORMAT", Kind: command.Choice, Choices: formatNames[:base62+1]}

	idArg      = &command.Arg{Name: "id"}
	writtenArg = &command.Arg{Name: "format", Token: "FORMAT", Kind: command.Choice, Choices: formatNames[:]}
	timeArg    = &command.Arg{Name: "time"}
	layoutArg  = &command.Arg{Name: "layout", Token: "LAYOUT"}
	epochArg   = &command.Arg{Name: "epoch", Token: "EPOCH"}

	v4Arg        = command.NewFlag("V4")
	prefixArg    = &command.Arg{Name: "prefix"}
	textCountArg = &command.Arg{Name: "n", Token: "COUNT", Kind: command.Integer, Min: 1, Max: maxCount}
)

// Family describes the commands.
func (ids *IDs) Family() command.Family {
	return command.Family{
		Group: "id",
		Light: true,
		Title: "IDs",
		Intro: "An ID is a bulk string of decimal digits, " +
			"because JavaScript clients silently round large integer replies. " +
			"`FORMAT INT` gives an integer reply. `HEX` has 16 characters and `BASE62` has 11 (0-9A-Za-z); " +
			"both are padded, so they sort like the numbers.",
		InfoTitle: "Generator",
		Info:      ids.info,
		Metrics:   ids.metrics,
		Specs: []command.Spec{{
			Name:    "NEXTID",
			Summary: "Gives an ID that has never been given before.",
			Details: "On a layout with a shard field, `SHARD` sets that field, and `KEY` sets it to the " +
				"CRC-32 (IEEE) of the text modulo the number of shards, so that an order's ID routes like its " +
				"user's. The default shard is 0. " +
				"`AT` dates the ID in the past, for [moving old rows in](ids.md#old-rows-with-their-own-dates).",
			Args:       []*command.Arg{routingArg, formatArg, atArg},
			StoresWith: []*command.Arg{atArg},
			Flags:      command.Writes | command.TakesOnce,
			Access:     command.In(category.Write | category.Fast).TouchesNothing(),
			Run:        ids.nextID,
		}, {
			Name:       "NEXTIDS",
			Summary:    "Gives an array of 1 to 100,000 increasing IDs.",
			Args:       []*command.Arg{countArg, routingArg, formatArg, atArg},
			StoresWith: []*command.Arg{atArg},
			Flags:      command.Writes | command.TakesOnce,
			Access:     command.In(category.Write | category.Slow).TouchesNothing(),
			Run:        ids.nextIDs,
		}, {
			Name:    "DECODEID",
			Summary: "Takes an ID, a UUID, a ULID or a TypeID apart.",
			Details: "Gives a map: `id` (decimal), `time` (RFC 3339, UTC), `unix_ms`, `node`, `seq`, and `shard` " +
				"where the layout has one. `FORMAT` says how the ID is written. " +
				"`LAYOUT` and `EPOCH` read another system's IDs: " +
				"a preset brings its own epoch, and a list of fields keeps the server's. " +
				"For a UUID the map has `id`, `version`, and for versions 1, 6 and 7 `time` and `unix_ms`. " +
				"A TypeID has those of its UUID, and `prefix` and `uuid`. " +
				"A ULID has `id`, `uuid` (the same bits), `time` and `unix_ms`. " +
				"A TypeID with no prefix is read as a ULID, unless `FORMAT` says otherwise.",
			Args:   []*command.Arg{idArg, writtenArg, layoutArg, epochArg},
			Access: command.In(category.Read | category.Fast).TouchesNothing(),
			Run:    ids.decodeID,
		}, {
			Name:    "TIMEID",
			Summary: "Gives the smallest ID of a moment, for `WHERE id >= ?`.",
			Details: "The time is Unix milliseconds, a date (midnight UTC), or an RFC 3339 time.",
			Args:    []*command.Arg{timeArg, formatArg, layoutArg, epochArg},
			Access:  command.In(category.Read | category.Fast).TouchesNothing(),
			Run:     ids.timeID,
		}, {
			Name:    "NEXTUUID",
			Summary: "Gives a UUID, or with COUNT an array of 1 to 100,000.",
			Details: "The default is version 7 (RFC 9562), which increases while the server runs. " +
				"Version 4 is random. " +
				"A UUID is unique by its random bits, so it needs neither the disk nor a node ID.",
			Args:   []*command.Arg{command.NewOneOf("version", v4Arg, command.NewFlag("V7")), textCountArg},
			Flags:  command.Writes | command.TakesOnce,
			Access: command.In(category.Write | category.Fast).TouchesNothing(),
			Run:    ids.nextUUID,
		}, {
			Name:    "NEXTULID",
			Summary: "Gives a ULID, or with COUNT an array of 1 to 100,000.",
			Details: "ULIDs increase while the server runs: " +
				"12 of the 80 bits after the time are its fraction, and the rest are random.",
			Args:   []*command.Arg{textCountArg},
			Flags:  command.Writes | command.TakesOnce,
			Access: command.In(category.Write | category.Fast).TouchesNothing(),
			Run:    ids.nextULID,
		}, {
			Name:    "NEXTTYPEID",
			Summary: "Gives a TypeID, or with COUNT an array of 1 to 100,000.",
			Details: "That is the prefix, an underscore, and a version 7 UUID in 26 characters. " +
				"The prefix has up to 63 of `a` to `z` and `_`, with no `_` at either end.",
			Args:   []*command.Arg{prefixArg, textCountArg},
			Flags:  command.Writes | command.TakesOnce,
			Access: command.In(category.Write | category.Fast).TouchesNothing(),
			Run:    ids.nextTypeID,
		}},
	}
}

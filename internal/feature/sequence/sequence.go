// Package sequence is INCR and its kin: sequences that never repeat.
//
// INCR leaves a counter a string, as Redis does. Any other key it makes a plain sequence, which is guarded against
// going back. SEQ.CREATE makes a ranged one, whose values need not be consecutive in a cluster.
//
// A sequence's record holds a high-water mark, and package ranges gives the values below it from memory.
package sequence

import (
	"sync/atomic"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/ranges"
	"github.com/nextid-project/nextid/internal/transact"
)

// Options set up Sequences.
type Options struct {
	Runner *transact.Runner
	Leases Leases
	// CounterKeys are patterns of the keys that INCR does not guard.
	CounterKeys []string
}

// Sequences serves the sequences in a keyspace.
type Sequences struct {
	runner      *transact.Runner
	keys        *keyspace.Keyspace
	leases      Leases
	counterKeys []string
	counters    *ranges.Table
	fullest     fullest

	refills atomic.Uint64
}

// New returns the commands on sequences. It must be called before the keyspace is loaded.
func New(options Options) *Sequences {
	keys := options.Runner.Keys
	s := &Sequences{
		runner: options.Runner, keys: keys, leases: options.Leases, counterKeys: options.CounterKeys,
		fullest:  fullest{keys: keys},
		counters: ranges.NewTable(keys.Clock, keys.ClockSkew),
	}
	keys.Register(keyspace.Sequence, s.keyType())
	keys.Observe(&s.fullest)
	return s
}

// Start begins to refill the sequences that are busy, and to unload those that are idle.
func (s *Sequences) Start() {
	s.counters.Start(ranges.Store{BatchSize: s.keys.BatchSize(), Refill: s.refillAll, HandBack: s.handBackAll})
}

// Close hands back all that is reserved, so that the next start leaves no gap. No command may be running.
func (s *Sequences) Close() error { return s.counters.Close() }

const largestCache = 1_000_000_000

var (
	keyArg         = &command.Arg{Name: "key", Kind: command.Key}
	amountArg      = &command.Arg{Name: "n", Kind: command.Integer}
	startArg       = &command.Arg{Name: "n", Token: "START", Kind: command.Integer}
	stepArg        = &command.Arg{Name: "n", Token: "STEP", Kind: command.Integer, Min: 1, Max: command.MaxExact}
	maxArg         = &command.Arg{Name: "n", Token: "MAX", Kind: command.Integer}
	cacheArg       = &command.Arg{Name: "n", Token: "CACHE", Kind: command.Integer, Min: 1, Max: largestCache}
	cacheOrAutoArg = &command.Arg{Name: "n|AUTO", Token: "CACHE"}
)

// Family describes the commands.
func (s *Sequences) Family() command.Family {
	const writes = command.Writes | command.LikeRedis
	counting := command.In(category.Write | category.String | category.Fast).Updates(keyArg)
	return command.Family{
		Group: "sequence",
		Title: "Sequences",
		Intro: "A key becomes a sequence at its first INCR. " +
			"GET then gives its last value, and SET can only raise it. " +
			"A key that had a deadline by then, or that matches `--counter-keys`, stays a string, as in Redis. " +
			"See [Sequences](sequences.md).",
		Scope:     transact.KeyScope,
		InfoTitle: "Sequences",
		Info:      s.serverInfo,
		Metrics:   s.metrics,
		Specs: []command.Spec{{
			Name:    "INCR",
			Summary: "Gives the next value, which a sequence has never given before.",
			Args:    []*command.Arg{keyArg},
			Flags:   writes,
			Warm:    s.warm,
			Access:  counting,
			Run:     func(call *command.Call) error { return s.add(call, 1, (*command.Reply).Int) },
		}, {
			Name:    "INCRBY",
			Summary: "Takes the next n values, and gives the last of them.",
			Details: "With a `STEP`, it moves on by n steps. A negative n is DECRBY.",
			Args:    []*command.Arg{keyArg, amountArg},
			Flags:   writes,
			Warm:    s.warm,
			Access:  counting,
			Run:     func(call *command.Call) error { return s.add(call, call.Int(amountArg), (*command.Reply).Int) },
		}, {
			Name:    "DECR",
			Summary: "Subtracts 1 from a string that is not a sequence, and gives the result.",
			Args:    []*command.Arg{keyArg},
			Flags:   writes,
			Access:  counting,
			Run:     func(call *command.Call) error { return s.add(call, -1, (*command.Reply).Int) },
		}, {
			Name:    "DECRBY",
			Summary: "Is DECR by n.",
			Args:    []*command.Arg{keyArg, amountArg},
			Flags:   writes,
			Access:  counting,
			Run:     s.subtract,
		}, {
			Name:    "SEQ.CREATE",
			Summary: "Makes a ranged sequence with its own settings, on a key that is free, and gives OK.",
			Details: "Its values are `START` (1), `START` + `STEP` (1), and so on, up to `MAX` (2^63-1). " +
				"With `CACHE`, a crash skips fewer than n values; `CACHE 1` syncs every one.",
			Args:   []*command.Arg{keyArg, startArg, stepArg, maxArg, cacheArg},
			Flags:  command.Writes,
			Access: command.In(category.Write | category.Slow).Writes(keyArg),
			Run:    s.runner.Updating(createWithSettings),
		}, {
			Name:    "SEQ.ALTER",
			Summary: "Changes a sequence's settings, and gives OK.",
			Details: "It also makes a plain key, or a string that holds an integer, a ranged sequence. " +
				"`MAX` may not be below the last value. `CACHE AUTO` lets ranges follow the rate.",
			Args:   []*command.Arg{keyArg, maxArg, cacheOrAutoArg},
			Flags:  command.Writes,
			Access: command.In(category.Write | category.Slow).Writes(keyArg),
			Run:    s.runner.Updating(s.alter),
		}, {
			Name:    "SEQ.NEXT",
			Summary: "Is INCR, but gives a bulk string, which JavaScript cannot round.",
			Args:    []*command.Arg{keyArg},
			Flags:   command.Writes | command.TakesOnce,
			Warm:    s.warm,
			Access:  command.In(category.Write | category.Fast).Updates(keyArg),
			Run:     func(call *command.Call) error { return s.add(call, 1, asText) },
		}, s.takeSpec(), {
			Name:    "SEQ.INFO",
			Summary: "Gives a map of a sequence's settings and state, or null if the key is absent.",
			Details: "Fields: `start`, `step`, `max`, `cache` (0 if ranges follow the rate), `last`, " +
				"`reserved` (the durable mark), `left` (how many values) and `kind` (`plain` or `ranged`). " +
				"All but `step` and `cache` are bulk strings, as they may exceed 2^53.",
			Args:   []*command.Arg{keyArg},
			Access: command.In(category.Read | category.Fast).Reads(keyArg),
			Run:    s.runner.Viewing(s.info),
		}},
	}
}

func (s *Sequences) serverInfo() []command.InfoField {
	return []command.InfoField{
		command.Field("sequences_loaded", s.counters.Size()),
		command.Field("sequence_refills", s.refills.Load()),
		command.Field("sequence_stalls", s.counters.Stalls()),
	}
}

func (s *Sequences) metrics() command.Metrics {
	return command.Metrics{
		command.Gauge("nextid_sequences_loaded", "Sequences that have a range in memory.", s.counters.Size),
		command.Counter("nextid_sequence_refills_total", "Ranges reserved in the background.", s.refills.Load),
		command.Counter("nextid_sequence_stalls_total",
			"Times that a client found a loaded sequence used up or busy, and waited.", s.counters.Stalls),
		command.Gauge("nextid_sequence_max_used_ratio",
			"The largest share of the values from START to MAX that any sequence has given.", s.mostUsed),
	}
}

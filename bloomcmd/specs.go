package bloomcmd

import (
	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/transact"
)

// RedisBloom's defaults and limits.
const (
	defaultCapacity  = 100
	defaultRate      = 0.01
	defaultExpansion = 2
	maxCapacity      = 1 << 30
)

// Clients match these errors, so they are in RedisBloom's words, which differ from command to command.
var errInsertArity = command.Errorf("wrong number of arguments for 'bf.insert' command")

var (
	keyArg        = &command.Arg{Name: "key", Kind: command.Key}
	itemArg       = &command.Arg{Name: "item"}
	itemsArg      = &command.Arg{Name: "item", Multiple: true}
	nonScalingArg = command.NewFlag("NONSCALING")

	rateArg = &command.Arg{
		Name: "error-rate", Kind: command.Fraction, Invalid: command.Errorf("bad error rate"),
		OutOfRange: command.Errorf("error rate must be in the range (0.000000, 1.000000)"),
	}
	capacityArg = &command.Arg{
		Name: "capacity", Kind: command.Integer, Min: 1, Max: maxCapacity, Invalid: command.Errorf("bad capacity"),
		OutOfRange: command.Errorf("capacity must be in the range [1, %d]", maxCapacity),
	}
	expansionArg = &command.Arg{
		Name: "n", Token: "EXPANSION", Kind: command.Integer,
		Invalid: command.Errorf("bad expansion"), Missing: command.Errorf("no expansion"),
	}
	hashArg = &command.Arg{
		Name: "hash", Token: "HASH", Kind: command.Choice, Choices: []string{"GUAVA"},
		Invalid: command.Errorf("HASH takes only GUAVA"),
	}
	windowArg = &command.Arg{
		Name: "ms", Token: "WINDOW", Kind: command.Integer,
		Min: bloom.ShortestWindow.Milliseconds(), Max: bloom.LongestWindow.Milliseconds(),
		Invalid: command.Errorf("%w: WINDOW takes from %d to %d milliseconds",
			command.ErrNotInteger, bloom.ShortestWindow.Milliseconds(), bloom.LongestWindow.Milliseconds()),
	}
	mirrorArg = &command.Arg{Name: "source", Token: "MIRROR", Kind: command.Key}

	noCreateArg       = command.NewFlag("NOCREATE")
	insertItemsArg    = &command.Arg{Name: "item", Token: "ITEMS", Multiple: true, Missing: errInsertArity}
	insertCapacityArg = &command.Arg{
		Name: "n", Token: "CAPACITY", Kind: command.Integer, Min: 1, Max: maxCapacity,
		Invalid: command.Bare.Errorf("Bad capacity"), Missing: errInsertArity,
	}
	insertRateArg = &command.Arg{
		Name: "rate", Token: "ERROR", Kind: command.Fraction,
		Invalid: command.Bare.Errorf("Bad error rate"), Missing: errInsertArity,
	}
	insertExpansionArg = &command.Arg{
		Name: "n", Token: "EXPANSION", Kind: command.Integer, Max: bloom.MaxExpansion,
		Invalid: command.Bare.Errorf("Bad expansion"), Missing: errInsertArity,
	}

	fieldArg     = &command.Arg{Name: "field", Optional: true}
	sourcesArg   = &command.Arg{Name: "source", Kind: command.Key, Multiple: true}
	dataArg      = &command.Arg{Name: "data"}
	dumpPlaceArg = &command.Arg{
		Name: "iterator", Kind: command.Integer, Invalid: command.Bare.Errorf("Second argument must be numeric"),
	}
	loadPlaceArg = &command.Arg{
		Name: "iterator", Kind: command.Integer, Invalid: command.Errorf("Second argument must be numeric"),
	}
)

// Family describes the commands.
func (b *Filters) Family() command.Family {
	specs := append(b.redisBloomSpecs(), b.ownSpecs()...)
	for i := range specs {
		specs[i].Flags |= command.AtOwner
	}
	return command.Family{
		Group: "bf",
		Title: "Bloom filters",
		Intro: "All but the last four answer as in RedisBloom; where they give 1 or 0, RESP3 has a boolean. " +
			"See [Bloom filters](bloom.md).",
		Scope:     transact.KeyScope,
		InfoTitle: "Filters",
		Info:      b.serverInfo,
		Metrics:   b.metrics,
		Specs:     specs,
	}
}

func (b *Filters) redisBloomSpecs() []command.Spec {
	const writes = command.Writes | command.LikeRedis
	return []command.Spec{{
		Name:    "BF.RESERVE",
		Summary: "Makes an empty filter.",
		Details: "When it is full it adds a layer `EXPANSION` (2) times as large, " +
			"or with `NONSCALING` refuses new items. " +
			"A rate above 0.25 means 0.25. `HASH GUAVA` makes a non-scaling filter that is bit for bit Guava's. " +
			"With `WINDOW` it forgets an item between 1 and 1.25 windows after its last add, " +
			"and the capacity is for one window. " +
			"With `MIRROR` it also gets every add to the source, until it is renamed or deleted.",
		Args:  []*command.Arg{keyArg, rateArg, capacityArg, expansionArg, nonScalingArg, hashArg, windowArg, mirrorArg},
		Flags: writes, MaxWords: 7, AddedOptions: []*command.Arg{windowArg, mirrorArg},
		Access: command.In(category.Bloom | category.Write | category.Fast).Writes(keyArg).Updates(mirrorArg),
		Run:    b.reserve,
	}, {
		Name:    "BF.ADD",
		Summary: "Adds an item, and gives 1 if it was new or 0 if it seemed present.",
		Details: "Of several clients that add an item at once, at most one is told 1. " +
			"A missing filter is made, for 100 items at a rate of 0.01.",
		Args:   []*command.Arg{keyArg, itemArg},
		Flags:  writes | command.Brief,
		Access: command.In(category.Bloom | category.Write | category.Slow).Updates(keyArg),
		Run:    func(call *command.Call) error { return b.add(call, itemArg) },
		Warm:   b.warmAdds,
	}, {
		Name:    "BF.MADD",
		Summary: "Is BF.ADD for many items, and gives an array, which ends early at an error.",
		Args:    []*command.Arg{keyArg, itemsArg},
		Flags:   writes | command.Brief,
		Access:  command.In(category.Bloom | category.Write | category.Slow).Updates(keyArg),
		Run:     func(call *command.Call) error { return b.add(call, itemsArg) },
	}, {
		Name:    "BF.INSERT",
		Summary: "Is BF.MADD with the settings for a missing filter, or with NOCREATE an error for one.",
		Args: []*command.Arg{
			keyArg, insertCapacityArg, insertRateArg, insertExpansionArg, noCreateArg, nonScalingArg, insertItemsArg,
		},
		Flags: writes | command.Brief, UnknownOption: command.Bare.Errorf("Unknown argument received"),
		Access: command.In(category.Bloom | category.Write | category.Slow).Updates(keyArg),
		Run:    func(call *command.Call) error { return b.add(call, insertItemsArg) },
	}, {
		Name:    "BF.EXISTS",
		Summary: "Gives 0 if an item was never added, and 1 if it probably was.",
		Args:    []*command.Arg{keyArg, itemArg},
		Flags:   command.Brief,
		Access:  command.In(category.Bloom | category.Read | category.Slow).Reads(keyArg),
		Run:     b.reading(false, b.exists),
		Warm:    b.warmLookups,
	}, {
		Name:    "BF.MEXISTS",
		Summary: "Is BF.EXISTS for many items.",
		Args:    []*command.Arg{keyArg, itemsArg},
		Flags:   command.Brief,
		Access:  command.In(category.Bloom | category.Read | category.Slow).Reads(keyArg),
		Run:     b.reading(false, b.existMany),
	}, {
		Name:    "BF.CARD",
		Summary: "Counts the items that were new when added.",
		Args:    []*command.Arg{keyArg},
		Flags:   command.Brief,
		Access:  command.In(category.Bloom | category.Read | category.Fast).Reads(keyArg),
		Run:     b.reading(true, b.cardinality),
	}, {
		Name:    "BF.INFO",
		Summary: "Gives a map of RedisBloom's five fields, or one: CAPACITY, SIZE, FILTERS, ITEMS or EXPANSION.",
		Args:    []*command.Arg{keyArg, fieldArg},
		Access:  command.In(category.Bloom | category.Read | category.Fast).Reads(keyArg),
		Run:     b.reading(true, b.info),
	}, {
		Name:    "BF.SCANDUMP",
		Summary: "Gives `[iterator, data]`, a chunk at a time, from iterator 0 until the iterator is 0 again.",
		Details: "RedisBloom refuses these dumps, as it must: it would hash differently.",
		Args:    []*command.Arg{keyArg, dumpPlaceArg},
		Access:  command.In(category.Bloom | category.Read | category.Slow).Reads(keyArg),
		Run:     b.reading(true, scanDump),
	}, {
		Name:    "BF.LOADCHUNK",
		Summary: "Loads a chunk that BF.SCANDUMP gave, here or in RedisBloom.",
		Details: "The first chunk needs a free key, or starts an unfinished load again. " +
			"Until the last, the filter answers with an error.",
		Args:   []*command.Arg{keyArg, loadPlaceArg, dataArg},
		Flags:  writes,
		Access: command.In(category.Bloom | category.Write | category.Slow).Writes(keyArg),
		Run:    b.loadChunk,
	}}
}

func (b *Filters) ownSpecs() []command.Spec {
	return []command.Spec{{
		Name:    "BF.MERGE",
		Summary: "Adds all that the sources hold to a filter, and gives OK.",
		Details: "Their layers must match in number, bits, k and hashing. " +
			"A missing filter is made like the first source.",
		Args:   []*command.Arg{keyArg, sourcesArg},
		Flags:  command.Writes,
		Access: command.In(category.Bloom | category.Write | category.Slow).Writes(keyArg).Reads(sourcesArg),
		Run:    b.merge,
	}, {
		Name:    "BF.STATS",
		Summary: "Gives a map of what the bits say.",
		Details: "An absent key is an error, as for `BF.INFO`. `fill` is the share of bits set, " +
			"`estimated_items` follows from it, and `false_positive_rate` is the rate as it now stands. " +
			"It also has `layers`, `bytes` (of the bitmaps), `capacity`, `items` (as BF.CARD) " +
			"and `window_ms` (0 unless it forgets). `owner` is the address of the server that takes its adds, " +
			"`copies` is how many servers should hold it, and `copies_in_sync` is how many do; both count the owner.",
		Args:   []*command.Arg{keyArg},
		Access: command.In(category.Bloom | category.Read | category.Slow).Reads(keyArg),
		Run:    b.reading(true, b.stats),
	}, {
		Name:    "BF.IMPORT",
		Summary: "Makes a filter from the bytes of Guava's `writeTo`, and gives OK.",
		Details: "The key must be free, and the strategy 1 (`MURMUR128_MITZ_64`). " +
			"As in Guava, the filter neither grows nor refuses items.",
		Args:   []*command.Arg{keyArg, dataArg},
		Flags:  command.Writes,
		Access: command.In(category.Bloom | category.Write | category.Slow).Writes(keyArg),
		Run:    b.importGuava,
	}, {
		Name:    "BF.EXPORT",
		Summary: "Gives a filter as bytes for Guava's `readFrom`, or refuses one that Guava would misread.",
		Args:    []*command.Arg{keyArg},
		Access:  command.In(category.Bloom | category.Read | category.Slow).Reads(keyArg),
		Run:     b.reading(true, exportGuava),
	}}
}

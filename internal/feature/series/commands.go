package series

import (
	"math"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

const (
	// maxCount keeps one request short enough for an event loop.
	maxCount = 1000
)

var (
	nameArg     = &command.Arg{Name: "name"}
	templateArg = &command.Arg{Name: "template"}
	zoneArg     = &command.Arg{Name: "zone", Token: "TZ"}
	startArg    = &command.Arg{Name: "n", Token: "START", Kind: command.Integer}
	ledgerArg   = command.NewFlag("LEDGER")
	lostArg     = &command.Arg{Name: "n", Token: "LOST", Kind: command.Integer, Max: math.MaxInt64}
	scopeArg    = &command.Arg{Name: "text", Token: "SCOPE"}
	countArg    = &command.Arg{Name: "n", Token: "COUNT", Kind: command.Integer, Min: 1, Max: maxCount}
	numberArg   = &command.Arg{Name: "number"}
	reasonArg   = &command.Arg{Name: "reason"}
	fromArg     = &command.Arg{Name: "number", Token: "FROM"}
	cursorArg   = &command.Arg{Name: "cursor"}
	pageArg     = &command.Arg{Name: "n", Token: "COUNT", Kind: command.Integer, Min: 1, Max: maxPage}
)

// Family describes the commands.
func (all *Series) Family() command.Family {
	return command.Family{
		Group: "series",
		Title: "Series",
		Intro: "Numbers that people read, such as `SO-20261226-000001`. A series is not a key, and DEL does not " +
			"remove it. See [Series](series.md).",
		Scope:   "series",
		Metrics: all.metrics,
		Specs: []command.Spec{{
			Name:    "SERIES.CREATE",
			Summary: "Makes a series, and gives OK.",
			Details: "Sent again with the same settings, it is OK and changes nothing. A template's fields are " +
				knownFields + ". Dates are in `TZ` (UTC), and each count begins at `START` (1). With `LEDGER` " +
				"there is no gap, and each number is stored. " +
				"`LOST` counts only [after a restore](series.md#after-a-restore).",
			Args:   []*command.Arg{nameArg, templateArg, zoneArg, startArg, ledgerArg, lostArg},
			Flags:  command.Writes,
			Access: command.In(category.Write | category.Slow).Writes(nameArg),
			Run:    all.Runner.Viewing(all.create),
		}, {
			Name:    "SERIES.NEXT",
			Summary: "Gives a number that the series has never given before, or with COUNT an array of 1 to 1,000.",
			Details: "`SCOPE` is needed if the template has `{SCOPE}`, and refused if not. A ledger gives up to " +
				"100 at a time.",
			Args:   []*command.Arg{nameArg, scopeArg, countArg},
			Flags:  command.Writes | command.TakesOnce,
			Access: command.In(category.Write | category.Fast).Updates(nameArg),
			Run:    all.next,
		}, {
			Name:    "SERIES.INFO",
			Summary: "Gives a map of a series' settings and its present count, or null if there is no such series.",
			Details: "Fields: `template`, `zone`, `start`, `ledger`, `suspended`, `created_ms`, `last` (the latest " +
				"number of the present date, or null) and `left` (how many follow it). For a template with " +
				"`{SCOPE}`, the last two are null without `SCOPE`. In a cluster, `last` counts the other " +
				"servers' ranges as given.",
			Args:   []*command.Arg{nameArg, scopeArg},
			Access: command.In(category.Read | category.Slow).Reads(nameArg),
			Run:    all.Runner.Viewing(all.info),
		}, {
			Name: "SERIES.LIST",
			Summary: "Gives `[cursor, entries]` of a ledger, a page at a time, from cursor 0 until the cursor is 0 " +
				"again.",
			Details: "Entries come by scope, date and count, 100 to a page by default, and from the number `FROM` " +
				"if that is given. Each is a map of `number`, `state` (issued, void or skipped), `token`, " +
				"`time_ms`, `reason`, `voided_ms`, and `through` (the last number of a skipped run). What " +
				"does not apply is null. A cursor is a string of digits, of any length.",
			Args:   []*command.Arg{nameArg, cursorArg, scopeArg, fromArg, pageArg},
			Access: command.In(category.Read | category.Slow).Reads(nameArg),
			Run:    all.Runner.Viewing(all.list),
		}, {
			Name:    "SERIES.VOID",
			Summary: "Marks a ledger's number as void, and gives 1, or 0 if it was already.",
			Details: "The number stays in the ledger with its first reason, and is never given again.",
			Args:    []*command.Arg{nameArg, numberArg, reasonArg},
			Flags:   command.Writes,
			Access:  command.In(category.Write | category.Fast).Writes(nameArg),
			Run:     all.Runner.Updating(all.void),
		}, {
			Name: "SERIES.SKIP",
			Summary: "Moves a ledger past a number that was issued elsewhere, and gives how many numbers that " +
				"skips.",
			Details: "It concerns only that number's date and scope. The run is one entry, with the reason. If the " +
				"ledger is past the number, it gives 0.",
			Args:   []*command.Arg{nameArg, numberArg, reasonArg},
			Flags:  command.Writes,
			Access: command.In(category.Write | category.Fast).Updates(nameArg),
			Run:    all.Runner.Updating(all.skip),
		}, {
			Name:    "SERIES.RESUME",
			Summary: "Lets a ledger give numbers again after a restore, and gives OK.",
			Details: "First send SERIES.SKIP for each date and scope that has had numbers since the backup.",
			Args:    []*command.Arg{nameArg},
			Flags:   command.Writes,
			Access:  command.In(category.Write | category.Fast | category.Dangerous).Writes(nameArg),
			Run:     all.Runner.Updating(all.resume),
		}, {
			Name:    "SERIES.NAMES",
			Summary: "Gives `[cursor, names]` of all the series, in pages as SERIES.LIST does.",
			Args:    []*command.Arg{cursorArg, pageArg},
			Access:  command.In(category.Read | category.Slow).ChecksAtRunTime(),
			Run:     all.Runner.Viewing(all.names),
		}},
	}
}

package link

import (
	"math"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

const longestTTL = 100 * 365 * 24 * 60 * 60

var (
	urlArg       = &command.Arg{Name: "url"}
	keyArg       = &command.Arg{Name: "key"}
	aliasArg     = &command.Arg{Name: "key", Token: "ALIAS"}
	ttlArg       = &command.Arg{Name: "seconds", Token: "TTL", Kind: command.Integer, Min: 1, Max: longestTTL}
	maxVisitsArg = &command.Arg{Name: "n", Token: "MAXVISITS", Kind: command.Integer, Min: 1, Max: command.MaxExact}
	permanentArg = command.NewFlag("PERMANENT")
	newArg       = command.NewFlag("NEW")
	passQueryArg = command.NewFlag("PASSQUERY")
	tagsArg      = &command.Arg{Name: "list", Token: "TAGS"}

	persistArg    = command.NewFlag("PERSIST")
	dropQueryArg  = command.NewFlag("DROPQUERY")
	visitLimitArg = &command.Arg{Name: "n", Token: "MAXVISITS", Kind: command.Integer, Max: command.MaxExact}

	kindArg      = &command.Arg{Name: "kind", Token: "KIND", Kind: command.Choice, Choices: kindWords[:]}
	createdArg   = &command.Arg{Name: "unix-ms", Token: "CREATED", Kind: command.UnixMs, Min: 1, Max: clock.LastUnixMs}
	expiresArg   = &command.Arg{Name: "unix-ms", Token: "EXPIRES", Kind: command.UnixMs, Min: 1, Max: clock.LastUnixMs}
	visitsArg    = &command.Arg{Name: "n", Token: "VISITS", Kind: command.Integer, Max: command.MaxExact}
	lastVisitArg = &command.Arg{
		Name: "unix-ms", Token: "LASTVISIT", Kind: command.UnixMs, Min: 1, Max: clock.LastUnixMs,
	}
	daysArg = &command.Arg{Name: "visits-by-day", Token: "DAYS"}

	tagArg    = &command.Arg{Name: "tag", Token: "TAG"}
	cursorArg = &command.Arg{Name: "cursor"}
	matchArg  = &command.Arg{Name: "pattern", Token: "MATCH"}
	countArg  = &command.Arg{Name: "n", Token: "COUNT", Kind: command.Integer, Min: 1, Max: math.MaxInt64}
)

// Family describes the commands.
func (l *Links) Family() command.Family {
	return command.Family{
		Group:     "link",
		Title:     "Short links",
		Intro:     "A command that takes a key also takes the whole short URL. See [Short links](links.md).",
		Scope:     Collection,
		InfoTitle: "Links",
		Info:      l.serverInfo,
		Metrics:   l.metrics,
		Specs: []command.Spec{{
			Name:    "LINK.ADD",
			Summary: "Gives the key of a link to a URL.",
			Details: "With no option, a URL gets the same key each time. Any option makes a separate link. " +
				"An alias has 1 to 64 letters of any script, digits, `-`, `_`, `.`, `~` and `/`; " +
				"one that is taken is an error, unless the request is the same. " +
				"`TAGS` takes up to 10, with commas between them. `PASSQUERY` adds a visitor's query to the URL.",
			Args:   []*command.Arg{urlArg, aliasArg, ttlArg, maxVisitsArg, permanentArg, newArg, tagsArg, passQueryArg},
			Flags:  command.Writes,
			Access: l.keyed(category.Write | category.Fast).Writes(aliasArg).AlsoNeeds(toGenerate),
			Run:    l.updating(l.add),
		}, {
			Name:    "LINK.GET",
			Summary: "Gives a link's URL, or null if it is unknown, has expired or is used up. It counts no visit.",
			Args:    []*command.Arg{keyArg},
			Access:  l.keyed(category.Read | category.Fast).Reads(keyArg),
			Run:     l.viewing(l.get),
		}, {
			Name:    "LINK.FIND",
			Summary: "Gives the key that a LINK.ADD with no option would give, or null if that would make a link.",
			Args:    []*command.Arg{urlArg},
			Access:  command.In(category.Read | category.Fast).NeedsAllKeys(command.ToRead),
			Run:     l.viewing(l.find),
		}, {
			Name:    "LINK.INFO",
			Summary: "Gives a map, or null if the link is unknown.",
			Details: "Fields: `key`, `url`, `short_url`, `state` (live, expired or used_up), " +
				"`kind` (shared, separate or alias), `permanent` (1 or 0), `visits`, `max_visits`, `created_ms`, " +
				"`expires_ms`, `last_visit_ms`, `pass_query` (1 or 0), `tags`, and `visits_by_day`, " +
				"a map from each of the last 90 dates in UTC that had any. What does not apply is null.",
			Args:   []*command.Arg{keyArg},
			Access: l.keyed(category.Read | category.Fast).Reads(keyArg),
			Run:    l.viewing(l.info),
		}, {
			Name:    "LINK.SET",
			Summary: "Changes a link's URL, and answers OK. A shared link becomes a separate one.",
			Args:    []*command.Arg{keyArg, urlArg},
			Flags:   command.Writes,
			Access:  l.keyed(category.Write | category.Fast).Writes(keyArg),
			Run:     l.updating(l.set),
		}, {
			Name: "LINK.EDIT",
			Summary: "Changes a link's options, and answers OK. " +
				"That can bring back one that has expired or is used up.",
			Details: "The TTL is from now. `MAXVISITS` counts the visits so far too, and 0 ends the limit. " +
				"`TAGS` replaces them all. Any change but that of the tags makes a shared link a separate one.",
			Args: []*command.Arg{
				keyArg, command.NewOneOf("expiry", ttlArg, persistArg), visitLimitArg, tagsArg,
				command.NewOneOf("query", passQueryArg, dropQueryArg),
			},
			Flags:  command.Writes,
			Access: l.keyed(category.Write | category.Fast).Writes(keyArg),
			Run:    l.updating(l.edit),
		}, {
			Name:    "LINK.DEL",
			Summary: "Removes a link, and gives 1, or 0 if there was none.",
			Details: "An alias may then be used again. A generated key never is.",
			Args:    []*command.Arg{keyArg},
			Flags:   command.Writes,
			Access:  l.keyed(category.Write | category.Fast).Writes(keyArg),
			Run:     l.updating(l.del),
		}, {
			Name:    "LINK.SCAN",
			Summary: "Gives `[cursor, keys]`, a page at a time, from cursor 0 until the cursor is 0 again.",
			Details: "A page looks at up to 1,000 links, and 10 by default. " +
				"The pattern may match the key or the URL. With `TAG` it looks only at the links that have that. " +
				"A cursor is a string of digits, of any length.",
			Args:   []*command.Arg{cursorArg, matchArg, countArg, tagArg},
			Access: command.In(category.Read | category.Slow).ChecksAtRunTime(),
			Run:    l.viewing(l.scan),
		}, {
			Name: "LINK.RESTORE",
			Summary: "Makes a link with a key and a history from elsewhere, " +
				"and gives 1, or 0 if the key has that URL already.",
			Details: "`nextid link import` uses it. The default kind is `ALIAS`. " +
				"`DAYS` is like `2027-01-30=2 2027-01-31=5`.",
			Args: []*command.Arg{
				keyArg, urlArg, kindArg, permanentArg, maxVisitsArg, createdArg, expiresArg,
				visitsArg, lastVisitArg, daysArg, tagsArg, passQueryArg,
			},
			Flags:  command.Writes,
			Access: l.keyed(category.Write | category.Fast).Writes(keyArg).AlsoNeeds(toShare),
			Run:    l.updating(l.restore),
		}},
	}
}

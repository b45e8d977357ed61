package timetable

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// An Expression is tidy text, and the dialect in which it is read.
type Expression struct {
	Text    string
	Dialect Dialect
}

// Table gives the ticks in a zone. An interval counts from originMs.
func (e Expression) Table(zone *time.Location, originMs int64) (Table, error) {
	table, err := e.parse()
	table.zone, table.originMs = zone, originMs
	return table, err
}

func (e Expression) parse() (Table, error) {
	switch {
	case len(e.Text) > longestExpression:
		return Table{}, fmt.Errorf("an expression may have at most %d bytes", longestExpression)
	case strings.Contains(e.Text, "="):
		return Table{}, errors.New("give the zone with TZ, not in the expression")
	case e.Dialect == Native || strings.HasPrefix(e.Text, "@"): // A macro means the same everywhere.
		return parseNative(e.Text)
	}
	table, err := e.Dialect.parse(e.Text)
	if err != nil {
		return Table{}, fmt.Errorf("the expression is not valid in %s: %w", e.Dialect, err)
	}
	return table, nil
}

// storedPrefix starts a spelling that no release's native parser takes.
const storedPrefix = "DIALECT "

// Stored is how a record spells a valid expression. A server that knows no dialects reads that rightly, or refuses it.
func (e Expression) Stored(zone *time.Location) string {
	table, _ := e.parse()
	native, err := parseNative(e.Text)
	if err == nil && native.words() == table.words() && (native.daylight == table.daylight || zone.String() == "UTC") {
		return e.Text
	}
	return storedPrefix + string(e.Dialect) + " " + e.Text
}

// FromStored reads what [Expression.Stored] wrote.
func FromStored(stored string) Expression {
	rest, hasDialect := strings.CutPrefix(stored, storedPrefix)
	if !hasDialect {
		return Expression{Text: stored}
	}
	dialect, text, _ := strings.Cut(rest, " ")
	return Expression{text, Dialect(dialect)}
}

// A reading is what an expression means in one dialect.
type reading struct {
	dialect Dialect
	words   string
}

// readings returns the different meanings that the dialects give a text, each with the first dialect that gives it.
func readings(text string) (found []reading) {
	for _, d := range dialects {
		table, err := Expression{text, d}.parse()
		if err != nil {
			continue
		}
		words := table.words()
		if !slices.ContainsFunc(found, func(r reading) bool { return r.words == words }) {
			found = append(found, reading{d, words})
		}
	}
	return found
}

func inWords(readings []reading) string {
	var parts []string
	for _, r := range readings {
		where := "in " + string(r.dialect)
		if r.dialect == Native {
			where = "in nextid's own syntax"
		}
		parts = append(parts, where+" it means "+r.words)
	}
	return strings.Join(parts, "; ")
}

// OtherMeanings says what native text means, and what it means in the dialects that differ. Both results are empty
// if no dialect does.
func OtherMeanings(text string) (native, others string) {
	table, err := parseNative(text)
	if err != nil {
		return "", ""
	}
	native = table.words()
	differing := slices.DeleteFunc(readings(text), func(r reading) bool { return r.words == native })
	if len(differing) == 0 {
		return "", ""
	}
	return native, inWords(differing)
}

var (
	// foreign finds the signs of another scheduler's expression: a ?, one of AWS's wrappers, a seventh field, or a
	// year as the sixth.
	foreign = regexp.MustCompile(`\?|^(CRON|RATE) ?\(|^(\S+ ){6}\S+$|^(\S+ ){5}\S*[12]\d{3}\S*$`)
	// awsLike finds what can only be from AWS, since a ? stands where the others have an hour or a month.
	awsLike = regexp.MustCompile(`^(CRON|RATE) ?\(|^(\S+ ){2}\?( \S+){3}$|^(\S+ ){4}\? \S+$|^(\S+ ){5}\S*[12]\d{3}\S*$`)
	// lastWeekday finds 5L or FRIL, which the native syntax spells 5#L.
	lastWeekday = regexp.MustCompile(`\b([0-7]|SUN|MON|TUE|WED|THU|FRI|SAT)L\b`)
)

// Infer chooses how to read tidy text that came with no dialect. It refuses rather than choose between two meanings.
func Infer(text string) (Expression, error) {
	native := Expression{Text: text}
	table, nativeErr := native.parse()
	isForeign := foreign.MatchString(text)
	if nativeErr == nil && !isForeign {
		return native, nil
	}
	found := readings(text)
	if len(found) == 0 {
		return native, whyUnread(text, nativeErr)
	}
	if !isForeign {
		respelt, err := parseNative(lastWeekday.ReplaceAllString(text, "$1#L"))
		if err != nil {
			return native, fmt.Errorf("%w; %s, so add DIALECT if that is what you want", nativeErr, inWords(found))
		}
		if words := respelt.words(); words != found[0].words {
			found = append(found, reading{Native, words})
		}
	}
	switch {
	case len(found) > 1:
		return native, fmt.Errorf("the expression is ambiguous, so add DIALECT: %s", inWords(found))
	case nativeErr == nil && table.words() == found[0].words:
		return native, nil
	}
	return Expression{text, found[0].dialect}, nil
}

// whyUnread gives the error of the dialect that the text looks like. It is nil for native text with ? in place of *.
func whyUnread(text string, nativeErr error) error {
	likely := Native
	switch {
	case awsLike.MatchString(text):
		likely = AWS
	case foreign.MatchString(text) && len(strings.Fields(text)) > 5 && nativeErr != nil:
		likely = Quartz
	}
	_, err := Expression{text, likely}.parse()
	return err
}

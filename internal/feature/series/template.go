package series

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxTemplate = 128
	maxScope    = 64

	decimalDigits = "0123456789"
	// codeDigits are Crockford's base 32, which has no I, L, O or U.
	codeDigits = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"

	knownFields = "{YYYY}, {YY}, {MM}, {DD}, {HH}, {SCOPE}, {SEQ}, {SEQ:n}, {HIDDEN:n} and {CODE:n}"
)

// A part is a field of a template, or the text between two.
type part struct {
	text string // if it is no field
	name string
	// unit is a date's. digits are a count's, and isPermuted hides its order.
	unit       unit
	digits     string
	isPermuted bool
	isScope    bool
	// width is 0 for a scope, and for a count that is not padded.
	width                 int
	leastWidth, mostWidth int // that a template may ask for
}

var fields = []part{
	{name: "YYYY", unit: year, width: 4},
	{name: "YY", unit: year, width: 2},
	{name: "MM", unit: month, width: 2},
	{name: "DD", unit: day, width: 2},
	{name: "HH", unit: hour, width: 2},
	{name: "SCOPE", isScope: true},
	{name: "SEQ", digits: decimalDigits, leastWidth: 1, mostWidth: 18},
	{name: "HIDDEN", digits: decimalDigits, isPermuted: true, leastWidth: 2, mostWidth: 18},
	{name: "CODE", digits: codeDigits, isPermuted: true, leastWidth: 2, mostWidth: 12},
}

func (p part) isCount() bool { return p.digits != "" }

func (p part) String() string {
	switch {
	case p.name == "":
		return p.text
	case p.isCount() && p.width > 0:
		return fmt.Sprintf("{%s:%d}", p.name, p.width)
	}
	return "{" + p.name + "}"
}

// A template never gives one text for two numbers, whatever their periods, scopes and counts.
type template struct {
	parts    []part
	count    part
	unit     unit
	hasScope bool
	lastYear int
}

func (t *template) String() string {
	var text strings.Builder
	for _, p := range t.parts {
		text.WriteString(p.String())
	}
	return text.String()
}

// isPlainText reports whether text shows all that it holds, so that two texts which differ cannot pass for one.
func isPlainText(text string) bool {
	return utf8.ValidString(text) && text == strings.TrimSpace(text) &&
		!strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError })
}

func parseTemplate(text string) (*template, error) {
	if len(text) > maxTemplate || !isPlainText(text) {
		return nil, fmt.Errorf("a template must be up to %d bytes of printable UTF-8, with no blank at either end",
			maxTemplate)
	}
	t := new(template)
	for text != "" {
		before, rest, hasField := strings.Cut(text, "{")
		field, after, isClosed := strings.Cut(rest, "}")
		if strings.Contains(before, "}") || hasField && !isClosed {
			return nil, errors.New("the template has a brace with no partner")
		}
		if before != "" {
			t.parts = append(t.parts, part{text: before})
		}
		if hasField {
			p, err := parseField(field)
			if err != nil {
				return nil, err
			}
			t.parts = append(t.parts, p)
		}
		text = after
	}
	return t, t.check()
}

func parseField(text string) (part, error) {
	name, width, hasWidth := strings.Cut(text, ":")
	at := slices.IndexFunc(fields, func(p part) bool { return strings.EqualFold(p.name, strings.TrimSpace(name)) })
	if at < 0 || hasWidth && !fields[at].isCount() {
		return part{}, fmt.Errorf("the template has the unknown field {%s}; there are %s", text, knownFields)
	}
	p := fields[at]
	if !hasWidth && !p.isPermuted {
		return p, nil
	}
	var err error
	p.width, err = strconv.Atoi(strings.TrimSpace(width))
	if err != nil || p.width < p.leastWidth || p.width > p.mostWidth {
		return p, fmt.Errorf("{%s} needs a width from %d to %d, as in {%s:8}", text, p.leastWidth, p.mostWidth, p.name)
	}
	return p, nil
}

// check notes what the template has, and refuses one that could repeat a text.
func (t *template) check() error {
	var hasUnit [hour + 1]bool
	for _, p := range t.parts {
		switch {
		case p.isCount() && t.count.isCount():
			return errors.New("the template has two counts; give it one of {SEQ}, {HIDDEN} and {CODE}")
		case p.isScope && t.hasScope, p.unit != never && hasUnit[p.unit]:
			return fmt.Errorf("the template has %v twice; {MM} is the month, and there is no field for minutes", p)
		case p.isCount():
			t.count = p
		case p.unit == year && p.width == 2:
			t.lastYear = 2099
		case p.unit == year:
			t.lastYear = 9999
		}
		hasUnit[p.unit], t.unit, t.hasScope = true, max(t.unit, p.unit), t.hasScope || p.isScope
	}
	switch {
	case !t.count.isCount():
		return errors.New("the template has no count; give it one, such as {SEQ:6}, {HIDDEN:8} or {CODE:8}")
	case slices.Contains(hasUnit[year:t.unit+1], false):
		return errors.New("the template's date would come round again, and its numbers with it: " +
			"{MM} needs a year, {DD} needs {MM}, and {HH} needs {DD}")
	case t.hasScope && t.count.width == 0 && !t.separatesScope():
		return errors.New("two scopes could give one text, as 1 with the count 11 and 11 with the count 1 do; " +
			"give {SEQ} a width, or put a character that is no digit between it and {SCOPE}")
	}
	return nil
}

// separatesScope reports whether the digits of a count of any length end before the scope, which may have digits too.
func (t *template) separatesScope() bool {
	scope := slices.IndexFunc(t.parts, func(p part) bool { return p.isScope })
	count := slices.IndexFunc(t.parts, part.isCount)
	between := t.parts[min(scope, count):max(scope, count)]
	return slices.ContainsFunc(between, func(p part) bool { return strings.Trim(p.text, decimalDigits) != "" })
}

// size is how many texts the count's field has.
func (t *template) size() int64 {
	if t.count.width == 0 {
		return math.MaxInt64
	}
	size := int64(1)
	for range t.count.width {
		size *= int64(len(t.count.digits))
	}
	return size
}

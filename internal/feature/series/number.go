package series

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
)

// maxNumber is above the length of any text that a template gives.
const maxNumber = 2 * (maxTemplate + maxScope)

// A number is what a series' text stands for: a count within a period and a scope.
type number struct {
	period period
	scope  []byte
	count  int64
}

// writeNumber writes a number's text as a bulk string.
func (s *series) writeNumber(reply *command.Reply, n number) {
	var space [maxNumber]byte
	reply.Bytes(s.appendNumber(space[:0], n))
}

func (s *series) appendNumber(text []byte, n number) []byte {
	for i := range s.template.parts {
		switch p := &s.template.parts[i]; {
		case p.unit != never:
			text = appendDecimal(text, uint64(n.period.part(p.unit)), p.width)
		case p.isScope:
			text = append(text, n.scope...)
		case p.isCount():
			text = s.appendCount(text, n)
		default:
			text = append(text, p.text...)
		}
	}
	return text
}

func (s *series) appendCount(text []byte, n number) []byte {
	field, value := &s.template.count, uint64(n.count)
	if field.isPermuted {
		var space [tweakSize]byte
		value = s.cipher.Encrypt(value%s.size, n.appendTweak(space[:0]))
	}
	switch {
	case field.width == 0:
		return strconv.AppendUint(text, value, 10)
	case len(field.digits) == len(decimalDigits):
		return appendDecimal(text, value, field.width)
	}
	for place := field.width - 1; place >= 0; place-- {
		text = append(text, codeDigits[value>>(5*place)%32])
	}
	return text
}

// appendDecimal writes a value's last so many digits.
func appendDecimal(text []byte, value uint64, width int) []byte {
	start := len(text)
	text = slices.Grow(text, width)[:start+width]
	for i := len(text) - 1; i >= start; i-- {
		text[i], value = '0'+byte(value%10), value/10
	}
	return text
}

const tweakSize = 8 + maxScope

// appendTweak gives each period and scope a permutation of its own, so that a day's first number is not known from
// the day before.
func (n number) appendTweak(tweak []byte) []byte {
	return append(binary.BigEndian.AppendUint64(tweak, uint64(n.period)), n.scope...)
}

// pattern has a group for each part.
func (t *template) pattern() *regexp.Regexp {
	var groups strings.Builder
	for _, p := range t.parts {
		group := fmt.Sprintf(`\d{%d}`, p.width)
		switch {
		case p.name == "":
			group = regexp.QuoteMeta(p.text)
		case p.isScope:
			group = ".+"
		case p.width == 0:
			group = `0|[1-9]\d*`
		case p.digits == codeDigits:
			group = fmt.Sprintf(`[0-9A-TV-Za-tv-z]{%d}`, p.width)
		}
		groups.WriteString("(" + group + ")")
	}
	return regexp.MustCompile("^" + groups.String() + "$")
}

// misreadings are those that Crockford's base 32 forgives.
var misreadings = strings.NewReplacer("O", "0", "I", "1", "L", "1")

// parseNumber undoes appendNumber. It takes a code as people read it out.
func (s *series) parseNumber(text string) (n number, err error) {
	t := s.template
	err = command.Errorf("'%s' is no number of this series, whose template is %s", command.Excerpt([]byte(text)), t)
	if len(text) > maxNumber {
		return n, err
	}
	groups := s.pattern().FindStringSubmatch(strings.TrimSpace(text))
	if groups == nil {
		return n, err
	}
	var count string
	if t.unit != never {
		n.period = firstPeriod
	}
	for i, p := range t.parts {
		switch group := groups[1+i]; {
		case p.unit != never:
			n.period = n.period.with(p, group)
		case p.isScope:
			n.scope = []byte(group)
		case p.isCount():
			count = misreadings.Replace(strings.ToUpper(group))
		}
	}
	isDate := t.unit == never || n.period >= firstPeriod && t.unit.after(n.period, 0) == n.period
	if !isDate || s.checkScope(n.scope) != nil {
		return n, err
	}
	n.count = s.countOf(count, n)
	if n.count < s.Start || n.count > s.settings.Max {
		return n, err
	}
	return n, nil
}

// with gives a period the digits of one field.
func (p period) with(field part, digits string) period {
	value, _ := strconv.Atoi(digits) // The pattern has checked them.
	if field.unit == year && field.width == 2 {
		value += firstPeriod.part(year)
	}
	place := period(1)
	for range hour - field.unit {
		place *= 100
	}
	return p + place*period(value-p.part(field.unit))
}

// countOf reads the count's field, for a number's period and scope. It is negative if that is too large.
func (s *series) countOf(text string, n number) int64 {
	field := s.template.count
	if !field.isPermuted {
		count, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return -1
		}
		return count
	}
	var value uint64
	for _, digit := range text {
		value = value*uint64(len(field.digits)) + uint64(strings.IndexRune(field.digits, digit))
	}
	value = s.cipher.Decrypt(value, n.appendTweak(nil))
	if value == 0 && s.Start > 0 {
		return int64(s.size)
	}
	return int64(value)
}

package sandbox

import (
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	noMatch     = -1
	maxCaptures = 32
	// The end of a capture that is still open, or that is only a position.
	open     = -1
	position = -2
)

// A matcher runs Lua's patterns. gopher-lua's cannot be stopped, and a short pattern can backtrack for years.
type matcher struct {
	vm               *machine
	subject, pattern string
	isAnchored       bool
	captures         []capture
	depth            int
}

type capture struct{ start, end int }

func (vm *machine) newMatcher() *matcher {
	return &matcher{vm: vm, subject: checkText(vm.state, 1), pattern: checkText(vm.state, 2)}
}

// takeAnchor gives a leading ^ its meaning. Without this, as in gmatch, it stands for itself.
func (m *matcher) takeAnchor() { m.pattern, m.isAnchored = strings.CutPrefix(m.pattern, "^") }

// search finds the first match from a place on. If there is none, end is noMatch.
func (m *matcher) search(from int) (start, end int) {
	for start = from; start <= len(m.subject); start++ {
		m.captures, m.depth = m.captures[:0], 0
		end = m.match(start, m.pattern)
		if end != noMatch || m.isAnchored {
			return start, end
		}
	}
	return start, noMatch
}

// values are the captures of a match, or the whole of it.
func (m *matcher) values(start, end int) (values []lua.LValue) {
	for _, c := range m.captures {
		switch c.end {
		case open:
			m.fail("unfinished capture")
		case position:
			values = append(values, lua.LNumber(c.start+1))
		default:
			values = append(values, lua.LString(m.subject[c.start:c.end]))
		}
	}
	if values == nil {
		return []lua.LValue{lua.LString(m.subject[start:end])}
	}
	return values
}

func (m *matcher) fail(why string) { m.vm.state.RaiseError("%s", why) }

// match returns where a pattern's match at a place ends.
func (m *matcher) match(at int, pattern string) (end int) {
	m.depth++
	if m.depth > maxNesting {
		m.fail("pattern too complex")
	}
	defer func() { m.depth-- }()
	for at != noMatch && pattern != "" {
		m.vm.tick()
		switch {
		case pattern[0] == '(' || pattern[0] == ')':
			return m.matchCapture(at, pattern)
		case pattern == "$":
			return ifMatch(at == len(m.subject), at)
		case len(pattern) > 1 && pattern[0] == '%' && strings.IndexByte("bf0123456789", pattern[1]) >= 0:
			at, pattern = m.matchSpecial(at, pattern[1], pattern[2:])
		default:
			item, rest := m.splitItem(pattern)
			if rest != "" && strings.IndexByte("*+-?", rest[0]) >= 0 {
				return m.matchRepeat(at, item, rest[0], rest[1:])
			}
			at, pattern = ifMatch(m.has(at, item), at+1), rest
		}
	}
	return at
}

func ifMatch(matches bool, end int) int {
	if matches {
		return end
	}
	return noMatch
}

func (m *matcher) matchCapture(at int, pattern string) int {
	before, rest := slices.Clone(m.captures), pattern[1:]
	switch {
	case pattern[0] == ')':
		last := len(m.captures) - 1
		for last >= 0 && m.captures[last].end != open {
			last--
		}
		if last < 0 {
			m.fail("invalid pattern capture")
		}
		m.captures[last].end = at
	case len(m.captures) == maxCaptures:
		m.fail("too many captures")
	case strings.HasPrefix(rest, ")"):
		m.captures, rest = append(m.captures, capture{at, position}), rest[1:]
	default:
		m.captures = append(m.captures, capture{at, open})
	}
	end := m.match(at, rest)
	if end == noMatch {
		m.captures = before
	}
	return end
}

func (m *matcher) matchRepeat(at int, item string, quantifier byte, rest string) int {
	least, most := at, at
	if quantifier == '+' {
		least++
	}
	if quantifier == '-' {
		for ; ; at++ {
			if end := m.match(at, rest); end != noMatch || !m.has(at, item) {
				return end
			}
		}
	}
	for m.has(most, item) && (quantifier != '?' || most == at) {
		most++
	}
	for ; most >= least; most-- {
		if end := m.match(most, rest); end != noMatch {
			return end
		}
	}
	return noMatch
}

// matchSpecial is for %b, %f, and %1 to %9.
func (m *matcher) matchSpecial(at int, kind byte, pattern string) (end int, rest string) {
	switch index := int(kind - '1'); {
	case kind == 'b' && len(pattern) < 2:
		m.fail("unbalanced pattern")
	case kind == 'b':
		return m.matchBalanced(at, pattern[0], pattern[1]), pattern[2:]
	case kind == 'f' && !strings.HasPrefix(pattern, "["):
		m.fail("missing '[' after '%f' in pattern")
	case kind == 'f':
		set, rest := m.splitItem(pattern)
		return ifMatch(!inItem(m.byteAt(at-1), set) && inItem(m.byteAt(at), set), at), rest
	case index >= len(m.captures) || m.captures[index].end < 0:
		m.fail("invalid capture index")
	default:
		text := m.subject[m.captures[index].start:m.captures[index].end]
		return ifMatch(strings.HasPrefix(m.subject[at:], text), at+len(text)), pattern
	}
	return noMatch, ""
}

func (m *matcher) matchBalanced(at int, opening, closing byte) int {
	if at == len(m.subject) || m.subject[at] != opening {
		return noMatch
	}
	for depth, i := 1, at+1; i < len(m.subject); i++ {
		m.vm.tick()
		switch m.subject[i] {
		case closing:
			depth--
		case opening:
			depth++
		}
		if depth == 0 {
			return i + 1
		}
	}
	return noMatch
}

func (m *matcher) byteAt(at int) byte {
	if at < 0 || at >= len(m.subject) {
		return 0
	}
	return m.subject[at]
}

// splitItem takes what matches one byte off a pattern.
func (m *matcher) splitItem(pattern string) (item, rest string) {
	size := 1
	switch pattern[0] {
	case '%':
		size = 2
	case '[':
		if strings.HasPrefix(pattern, "[^") {
			size++
		}
		for first := size; size < len(pattern) && (pattern[size] != ']' || size == first); size++ {
			if pattern[size] == '%' {
				size++
			}
		}
		size++
	}
	if size > len(pattern) {
		m.fail("malformed pattern")
	}
	return pattern[:size], pattern[size:]
}

func (m *matcher) has(at int, item string) bool {
	m.vm.tick()
	return at < len(m.subject) && inItem(m.subject[at], item)
}

func inItem(c byte, item string) bool {
	switch item[0] {
	case '.':
		return true
	case '%':
		return inClass(c, item[1])
	case '[':
		set, negated := strings.CutPrefix(item[1:len(item)-1], "^")
		return inSet(c, set) != negated
	}
	return item[0] == c
}

func inSet(c byte, set string) (found bool) {
	for set != "" && !found {
		switch {
		case set == "%": // A range has ended at the % before it, so Lua has it escape the closing bracket.
			return c == ']'
		case set[0] == '%':
			found, set = inClass(c, set[1]), set[2:]
		case len(set) > 2 && set[1] == '-':
			found, set = set[0] <= c && c <= set[2], set[3:]
		default:
			found, set = set[0] == c, set[1:]
		}
	}
	return found
}

var classes = map[byte]string{
	'a': "a-zA-Z", 'c': "\x00-\x1f\x7f", 'd': "0-9", 'l': "a-z", 'p': "!-/:-@[-`{-~", 's': "\t-\r ",
	'u': "A-Z", 'w': "a-zA-Z0-9", 'x': "a-fA-F0-9", 'z': "\x00",
}

// inClass takes a capital for the opposite of a class, and any other byte for itself.
func inClass(c, class byte) bool {
	const caseBit = 0x20
	if set, isClass := classes[class|caseBit]; isClass {
		return inSet(c, set) == (class&caseBit != 0)
	}
	return c == class
}

package command

// maxPattern bounds a glob pattern, since matching costs up to its length times the text's.
const maxPattern = 1024

// CheckPattern refuses a pattern that is too long to match quickly.
func CheckPattern(pattern []byte) error {
	if len(pattern) > maxPattern {
		return Errorf("a pattern may have at most %d bytes", maxPattern)
	}
	return nil
}

// Match reports whether text fits a Redis glob pattern: *, ?, [a-z], [^a] and \ to escape.
func Match(pattern, text string) bool {
	// Only the latest * ever needs to take more, so there is no recursion.
	var afterStar, starText string
	sawStar := false
	for text != "" || pattern != "" {
		if pattern != "" && pattern[0] == '*' {
			pattern = pattern[1:]
			afterStar, starText, sawStar = pattern, text, true
			continue
		}
		if pattern != "" && text != "" {
			if rest, ok := matchByte(pattern, text[0]); ok {
				pattern, text = rest, text[1:]
				continue
			}
		}
		if !sawStar || starText == "" {
			return false
		}
		starText = starText[1:]
		pattern, text = afterStar, starText
	}
	return true
}

// matchByte matches b against the pattern's first element, and returns the rest of the pattern.
func matchByte(pattern string, b byte) (rest string, ok bool) {
	switch {
	case pattern[0] == '?':
		return pattern[1:], true
	case pattern[0] == '[':
		return matchClass(pattern[1:], b)
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[2:], pattern[1] == b
	}
	return pattern[1:], pattern[0] == b
}

func matchClass(class string, b byte) (rest string, ok bool) {
	negated := class != "" && class[0] == '^'
	if negated {
		class = class[1:]
	}
	for class != "" && class[0] != ']' {
		low, high, size := class[0], class[0], 1
		switch {
		case low == '\\' && len(class) > 1:
			low, high, size = class[1], class[1], 2
		case len(class) > 2 && class[1] == '-':
			low, high, size = min(low, class[2]), max(low, class[2]), 3
		}
		ok = ok || low <= b && b <= high
		class = class[size:]
	}
	return class[min(1, len(class)):], ok != negated
}

package conf

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	largestFile = 1 << 20
	// largestACLFile has room for the most users, with about 1,600 bytes for each.
	largestACLFile = 16 << 20
)

// applyFile reads lines of "name value", as in redis.conf. A later line overrides an earlier one.
func (s *settings) applyFile(path string) error {
	content, err := readText(path, largestFile)
	if err != nil {
		return fmt.Errorf("config: %w", err)
	}
	return s.applyText(path, content)
}

func (s *settings) applyText(path, content string) error {
	setElsewhere := map[*pflag.Flag]bool{}
	s.flags.VisitAll(func(flag *pflag.Flag) { setElsewhere[flag] = flag.Changed })

	content = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content)
	for i, line := range strings.Split(content, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		flag, text, err := s.parseLine(line)
		if err != nil {
			return fmt.Errorf("%s, line %d: %w", path, i+1, err)
		}
		if setElsewhere[flag] {
			continue
		}
		if err := flag.Value.Set(text); err != nil {
			return fmt.Errorf("%s, line %d: %s: %w", path, i+1, flag.Name, err)
		}
		flag.Changed = true
	}
	return nil
}

func (s *settings) parseLine(line string) (flag *pflag.Flag, text string, err error) {
	name, rest := line, ""
	if end := strings.IndexFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '=' }); end >= 0 {
		name, rest = line[:end], strings.TrimSpace(line[end:])
		// "name=value" and "name = value" are allowed, yet a value may start with =.
		if after, ok := strings.CutPrefix(rest, "="); ok && (line[end] == '=' || after != strings.TrimSpace(after)) {
			rest = strings.TrimSpace(after)
		}
	}
	flag = s.flags.Lookup(strings.Trim(name, "-:"))
	switch {
	case !isSetting(flag):
		return nil, "", fmt.Errorf("unknown setting %.40q; did you mean %s?", name, s.nearest(name).name)
	case flag.Name == "config":
		return nil, "", errors.New("a config file cannot name another")
	case rest == "" || rest[0] == '#':
		return nil, "", fmt.Errorf(`%s needs a value; quote one that is empty or starts with #`, flag.Name)
	}
	if text, err = unquote(rest); err != nil {
		return nil, "", fmt.Errorf("%s: %w", flag.Name, err)
	}
	return flag, text, nil
}

// unquote reads a value, which may be quoted, and may be followed by a comment.
func unquote(rest string) (string, error) {
	var text, after string
	switch rest[0] {
	case '"':
		quoted, err := strconv.QuotedPrefix(rest)
		if err != nil {
			return "", errors.New(`a quote is not closed, or a \ starts no escape; single quotes keep every \`)
		}
		text, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it.
		after = rest[len(quoted):]
	case '\'':
		var closed bool
		text, after, closed = strings.Cut(rest[1:], "'")
		if !closed {
			return "", errors.New("a quote is not closed")
		}
	default:
		text, _, _ = strings.Cut(rest, " #")
		text, _, _ = strings.Cut(text, "\t#")
		return strings.TrimSpace(text), nil
	}
	after = strings.TrimSpace(after)
	if after != "" && after[0] != '#' {
		return "", errors.New("there is text after the closing quote")
	}
	return text, nil
}

// readText reads a small file in UTF-8, or in UTF-16 with a byte order mark, as Windows may save it.
func readText(path string, largest int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, int64(largest)+1))
	if err != nil {
		return "", err
	}
	if len(raw) > largest {
		return "", fmt.Errorf("%s is larger than %d bytes", path, largest)
	}
	content, _, err := transform.String(textunicode.BOMOverride(encoding.Nop.NewDecoder()), string(raw))
	if err != nil || !utf8.ValidString(content) || strings.ContainsRune(content, 0) {
		return "", fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", path)
	}
	return content, nil
}

package link

import (
	"crypto/rand"
	"encoding/binary"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/nextid-project/nextid/internal/command"
)

const (
	base62    = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	keyLength = 7
	// An alias is measured in characters.
	longestAlias      = 64
	longestAliasBytes = longestAlias * utf8.UTFMax
)

// randomKey cannot be predicted. Taking 42 bits' worth from 64 favours no key by as much as a millionth.
func randomKey() string {
	var key [8]byte
	rand.Read(key[:])
	bits := binary.LittleEndian.Uint64(key[:])
	for i := range keyLength {
		key[i], bits = base62[bits%62], bits/62
	}
	return string(key[:keyLength])
}

// isPlainKey is true of the keys that every release knows.
func isPlainKey(text string) bool {
	for _, c := range []byte(text) {
		if !isLetter(c) && !isDigit(c) && c != '-' && c != '_' {
			return false
		}
	}
	return text != "" && len(text) <= longestAlias
}

func isKey(text string) bool { return isPlainKey(text) || isPathKey(text) }

// isPathKey refuses empty and dot segments, which browsers and proxies remove.
func isPathKey(text string) bool {
	if utf8.RuneCountInString(text) > longestAlias {
		return false
	}
	for segment := range strings.SplitSeq(text, "/") {
		if segment == "" || segment == "." || segment == ".." || strings.ContainsFunc(segment, isBarredFromKeys) {
			return false
		}
	}
	return true
}

// isBarredFromKeys allows letters, marks, digits and a few signs, but none that cannot be seen.
func isBarredFromKeys(r rune) bool {
	return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) && !strings.ContainsRune("-_.~", r) ||
		unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// decodePath gives one spelling to a path however it was percent-encoded, and whether or not its accents were composed.
// A bad escape is left, and no key has one.
func decodePath(path string) string {
	if decoded, err := url.PathUnescape(path); err == nil {
		path = decoded
	}
	return norm.NFC.String(path)
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }

func mayBeGenerated(key string) bool { return len(key) == keyLength && strings.Trim(key, base62) == "" }

func (s Site) checkAlias(key string) error {
	if isPlainKey(key) {
		return nil
	}
	if !isPathKey(key) {
		return command.Errorf("a key must have 1 to %d letters, digits and - _ . ~ /, "+
			"with no part between slashes that is empty, . or .., and '%s' does not",
			longestAlias, command.Excerpt([]byte(key)))
	}
	if s.pathPrefix != "/" && s.pathPrefix != "" && strings.HasPrefix("/"+key, s.pathPrefix) {
		return command.Errorf("the key '%s' starts with the path of --link-base-url, "+
			"which a proxy may or may not remove, so its address could be another link's", key)
	}
	if again, _ := s.keyIn(key); again != key {
		return command.Errorf("the key '%s' starts with a host's name, so it would be taken for a short URL", key)
	}
	return nil
}

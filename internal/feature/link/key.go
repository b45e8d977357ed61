package link

import (
	"crypto/rand"
	"encoding/binary"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
)

const (
	base62       = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	keyLength    = 7
	longestAlias = 64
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

func isKey(text string) bool {
	for _, c := range []byte(text) {
		if !isLetter(c) && !isDigit(c) && c != '-' && c != '_' {
			return false
		}
	}
	return text != "" && len(text) <= longestAlias
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }

func mayBeGenerated(key string) bool { return len(key) == keyLength && !strings.ContainsAny(key, "-_") }

func checkAlias(key string) error {
	if !isKey(key) {
		return command.Errorf("a key must have 1 to %d letters, digits, - and _, and '%s' does not", longestAlias, command.Excerpt([]byte(key)))
	}
	return nil
}

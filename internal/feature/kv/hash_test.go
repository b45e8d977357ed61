package kv

import (
	"fmt"
	"math/big"
	"testing"
	"testing/synctest"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestHashesKeepTheirBytes(t *testing.T) {
	fields := []field{{[]byte("b"), []byte("12")}, {[]byte(""), []byte("")}}
	testkit.Equal(t, string(encodeFields(fields, 3)), "\x02\x01b\x0212\x00\x00")
	for _, damaged := range []string{"\x01", "\x01\x01b", "\x01\x01b\x021", "\x01\x01b\x00more", "\x81\x08", "\x80"} {
		if fields, ok := decodeFields([]byte(damaged)); ok {
			t.Errorf("%q was read as %q", damaged, fields)
		}
	}
}

func TestHashCommandsStayOnTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t)
		for _, words := range [][]string{{"HSET", "h", "f", "1"}, {"HINCRBY", "h", "f", "1"}, {"HGET", "h", "f"}} {
			_, err := s.OnLoop(words...)()
			testkit.Must(t, err)
		}
	})
}

func FuzzFields(f *testing.F) {
	f.Add([]byte("\x02\x01b\x0212\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		fields, ok := decodeFields(data)
		if !ok {
			return
		}
		again, ok := decodeFields(encodeFields(fields, len(data)))
		testkit.Equal(t, fmt.Sprintf("%q %v", again, ok), fmt.Sprintf("%q true", fields))
	})
}

// FuzzFloat wants every sum to be a number that can be added to again.
func FuzzFloat(f *testing.F) {
	for _, seed := range []string{"0.1", "-0x1.8p1", "1e4932", "1e-4950", "1e2000000000", "Infinity"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, word []byte) {
		number, ok := parseFloat(word)
		if !ok || number.IsInf() {
			return
		}
		sum, err := addFloats(new(big.Float), number)
		testkit.Must(t, err)
		if _, ok := parseFloat(sum); !ok {
			t.Fatalf("%q became %q", word, sum)
		}
	})
}

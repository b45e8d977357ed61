package server

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/redcon"

	"github.com/nextid-project/nextid/internal/testkit"
)

// frameAll feeds input to an inbox in pieces, and returns the requests, and the error that ended them.
func frameAll(input []byte, pieceSize int) (requests [][]string, err error) {
	in := inbox{budget: &budget{limit: 1 << 30}}
	defer in.release()
	for piece := range slices.Chunk(input, pieceSize) {
		if err := in.add(piece); err != nil {
			return requests, err
		}
		for {
			words, err := in.next(&usualLimits)
			if err != nil {
				return requests, err
			}
			if words == nil {
				break
			}
			requests = append(requests, texts(words))
		}
	}
	return requests, nil
}

func FuzzFramer(f *testing.F) {
	for _, seed := range []string{
		"*2\r\n$4\r\nECHO\r\n$10\r\n0123456789\r\nPING\r\n", "*0\r\n*-1\r\n\r\n", "*1\r\n$9223372036854775807\r\n",
		"*1\r\n$-2\r\n", "*\n", "ECHO \"\\x41\\\"\" 'a\\'b' c\"d e\"\n", "ECHO \"\\\n", "\xef\xbb\xbf\n",
	} {
		f.Add([]byte(seed), uint8(1))
	}
	f.Fuzz(func(t *testing.T, input []byte, pieceSize uint8) {
		whole, wholeErr := frameAll(input, len(input)+1)
		pieces, piecesErr := frameAll(input, int(pieceSize)+1)
		if !slices.EqualFunc(whole, pieces, slices.Equal) || fmt.Sprint(wholeErr) != fmt.Sprint(piecesErr) {
			t.Fatalf("whole: %q, %v\nin pieces: %q, %v", whole, wholeErr, pieces, piecesErr)
		}
		// Whatever was understood must read the same, here and in redcon, once it is encoded plainly.
		for _, request := range whole {
			encoded := []byte(testkit.Request(request...))
			again, err := frameAll(encoded, len(encoded))
			parsed, redconErr := redcon.Parse(encoded)
			if err != nil || redconErr != nil ||
				!slices.Equal(again[0], request) || !slices.Equal(texts(parsed.Args), request) {
				t.Fatalf("%q reads back as %q, %v; in redcon as %q, %v", request, again, err, parsed.Args, redconErr)
			}
		}
	})
}

// A framer that started over for each piece would not finish these within the test's time-out.
func TestFramingCostIsLinear(t *testing.T) {
	manyArguments := testkit.Request(slices.Repeat([]string{"a"}, 400_000)...)
	for name, test := range map[string]struct {
		input     string
		pieceSize int
		words     int
	}{
		"one large argument, a byte at a time": {testkit.Request("ECHO", bulk(1500*kib)), 1, 2},
		"many arguments, a byte at a time":     {manyArguments, 1, 400_000},
		"many arguments":                       {manyArguments, readSize, 400_000},
		"many inline words":                    {strings.Repeat("a ", 32_000) + "\r\n", 1, 32_000},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		requests, err := frameAll([]byte(test.input), test.pieceSize)
		runtime.ReadMemStats(&after)
		if err != nil || len(requests) != 1 || len(requests[0]) != test.words {
			t.Fatalf("%s: %d requests, %v", name, len(requests), err)
		}
		spent, allowed := after.TotalAlloc-before.TotalAlloc, 6*len(test.input)+256*test.words
		if spent > uint64(allowed) {
			t.Errorf("%s: allocated %d bytes for %d of input", name, spent, len(test.input))
		}
	}
}

func TestStatedLengthAloneAllocatesNothing(t *testing.T) {
	in := inbox{budget: &budget{limit: 1}}
	defer in.release()
	for _, piece := range []string{"*1048576\r\n$67108864\r\n", "a little"} {
		testkit.Must(t, in.add([]byte(piece)))
		if words, err := in.next(&usualLimits); words != nil || err != nil || cap(in.buffer) > smallBuffer {
			t.Fatalf("got %q, %v, and a buffer of %d bytes", words, err, cap(in.buffer))
		}
	}
}

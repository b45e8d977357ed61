package command

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/nextid-project/nextid/internal/testkit" // seeds the property tests
)

var testArgs = []*Arg{
	{Name: "key", Kind: Key},
	{Name: "count", Kind: Integer, Min: 1, Max: 9},
	NewOneOf("when", NewFlag("NX"), &Arg{Name: "ms", Token: "PX", Kind: Integer}),
	{Name: "format", Token: "FORMAT", Kind: Choice, Choices: []string{"DEC", "HEX"}},
	{Name: "item", Token: "ITEMS", Multiple: true},
}

// describe answers with what the grammar found.
func describe(call *Call) error {
	var found []string
	for _, m := range call.matches {
		found = append(found, fmt.Sprintf("%s=%s/%d", m.arg.Name, m.words, m.number))
	}
	call.Reply.Status(strings.Join(found, " "))
	return nil
}

var testRegistry = NewRegistry(Family{Specs: []Spec{
	{Name: "OURS", Args: testArgs, Run: describe},
	{Name: "THEIRS", Args: testArgs, Flags: LikeRedis, Run: describe},
	{Name: "WHEN", Args: []*Arg{{Name: "unix-ms", Token: "AT", Kind: UnixMs}}, Run: describe},
	{Name: "LOGIN", Args: []*Arg{{Name: "user", Optional: true}, {Name: "password"}}, Run: describe},
	{Name: "MERGE", Args: []*Arg{{Name: "to", Kind: Key}, {Name: "from", Kind: Key, Multiple: true}}, Run: describe},
}})

func answer(request []byte) string {
	call, words := Call{Client: dryClient{}, Reply: new(Reply)}, bytes.Split(request, []byte(" "))
	cmd, err := testRegistry.Resolve(words)
	if err == nil {
		err = call.Run(cmd, words)
	}
	if err != nil {
		call.Reply.Error(err)
	}
	return string(call.Reply.Buffer)
}

func TestSecondsAreRefusedForUnixMilliseconds(t *testing.T) {
	for text, isRefused := range map[string]bool{
		"0": false, "999999999": false,
		"1000000000": true, "9999999999": true,
		"10000000000": false, "1900000000000": false,
	} {
		want := "+unix-ms=[" + text + "]/" + text + "\r\n"
		if isRefused {
			want = "-ERR AT takes Unix milliseconds, and " + text + " looks like seconds; multiply it by 1000\r\n"
		}
		if got := answer([]byte("WHEN AT " + text)); got != want {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}

func TestGrammar(t *testing.T) {
	const usage = ". Usage: OURS key count [NX | PX ms] [FORMAT DEC|HEX] ITEMS item..."
	for request, want := range map[string]string{
		"ours k 2 format hex nx items a NX": "+key=[k]/0 count=[2]/2 format=[hex]/1 nx=[]/0 item=[a NX]/0",
		"OURS k 2 ITEMS":                    "-ERR wrong number of arguments for 'ours' command",
		"OURS k 2 PX 1":                     "-ERR wrong number of arguments for 'ours' command",
		"OURS k 10 ITEMS a":                 "-ERR count must be an integer from 1 to 9, not '10'",
		"OURS k 2 PX 1.5 ITEMS a":           "-ERR PX must be an integer, not '1.5'",
		"OURS k 2 NX PX 1 ITEMS a":          "-ERR syntax error: NX and PX exclude each other" + usage,
		"OURS k 2 NX NX ITEMS a":            "-ERR syntax error: NX is given twice" + usage,
		"OURS k 2 NX FORMAT":                "-ERR syntax error: FORMAT needs a value" + usage,
		"OURS k 2 FORMAT oct ITEMS a":       "-ERR syntax error: FORMAT must be one of DEC, HEX" + usage,
		"OURS k 2 a\r\n+b ITEMS a":          "-ERR syntax error: unknown option 'a  +b'" + usage,
		"THEIRS k 2 PX 1 PX 3 ITEMS a":      "+key=[k]/0 count=[2]/2 ms=[3]/3 item=[a]/0",
		"THEIRS k 2 NX PX 1 ITEMS a":        "-ERR syntax error",
		"THEIRS k x ITEMS a":                "-ERR value is not an integer or out of range",
		"LOGIN p":                           "+password=[p]/0",
		"LOGIN u p":                         "+user=[u]/0 password=[p]/0",
		"LOGIN u p q":                       "-ERR wrong number of arguments for 'login' command",
		"MERGE a b c":                       "+to=[a]/0 from=[b c]/0",
	} {
		if got := answer([]byte(request)); got != want+"\r\n" {
			t.Errorf("%q\n got %q\nwant %q", request, got, want)
		}
	}
}

func FuzzGrammar(f *testing.F) {
	f.Add([]byte("OURS k 2 FORMAT HEX PX 5 ITEMS a b"))
	f.Add([]byte(" THEIRS"))
	f.Fuzz(func(t *testing.T, request []byte) {
		if got := answer(request); strings.IndexAny(got, "\r\n") != len(got)-2 {
			t.Fatalf("the answer is not one line: %q", got)
		}
	})
}

func TestArityAndKeys(t *testing.T) {
	for name, want := range map[string]string{"ours": "-5 1 1", "LOGIN": "-2 0 0", "merge": "-3 1 -1"} {
		cmd := testRegistry.Named(name)
		first, last, _ := cmd.KeyRange()
		if got := fmt.Sprint(cmd.Arity(), first, last); got != want {
			t.Errorf("%s: got %s; want %s", name, got, want)
		}
	}
}

func TestParseIntTakesOnlyTheCanonicalForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(
			rapid.StringMatching(`[-+ ]?[0-9]{0,21}x?`),
			rapid.StringMatching(`-?922337203685477580[6-9]`),
		).Draw(t, "text")
		want, err := strconv.ParseInt(text, 10, 64)
		wantOK := err == nil && strconv.FormatInt(want, 10) == text
		if got, ok := ParseInt([]byte(text)); ok != wantOK || ok && got != want {
			t.Fatalf("%q: got %d, %t", text, got, ok)
		}
	})
}

func TestDecimalMatchesStrconv(t *testing.T) {
	var got, want Reply
	check := func(n uint64) {
		got.Truncate(0)
		want.Truncate(0)
		got.Decimal(n)
		want.Text(strconv.FormatUint(n, 10))
		if !bytes.Equal(got.Buffer, want.Buffer) {
			t.Fatalf("%d: got %q", n, got.Buffer)
		}
	}
	check(math.MaxUint64)
	// Digits are worked out four at a time, so this tries every group in every place.
	for place := uint64(1); place <= 1e15; place *= 10 {
		for group := range uint64(10_000) {
			check(group * place)
			check(group*place + place - 1)
			check(math.MaxUint64 - group*place)
		}
	}
}

func TestMatch(t *testing.T) {
	for _, test := range []struct {
		pattern, text string
		want          bool
	}{
		{"", "", true},
		{"*", "", true},
		{"a*", "abc", true},
		{"*c", "abd", false},
		{"a*b*c", "aXbXbXc", true},
		{"h?llo", "hello", true},
		{"h?llo", "hllo", false},
		{"[ae]", "e", true},
		{"[^e]", "e", false},
		{"[a-c]x", "bx", true},
		{"[c-a]", "b", true},
		{`\*`, "*", true},
		{`\*`, "a", false},
		{`[\]]`, "]", true},
		{"[a", "a", true},
		{"[", "a", false},
		{`a\`, `a\`, true},
		{strings.Repeat("a*", 200) + "b", strings.Repeat("a", 1000), false},
	} {
		if got := Match(test.pattern, test.text); got != test.want {
			t.Errorf("Match(%.20q, %.20q) = %t", test.pattern, test.text, got)
		}
	}
}

// Without classes and escapes, a glob is a regular expression in other letters.
func FuzzMatch(f *testing.F) {
	f.Add("a*b?[^c-e]\\*", "aXbYz*")
	f.Add("*a*?", "banana")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		got := Match(pattern, text)
		isASCII := !strings.ContainsFunc(pattern+text, func(r rune) bool { return r > 127 })
		if strings.ContainsAny(pattern, `[\`) || !isASCII {
			return
		}
		expression := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
		if want, err := regexp.MatchString("(?s)^"+expression+"$", text); err == nil && got != want {
			t.Errorf("got %t", got)
		}
	})
}

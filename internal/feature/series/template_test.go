package series

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nextid-project/nextid/internal/testkit"
)

func compileText(template string, start int64) (*series, error) {
	return compile(definition{Template: template, Zone: "UTC", Start: start, Secret: make([]byte, secretSize)})
}

func TestTemplatesThatAreRefused(t *testing.T) {
	for template, cause := range map[string]string{
		"":                            "no count",
		"A-{YYYY}":                    "no count",
		"{SEQ:2}{CODE:4}":             "two counts",
		"{MM}{DD}-{SEQ:4}":            "come round again",
		"{YYYY}{DD}-{SEQ:4}":          "come round again",
		"{YYYY}{MM}{HH}-{SEQ:4}":      "come round again",
		"{yyyy}{MM}{dd}{HH}{mm}{SEQ}": "no field for minutes",
		"{SCOPE}-{SCOPE}-{SEQ:4}":     "twice",
		"{SCOPE}{SEQ}":                "two scopes could give one text",
		"{SEQ}00{YY}{SCOPE}":          "two scopes could give one text",
		"-{SCOPE}{YYYY}{SEQ}-":        "two scopes could give one text",
		"{SEQ:0}":                     "width from 1 to 18",
		"{SEQ:19}":                    "width from 1 to 18",
		"{HIDDEN}":                    "width from 2 to 18",
		"{HIDDEN:1}":                  "width from 2 to 18",
		"{CODE:13}":                   "width from 2 to 12",
		"{YYYY:4}{SEQ}":               "unknown field",
		"{WEEK}{SEQ}":                 "unknown field",
		"{SEQ:4":                      "no partner",
		"}{SEQ:4}":                    "no partner",
		"{SEQ:4}\r":                   "printable",
		"\ufeff{SEQ:4}":               "printable",
		"\xff{SEQ:4}":                 "printable",
		strings.Repeat("a", 129):      "128 bytes",
	} {
		if _, err := compileText(template, 1); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v; want %q", template, err, cause)
		}
	}
}

// If every text reads back as its number, no two numbers have one text. The scopes are made to look like the rest.
func TestEveryTextReadsBackAsItsNumber(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := []string{
			rapid.SampledFrom([]string{"{SEQ}", "{SEQ}", "{SEQ:3}", "{HIDDEN:3}", "{CODE:2}"}).Draw(t, "count"),
			"{SCOPE}",
			rapid.SampledFrom([]string{"", "{YY}", "{MM}{YYYY}", "{YY}{MM}{DD}", "{HH}{DD}{MM}{YY}"}).Draw(t, "date"),
			rapid.StringMatching(`[-1]{0,2}`).Draw(t, "text"), rapid.StringMatching(`[-1.é]{0,2}`).Draw(t, "more"),
		}
		template := strings.Join(rapid.Permutation(parts).Draw(t, "parts"), "")
		s, err := compileText(template, rapid.Int64Range(0, 1).Draw(t, "start"))
		if err != nil {
			t.Skip(err)
		}
		for range 20 {
			n := number{
				period: s.periodAt(time.Unix(rapid.Int64Range(0, 4e9).Draw(t, "time"), 0)),
				scope:  []byte(rapid.StringMatching(`[-12]{1,4}`).Draw(t, "scope")),
				count:  rapid.Int64Range(s.Start, min(s.settings.Max, 2000)).Draw(t, "n"),
			}
			text := string(s.appendNumber(nil, n))
			if read, err := s.parseNumber(text); err != nil || fmt.Sprint(read) != fmt.Sprint(n) {
				t.Fatalf("%s gives %s for %v, which reads as %v, %v", s.Template, text, n, read, err)
			}
		}
	})
}

func TestCodeIsReadAsPeopleSpellIt(t *testing.T) {
	s, err := compileText("R-{CODE:3}", 1)
	testkit.Must(t, err)
	want, err := s.parseNumber("R-01Z")
	testkit.Must(t, err)
	for _, text := range []string{"R-OIZ", "R-olz", " R-01Z\r\n"} {
		got, err := s.parseNumber(text)
		testkit.Must(t, err)
		testkit.Equal(t, got.count, want.count)
	}
}

func FuzzTemplateAndNumber(f *testing.F) {
	f.Add("SO-{YYYY}{MM}{DD}-{SEQ:6}", "SO-20261226-000001")
	f.Add("{scope}/{yy}{ HIDDEN : 4 }", "a/b/261234")
	f.Add("{SEQ}.{SCOPE}", "99999999999999999999.a")
	f.Add("{YYYY}{MM}{DD}{CODE:2}", "20260230zz")
	f.Fuzz(func(t *testing.T, template, text string) {
		s, err := compileText(template, 1)
		if err != nil {
			return
		}
		again, err := compileText(s.Template, 1)
		testkit.Must(t, err)
		testkit.Equal(t, again.Template, s.Template)
		if n, err := s.parseNumber(text); err == nil {
			plain := func(text string) string { return misreadings.Replace(strings.ToUpper(strings.TrimSpace(text))) }
			testkit.Equal(t, plain(string(s.appendNumber(nil, n))), plain(text))
		}
	})
}

package link

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTallyHasTheVisitsOfEachRecentDay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var saved, unsaved tally
		byDay, last := map[int64]int64{}, int64(0)
		times := rapid.SliceOfN(rapid.Int64Range(20_000*dayMs, 20_200*dayMs), 1, 50).Draw(t, "visits")
		for _, ms := range times {
			unsaved.count(ms)
			byDay[ms/dayMs], last = byDay[ms/dayMs]+1, max(last, ms)
			if rapid.Bool().Draw(t, "is saved") {
				saved, unsaved = saved.plus(unsaved), tally{}
			}
		}
		got, want := saved.plus(unsaved), make([]int64, daysKept)
		for back := range want {
			want[back] = byDay[last/dayMs-int64(back)]
		}
		padded := slices.Concat(got.Days, make([]int64, daysKept-len(got.Days)))
		if got.Count != int64(len(times)) || got.LastMs != last || !slices.Equal(padded, want) {
			t.Fatalf("got %+v; want the days %v", got, want)
		}
	})
}

func FuzzVisitorsQueryChangesOnlyTheQuery(f *testing.F) {
	for _, query := range []string{
		"a=1", "@evil.example", "x=\r\nSet-Cookie: a", "#top", "id=2&%69d=3&ID", "%zz=\x00&&=", "/../b",
	} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		for _, target := range []string{"https://example.com", "http://example.com/a?id=1#end"} {
			location := withQuery(target, query)
			want, _ := url.Parse(target)
			got, err := url.Parse(location)
			if err != nil || strings.ContainsFunc(location, func(r rune) bool { return r <= ' ' || r > '~' }) {
				t.Fatalf("%q: %v", location, err)
			}
			isOwnKept := want.RawQuery == "" || slices.Equal(got.Query()["id"], []string{"1"})
			if got.Host != want.Host || got.Path != want.Path || got.Fragment != want.Fragment || !isOwnKept {
				t.Fatalf("%q leads to %q", target, location)
			}
		}
	})
}

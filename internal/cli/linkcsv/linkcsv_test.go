package linkcsv

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/nextid-project/nextid/internal/cli/sheet"
	"github.com/nextid-project/nextid/internal/feature/link"
	"github.com/nextid-project/nextid/internal/testkit"
)

func read(text string) ([]Row, error) {
	rows, err := Read(strings.NewReader(text), "")
	if err != nil {
		return nil, err
	}
	return slices.Collect(rows), nil
}

const clean = "key,url,visits,created\n'007,\"http://a/é,b\",1200,2026-01-02\n"

func TestFilesAsPeopleSaveThem(t *testing.T) {
	encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	utf16, err := encoder.String("key\turl\tvisits\tcreated\r\n007\thttp://a/é,b\t1200\t2026-01-02\r\n")
	testkit.Must(t, err)
	want := Link{Key: "007", URL: "http://a/é,b", Visits: 1200, CreatedMs: 1767312000000}
	for _, text := range []string{
		clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), utf16,
		"Our 5\" links, 2026\n\n" + clean + ",,,\n \n",
		"sep=;\nKey ; URL ;Visits;Created;\n007; http://a/é,b ;1.200;2026-01-02 00:00;\n",
		"createdAt,domain,shortCode,shortUrl,longUrl,title,tags,visits\n" +
			"2026-01-02T01:00:00+01:00,,007,https://s.test/007,\"http://a/é,b\",,,1200\n",
		"keyword,url,title,timestamp,ip,clicks\n007,\"http://a/é,b\",x,2026-01-02 00:00:00,::1,\"1,200\"\n",
		"Short URL,Target,visit_count,created_at\nhttps://s.test/007/,\"http://a/é,b\",1200.0,2026-01-02 00:00:00+00",
	} {
		if rows, err := read(text); err != nil || len(rows) != 1 || rows[0].Err != nil || rows[0].Link != want {
			t.Errorf("%q: got %+v, %v", text, rows, err)
		}
	}
}

func expectLinks(t *testing.T, text string, want ...Link) {
	t.Helper()
	rows, err := read(text)
	isLink := func(row Row, link Link) bool { return row.Err == nil && row.Link == link }
	if err != nil || !slices.EqualFunc(rows, want, isLink) {
		t.Errorf("%q: got %+v, %v; want %+v", text, rows, err, want)
	}
}

func TestKeysInShortURLs(t *testing.T) {
	for cell, key := range map[string]string{
		"bit.ly/3xYzAb": "3xYzAb", "https://bit.ly/3xYzAb?x#y": "3xYzAb",
		"go.example.com/docs/start/": "docs/start", "https://s.test/caf%C3%A9": "caf%C3%A9",
		"menu.pdf": "menu.pdf", "docs/start": "docs/start", "v1.2/notes": "v1.2/notes", "NULL": "NULL", `\N`: "",
	} {
		expectLinks(t, "Bitlink,Long URL,Title\n"+cell+",http://a,Menu\n", Link{Key: key, URL: "http://a"})
	}
}

func TestBitlysCustomLinksAreKept(t *testing.T) {
	for _, header := range []string{
		"Bitlink,Custom Bitlink,Long URL,Clicks",
		"Link,Custom Link,Destination URL,Total Clicks",
	} {
		rows := "\nbit.ly/a,\"bit.ly/b, my.link/c\",http://a,5\nbit.ly/d,bit.ly/d,http://d,\nbit.ly/e,,http://e,"
		expectLinks(t, header+rows, Link{Key: "a", URL: "http://a", Visits: 5},
			Link{Key: "b", URL: "http://a"}, Link{Key: "c", URL: "http://a"},
			Link{Key: "d", URL: "http://d"}, Link{Key: "e", URL: "http://e"})
	}
}

func TestEmptyCells(t *testing.T) {
	for _, cell := range []string{"", "NULL", "null", `\N`, "N/A", "#N/A", "NaN", "NaT", "None", "-"} {
		const header = "key,url,kind,permanent,visits,expires,banned,password\n"
		expectLinks(t, header+"a,http://a,"+strings.Repeat(cell+",", 5)+"NULL", Link{Key: "a", URL: "http://a"})
	}
}

func TestCountsWithAnExponent(t *testing.T) {
	for cell, want := range map[string]int64{"1.200E+03": 1200, "3E+00": 3, "1,2000e3": 1200} {
		if got, err := sheet.ParseWhole(cell, 53); got != want || err != nil {
			t.Errorf("%s: got %d, %v", cell, got, err)
		}
	}
	for cell, cause := range map[string]string{"1.2E+03": "rounded", "1.25E+01": "not a whole number"} {
		if got, err := sheet.ParseWhole(cell, 53); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %d, %v; want %q", cell, got, err, cause)
		}
	}
}

func TestBadRowsAreNamedByLine(t *testing.T) {
	rows, err := read("key,url,expires\na,http://a,01/02/2026\nb,,\n,http://c,2026-01-02\n" +
		"d,\"http://d\"x,\ne,http://e,\nf,\"" + strings.Repeat("x", 2<<20))
	testkit.Must(t, err)
	for i, want := range []string{
		`2 its expires "01/02/2026" could be`, "3 it has no url", "4 it has no key",
		"5 a quote", "6 <nil>", "7 the row is longer",
	} {
		if got := fmt.Sprint(rows[i].Line, " ", rows[i].Err); !strings.HasPrefix(got, want) {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}

func TestNothingIsLostInSilence(t *testing.T) {
	for _, text := range []string{
		"ref,url\nabc,http://a", "key,url\nbit.ly/,http://a", "key,url\nhttps://s.test,http://a",
		"key,url,password\na,http://a,none",
		"address,target,password\na,http://a,$2a$12$x", "address,target,banned\na,http://a,t",
	} {
		if rows, err := read(text); err == nil && rows[0].Err == nil {
			t.Errorf("%q gave %+v", text, rows)
		}
	}
}

func TestKeysStayTextInASpreadsheet(t *testing.T) {
	for _, key := range []string{
		"-A1", "0012345", "1E10000", "MARCH1", "sep-2", "jan/2", "mar.5", "1/2", ".5", "True", "1-2",
		"=菜单", "+菜单", "@菜单", "＝菜单", "１２", "令和8年1月2日", "三月",
	} {
		if asText(key) != "'"+key {
			t.Errorf("%s would be converted", key)
		}
	}
}

func TestKeysInCJKLettersAreWrittenAsTheyAre(t *testing.T) {
	for _, key := range []string{"菜单", "商品1", "めにゅう", "メニュー", "메뉴"} {
		testkit.Equal(t, asText(key), key)
	}
}

func TestBadKindIsNamedByColumn(t *testing.T) {
	rows, err := read("key,url,kind\na,http://a,Shared\nb,http://b,custom")
	testkit.Must(t, errors.Join(err, rows[0].Err))
	testkit.Equal(t, fmt.Sprint(rows[1].Line, " ", rows[1].Err), `3 its kind "custom" is not alias, separate or shared`)
}

// Whatever is read must be read the same once it has been written.
func FuzzRead(f *testing.F) {
	f.Add(clean)
	f.Add("url;permanent;max_visits;alias\r\nhttp://a;yes;1 000;x\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		rows, _ := read(text)
		for _, row := range rows {
			cells := row.Key + row.URL + row.Kind
			if row.Err != nil || row.Key == "" || strings.Contains(row.Key, ":") || link.StartsWithHost(row.Key) ||
				strings.ContainsFunc(cells, func(r rune) bool { return r <= ' ' || r > '~' }) {
				continue
			}
			var file strings.Builder
			w := NewWriter(&file)
			w.Write(row.Link)
			testkit.Must(t, w.Flush())
			if again, err := read(file.String()); err != nil || len(again) != 1 || again[0].Link != row.Link {
				t.Errorf("%+v came back as %+v, %v", row, again, err)
			}
		}
	})
}

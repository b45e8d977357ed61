package link

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

type testFormat struct {
	version int
	refusal error
}

func (f *testFormat) Format() int { return f.version }

func (f *testFormat) RaiseFormat(_ context.Context, version int) error {
	if f.refusal == nil {
		f.version = version
	}
	return f.refusal
}

func siteAt(t *testing.T, base string) Site {
	site, err := NewSite(base, false, nil)
	testkit.Must(t, err)
	return site
}

func TestEverySpellingOfAKey(t *testing.T) {
	site := siteAt(t, "https://短.example/re\u0301f")
	for want, texts := range map[string][]string{
		"café": {
			"café", "cafe\u0301", "caf%C3%A9", "cafe%cc%81", "/réf/café", "短.example/réf/café/",
			"https://xn--s7y.example/r%C3%A9f/caf%C3%A9?x",
		},
		"docs/start": {
			"docs/start", "/docs/start", "docs/start/", "docs%2Fstart", "https://短.example/réf/x/../docs/start",
		},
		"v1.2/notes": {"v1.2/notes"},
		"2026/12":    {"2026/12"},
		"a%41":       {"a%2541", "https://短.example/réf/a%2541"},
	} {
		for _, text := range texts {
			if got, err := site.keyIn(text); got != want || err != nil {
				t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
			}
		}
	}
	for _, uri := range []string{
		"/caf%C3%A9", "/café/", "/r%c3%a9f/cafe%CC%81?a=/b", "/re%CC%81f/café",
		"http://短.example/r%C3%A9f/caf%C3%A9",
	} {
		if got := site.keyAt([]byte(uri)); got != "café" {
			t.Errorf("a request for %q is for the key %q", uri, got)
		}
	}
	for _, text := range []string{
		"bit.ly/abc", "//bit.ly/abc", "短.example/other/abc", "localhost/abc", "10.0.0.1/abc", "host:8080/abc",
	} {
		if got, err := site.keyIn(text); err == nil {
			t.Errorf("another site's %q is taken for the key %q", text, got)
		}
	}
	if got, err := siteAt(t, "http://go").keyIn("go/docs/start"); got != "docs/start" || err != nil {
		t.Errorf("under a host with no dot: got %q, %v", got, err)
	}
}

func TestRefusedAliases(t *testing.T) {
	site := siteAt(t, "http://go/s")
	for cause, keys := range map[string][]string{
		"1 to 64": {
			"", ".", "..", "a/../b", "a/./b", "a//b", "a b", "a?b", "a#b", "a%b", `a\b`, "<b>", "=1+1", "a\r\nb",
			"caf\xe9", "a\u202eb", "a\u3164", "a\ufe0f", strings.Repeat("é", 65),
		},
		"path of --link-base-url": {"s/a"},
		"host's name":             {"bit.ly/a", "go/s/a", "localhost/a"},
	} {
		for _, key := range keys {
			if err := site.checkAlias(key); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q: got %v; want %q", key, err, cause)
			}
		}
	}
}

func TestPathKeysAreStoredVisitedAndListed(t *testing.T) {
	keys := []string{
		".well-known/security.txt", "Café", "café", "docs", "docs/start", "menu.pdf", "हिन्दी", "菜单",
		strings.Repeat("𠀀", longestAlias),
	}
	collectiontest.EachEngine(t, Collection, tablesAt, func(t *testing.T, world *collectiontest.World) {
		l := start(t, world, Direct)
		c := world.Client(l.Family())
		for _, key := range keys {
			c.Do("LINK.ADD http://a/" + key + " ALIAS " + key)
		}
		cursor := "0"
		for _, key := range keys {
			if got := l.visit("/" + escape(key)); got != "http://a/"+escape(key) {
				t.Errorf("%s leads to %s", key, got)
			}
			page := c.Do("LINK.SCAN " + cursor + " COUNT 1")
			if len(page.Items) != 2 || page.Items[1].Items[0].Text != key {
				t.Fatalf("got the page %v; want %s", page, key)
			}
			cursor = page.Items[0].Text
		}
	})
}

func TestOnlyAPathKeyNeedsTheNewerFormat(t *testing.T) {
	collectiontest.EachEngine(t, Collection, tablesAt, func(t *testing.T, world *collectiontest.World) {
		l, format := start(t, world, Direct), &testFormat{version: 1, refusal: errors.New("an older server runs")}
		l.Runner.Format = format
		c := world.Client(l.Family())
		c.Do("LINK.ADD http://a ALIAS a")
		refusal := c.Do("LINK.RESTORE a.pdf http://a").Text
		if !strings.Contains(refusal, "an older server runs") ||
			l.visit("/a.pdf") != "404" || l.visitA() != "http://a" {
			t.Errorf("got %q, and the links lead to %s and %s", refusal, l.visit("/a.pdf"), l.visitA())
		}
		format.refusal = nil
		c.Do("LINK.RESTORE a.pdf http://a")
		if got := l.visit("/a.pdf"); got != "http://a" || format.version != engine.SecondFormat {
			t.Errorf("the link leads to %s, in format %d", got, format.version)
		}
	})
}

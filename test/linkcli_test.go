package test

import (
	"os"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestLinkExportAndImport(t *testing.T) {
	t.Parallel()
	from, to := withLinks(newNode(t)), startNode(t)
	keys := addLinks(from.dial(), 1500)
	from.dial().Script(`
		LINK.ADD http://a/?x=1,"2" ALIAS -1-1 TTL 5000 PERMANENT PASSQUERY TAGS =sum,b -> $-1-1
		LINK.ADD http://b ALIAS 007 MAXVISITS 1                  -> $007`)
	from.open("007")
	first, second := tempFile(t, ""), tempFile(t, "")
	from.exits(0, "Exported 1502 links", "link", "export", first, "--server", from.address())
	to.exits(0, "Imported 1502 links; 0 more", "link", "import", first, "--server", to.address())
	to.exits(0, "Imported 0 links; 1502 more", "link", "import", first, "--server", to.address())
	to.exits(0, "Exported", "link", "export", second, "--server", to.address())

	before, err := os.ReadFile(first)
	testkit.Must(t, err)
	after, err := os.ReadFile(second)
	testkit.Must(t, err)
	if string(before) != string(after) ||
		!strings.Contains(string(before), "\n'-1-1,") || !strings.Contains(string(before), "\n'007,") ||
		!strings.Contains(string(before), `,yes,"'=sum,b",`) || !strings.Contains(string(before), "=1\n") {
		t.Errorf("the exports differ, or a key is not text:\n%.400s\n%.400s", before, after)
	}
	to.dial().Script("LINK.ADD https://example.com/9 -> $" + keys[9] + "\nLINK.INFO 007 -> …used_up…")
}

func TestLinkImportReportsBadRows(t *testing.T) {
	n := startNode(t)
	n.dial().Script("LINK.ADD http://mine ALIAS taken -> $taken")
	file := tempFile(t,
		"My links\nkey,url\na,http://a\ntaken,http://b\n\nc,example.com\nd,http://d/1,2\n,http://e\nf,http://f\n")
	n.exits(1, `line 4: ERR the key 'taken' is taken by another URL
line 6: ERR the URL has no scheme; start it with https:// or http://
line 7: it has 3 cells, and the header has 2; put a URL that has a ',' in quotes
Imported 3 links; 0 more were there already.
nextid: 3 rows were not imported`, "link", "import", file, "--server", n.address())
	n.dial().Script("LINK.GET taken -> $http://mine\nLINK.GET f -> $http://f\nLINK.GET d -> $-1")
	n.exits(1, "no header with a url column", "link", "import", tempFile(t, "a,http://a\n"), "--server", n.address())
}

package test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestAliasesThatArePaths(t *testing.T) {
	n := withLinks(newNode(t, "--link-base-url", "https://bücher.example/ü"))
	n.dial().Script(`
		LINK.ADD http://a ALIAS menu.pdf      -> $menu.pdf
		LINK.ADD http://b ALIAS docs/start    -> $docs/start
		LINK.ADD http://c ALIAS cafe%CC%81    -> $café
		LINK.ADD http://d ALIAS café          -> -ERR the key 'café' is taken by another URL
		LINK.ADD http://d ALIAS ü/menu.pdf    -> -ERR …the path of --link-base-url…
		LINK.INFO bücher.example/ü/café       -> …$short_url $https://xn--bcher-kva.example/%C3%BC/caf%C3%A9 …`)
	for path, want := range map[string]string{
		"menu.pdf": "http://a", "%C3%BC/docs/start/": "http://b", "%c3%bc/caf%c3%a9": "http://c",
		"u%CC%88/cafe%CC%81?x": "http://c",
	} {
		n.expect("GET", path, 302, want, "no-store")
	}
	for _, path := range []string{"docs", "CAF%C3%89", "caf%E9", "caf%25C3%25A9", "docs/%2E%2E/menu.pdf", "a%0D%0Ab"} {
		n.expect("GET", path, 404, "", "no-store")
	}

	file, to := tempFile(t, ""), startNode(t)
	n.exits(0, "Exported 3 links", "link", "export", file, "--server", n.address())
	to.exits(0, "Imported 3 links", "link", "import", file, "--server", to.address())
	to.dial().Script(`
		LINK.SCAN 0         -> [$0 [$café $docs/start $menu.pdf]]
		LINK.INFO café      -> …$visits :2 …
		LINK.DEL docs/start -> :1`)
}

func TestLinkImportFromBitly(t *testing.T) {
	n := startNode(t)
	file := tempFile(t, "Bitlink,Long URL,Title,Created\n"+
		"bit.ly/3xYzAb,http://a,A,31/12/2025\nbit.ly/café,http://b,B,01/02/2025\nbit.ly/c,http://c,C,NULL\n")
	n.exits(1, `line 3: its created "01/02/2025" could be 1 February 2025 or 2 January 2025; `+
		`say which with --date-order`,
		"link", "import", file, "--server", n.address())
	n.exits(2, "--date-order must be dmy, mdy or ymd",
		"link", "import", file, "--date-order", "uk", "--server", n.address())
	n.exits(0, "Imported 1 link; 2 more", "link", "import", file, "--date-order", "dmy", "--server", n.address())
	n.dial().Script(`
		LINK.INFO 3xYzAb -> …$created_ms :1767139200000 …
		LINK.INFO café   -> …$created_ms :1738368000000 …
		LINK.GET c       -> $http://c`)
}

func TestAliasThatIsAPathReachesEveryServer(t *testing.T) {
	cluster := newCluster(t)
	first, second := withLinks(cluster.node()), withLinks(cluster.node())
	first.dial().Script("LINK.ADD http://a ALIAS docs/café -> $docs/café")
	testkit.Eventually(t, "the link is served", func() bool {
		return second.open("docs/caf%C3%A9").location == "http://a"
	})
	first.dial().Script("LINK.DEL docs/café -> :1")
	testkit.Eventually(t, "the link is gone", func() bool {
		return second.open("docs/caf%C3%A9").status == http.StatusNotFound
	})
}

func expectFormat(t *testing.T, n *node, version string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(n.dir, "FORMAT"))
	if err != nil || !strings.Contains(string(text), `"nextid_format":`+version) {
		t.Errorf("the folder's format is %s, %v; want %s", text, err, version)
	}
}

func TestAliasThatIsAPathRaisesTheFormat(t *testing.T) {
	n := startNode(t)
	n.dial().Script("LINK.ADD http://a ALIAS menu -> $menu")
	expectFormat(t, n, "1")
	n.dial().Script("LINK.ADD http://a ALIAS menu.pdf -> $menu.pdf")
	n.Kill()
	expectFormat(t, n, "2")

	file, restored := n.start().backUp(), newNode(t)
	restored.restore(0, "Restored", file, "--skip", "1000", "--yes")
	expectFormat(t, restored, "2")
	restored.start().dial().Script("LINK.GET menu.pdf -> $http://a")

	n.stop()
	n.args = newCluster(t).flags
	n.admin(0, "2 links", "move")
	config, err := dialSharedEtcd(t).Get(t.Context(), n.args[3]+"/cluster/charter")
	testkit.Must(t, err)
	if len(config.Kvs) != 1 || !strings.Contains(string(config.Kvs[0].Value), `"nextid_format":2`) {
		t.Errorf("the cluster's config is %v", config.Kvs)
	}
}

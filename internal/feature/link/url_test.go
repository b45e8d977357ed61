package link

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

var pasted = map[string]string{
	" \t https://example.com/a\u00a0\r\n": "https://example.com/a",
	"\ufeffHTTP://WWW.Example.COM/Path":   "http://www.example.com/Path",
	"https://例子.测试/路 径?词=é#片": "https://xn--fsqu00a.xn--0zwm56d/" +
		"%E8%B7%AF%20%E5%BE%84?%E8%AF%8D=%C3%A9#%E7%89%87",
	"https://faß.de":                             "https://xn--fa-hia.de",
	"https://ＥＸＡＭＰＬＥ。com/":                       "https://example.com/",
	"https://%65xample.com/":                     "https://example.com/",
	"https://my_host.r3---sn.example.:/":         "https://my_host.r3---sn.example.:/",
	"https://a.com/%2f%zz%?b=2&a=1&b=%20+&&#x#y": "https://a.com/%2f%zz%?b=2&a=1&b=%20+&&#x#y",
	"https://a.com:443/x/../y//?":                "https://a.com:443/x/../y//?",
	"https://Ann:P@ss w@A.com?q":                 "https://Ann:P@ss%20w@a.com?q",
	`https://Good.com\@Evil.com/?\`:              `https://good.com/@Evil.com/?\`,
	`http:\\a.com`:                               "http://a.com",
	"http://[::FFFF:1]:80/":                      "http://[::ffff:1]:80/",
	"http://10.0.0.1#":                           "http://10.0.0.1#",
}

func testSite(t testing.TB) Site {
	site, err := NewSite("https://短.example", false, nil)
	testkit.Must(t, err)
	return site
}

func TestURLsAsPeoplePasteThem(t *testing.T) {
	for text, want := range pasted {
		if got, err := testSite(t).target(text); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

// Node's URL follows the standard that browsers do.
func TestURLsLeadWhereABrowserWouldGo(t *testing.T) {
	if _, err := exec.LookPath("node"); err != nil {
		testkit.Lacks(t, "node")
	}
	pairs, err := json.Marshal(pasted)
	testkit.Must(t, err)
	const script = `for (const [a, b] of Object.entries(JSON.parse(process.argv[1])))
		console.log(new URL(a.trim()).href === new URL(b).href ? "same" : a)`
	output, err := exec.Command("node", "-e", script, string(pairs)).CombinedOutput()
	if err != nil || string(output) != strings.Repeat("same\n", len(pasted)) {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestRefusedURLs(t *testing.T) {
	for cause, texts := range map[string][]string{
		"no scheme": {
			"", "example.com/a", "//example.com", "example.com:8080/a", "localhost:3000", "www.a.com/?u=http://b",
		},
		"is not allowed":   {"ftp://a.com", "JavaScript:alert(1)", "data:text/html,x", "tel:123"},
		"control":          {"http://a/\r\nSet-Cookie: x", "http://a/\x00", "ht\ttp://a", "http://a/\u0085b"},
		"UTF-8":            {"http://a/\xff"},
		"at most 8192":     {"http://a/" + strings.Repeat("x", 8184), "http://a/" + strings.Repeat("é", 2000)},
		"is empty":         {"http://", "http://user@/a", "http://:80"},
		"not a valid name": {"http://a b.com", "http://a%2fb", "http://a%zz", "http://a／b", "http://xn--a.com"},
		"IPv4":             {"http://2130706433", "http://0x7f.1", "http://1.2.3.04", "http://a.1"},
		"IPv6":             {"http://[::1", "http://[1.2.3.4]"},
		"port":             {"http://a:65536", "http://a:x/"},
		"own short domain": {"https://短.example/abc", "HTTP://xn--s7y.EXAMPLE.:80", "http://u@短.example:0443/"},
	} {
		for _, text := range texts {
			if got, err := testSite(t).target(text); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%.60q: got %.60q, %v; want %q", text, got, err, cause)
			}
		}
	}
	_, err := testSite(t).target("http://a/" + strings.Repeat("x", 8183))
	testkit.Must(t, err)
}

func FuzzURL(f *testing.F) {
	for text := range pasted {
		f.Add(text)
	}
	site := testSite(f)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = site.keyIn(text)
		site.keyAt([]byte(text))
		url, err := site.target(text)
		if err != nil {
			return
		}
		again, err := site.target(url)
		if again != url || strings.ContainsFunc(url, func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Errorf("%q became %q, and then %q, %v", text, url, again, err)
		}
	})
}

package test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func readProjectFile(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(testkit.Root(), name))
	testkit.Must(t, err)
	return string(text)
}

// codeBlock is a page's first in a language.
func codeBlock(t *testing.T, page, language string) string {
	_, rest, found := strings.Cut(readProjectFile(t, page), "```"+language+"\n")
	if !found {
		t.Fatalf("%s has no %s", page, language)
	}
	code, _, _ := strings.Cut(rest, "```")
	return code
}

// The manual's longer examples are cut from tests, between two comments.
func TestExamplesInTheManualAreTheTestedOnes(t *testing.T) {
	files, _ := filepath.Glob("*_test.go")
	marked, found := regexp.MustCompile(`(?ms)^// (docs/\S+) shows from here\n\n(.*?)\n// to here$`), 0
	for _, file := range files {
		source, err := os.ReadFile(file)
		testkit.Must(t, err)
		for _, example := range marked.FindAllStringSubmatch(string(source), -1) {
			page, err := os.ReadFile(filepath.Join(testkit.Root(), example[1]))
			if found++; err != nil || !strings.Contains(string(page), example[2]) {
				t.Errorf("%s does not show the example in %s", example[1], file)
			}
		}
	}
	if found == 0 {
		t.Error("no example is marked")
	}
}

// Each page's redis-cli lines are run on a new server. A reply may differ only in what is random or dated.
func TestConsoleExamplesInTheManual(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("redis-cli"); err != nil {
		testkit.Lacks(t, "redis-cli")
	}
	pages, _ := filepath.Glob(filepath.Join(testkit.Root(), "docs", "*.md"))
	example := regexp.MustCompile(`(?m)^\$ redis-cli (.*)\n((?:[^$\x60\n].*\n)*)`)
	changing := regexp.MustCompile(`"(\d{18,19}|[0-9a-f]{16}|[0-9A-Za-z]{7})"`)
	found := 0
	for _, page := range append(pages, filepath.Join(testkit.Root(), "README.md")) {
		text, err := os.ReadFile(page)
		testkit.Must(t, err)
		n := startNode(t)
		for _, match := range example.FindAllStringSubmatch(string(text), -1) {
			got := runTool(t, "", "sh", "-c", "redis-cli --no-raw -p "+n.port+" "+match[1])
			if found++; changing.ReplaceAllString(got, "…") != changing.ReplaceAllString(match[2], "…") {
				t.Errorf("%s: %s gives\n%s", filepath.Base(page), match[1], got)
			}
		}
	}
	if found < 10 {
		t.Errorf("only %d examples were found", found)
	}
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(filepath.Join(testkit.Root(), "docs", "*.md"))
	for _, page := range append(pages, filepath.Join(testkit.Root(), "README.md")) {
		text, err := os.ReadFile(page)
		testkit.Must(t, err)
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(string(text), -1) {
			path := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			_, err := os.Stat(path)
			target, _ := os.ReadFile(path)
			if err != nil || link[2] != "" && !strings.Contains(strings.ToLower(string(target)), "# "+strings.ReplaceAll(link[2], "-", " ")+"\n") {
				t.Errorf("%s has a broken link: %s", filepath.Base(page), link[0])
			}
		}
	}
}

func TestPHPLineInTheREADME(t *testing.T) {
	needs(t, "PHP with phpredis", "php", "-r", "new Redis;")
	n := startNode(t)
	c := n.dial()
	before := c.Int("NEXTID")
	connect := "$redis = new Redis; $redis->connect('127.0.0.1', " + n.port + ");\n"
	program := connect + "try {\n" + codeBlock(t, "README.md", "php") + "var_export($id); } catch (Exception $e) { echo $e->getMessage(); }"
	output := runTool(t, "", "php", "-r", program)
	id, err := strconv.ParseInt(output, 10, 64)
	if err != nil || id <= before {
		t.Errorf("after the ID %d, it printed: %s", before, output)
	}

	// phpredis gives false for an ERR, which a bare cast would turn into the ID 0.
	n.setClock(100 * 365 * day)
	contains(t, runTool(t, "", "php", "-r", program), "it ends at 2089")
}

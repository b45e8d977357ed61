package test

import (
	"cmp"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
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

// manualPages gives the paths of the pages under docs, and of those beside go.mod.
func manualPages() []string {
	pages, _ := filepath.Glob(filepath.Join(testkit.Root(), "docs", "*.md"))
	return append(pages, filepath.Join(testkit.Root(), "README.md"), filepath.Join(testkit.Root(), "CONTRIBUTING.md"))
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
			found++
			if err != nil || !strings.Contains(string(page), example[2]) {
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
	example := regexp.MustCompile(`(?m)^\$ redis-cli (.*)\n((?:[^$\x60\n].*\n)*)`)
	changing := regexp.MustCompile(`"(\d{18,19}|[0-9a-f]{16}|[0-9A-Za-z]{7})"`)
	found := 0
	for _, page := range manualPages() {
		if filepath.Base(page) == "getting-started.md" { // It starts its own servers, in TestWalkThroughInTheManual.
			continue
		}
		text, err := os.ReadFile(page)
		testkit.Must(t, err)
		n := startNode(t)
		for _, match := range example.FindAllStringSubmatch(string(text), -1) {
			got := runTool(t, "", "sh", "-c", "redis-cli --no-raw -p "+n.port+" "+match[1])
			found++
			if changing.ReplaceAllString(got, "…") != changing.ReplaceAllString(match[2], "…") {
				t.Errorf("%s: %s gives\n%s", filepath.Base(page), match[1], got)
			}
		}
	}
	if found < 10 {
		t.Errorf("only %d examples were found", found)
	}
}

// anchors gives the names by which a link can lead to a page's headings.
func anchors(page string) []string {
	headings := captures(`(?m)^#+ (.*)`, strings.ToLower(page))
	punctuation := regexp.MustCompile(`[^\w -]`)
	for i, heading := range headings {
		headings[i] = strings.ReplaceAll(punctuation.ReplaceAllString(heading, ""), " ", "-")
	}
	return headings
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	for _, page := range manualPages() {
		text, err := os.ReadFile(page)
		testkit.Must(t, err)
		links := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`)
		for _, link := range links.FindAllStringSubmatch(string(text), -1) {
			path := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			_, err := os.Stat(path)
			target, _ := os.ReadFile(path)
			if err != nil || link[2] != "" && !slices.Contains(anchors(string(target)), link[2]) {
				t.Errorf("%s has a broken link: %s", filepath.Base(page), link[0])
			}
		}
	}
}

// captures gives the first group of each match.
func captures(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// errorCodesInTheSource finds constants of the type command.Code, conversions to it, and ReplyCode methods.
func errorCodesInTheSource(t *testing.T) []string {
	const code = `(?:\bCode\(|\bCode = |ReplyCode\(\) string\s*\{\s*return )"([A-Z]+)"`
	var codes []string
	project := os.DirFS(testkit.Root())
	testkit.Must(t, fs.WalkDir(project, ".", func(path string, _ fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path == "test":
			return fs.SkipDir
		case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go"):
			codes = append(codes, captures(code, readProjectFile(t, path))...)
		}
		return nil
	}))
	return codes
}

func TestRunbookHasEachAlertAndErrorCode(t *testing.T) {
	runbook := readProjectFile(t, "docs/runbook.md")
	alerts := captures(`- alert: (\w+)`, readProjectFile(t, "deploy/monitoring/alerts.yml"))
	names := slices.Compact(slices.Sorted(slices.Values(append(alerts, errorCodesInTheSource(t)...))))
	for _, name := range names {
		_, entry, _ := strings.Cut(runbook, "\n### "+name+"\n")
		entry, _, _ = strings.Cut(entry, "\n#")
		if !slices.Equal(captures(`(?m)^- \*\*(\w+):\*\* \S`, entry), []string{"Meaning", "Check", "Do"}) {
			t.Errorf("docs/runbook.md needs an entry for %s, with Meaning, Check and Do", name)
		}
	}
	for _, heading := range captures(`(?m)^### (.*)`, runbook) {
		if !slices.Contains(names, heading) {
			t.Errorf("docs/runbook.md has %s, which is neither an alert nor an error code", heading)
		}
	}
}

func TestPHPLineInTheREADME(t *testing.T) {
	needs(t, "PHP with phpredis", "php", "-r", "new Redis;")
	n := startNode(t)
	c := n.dial()
	before := c.Int("NEXTID")
	connect := "$redis = new Redis; $redis->connect('127.0.0.1', " + n.port + ");\n"
	program := connect + "try {\n" + codeBlock(t, "README.md", "php") +
		"var_export($id); } catch (Exception $e) { echo $e->getMessage(); }"
	output := runTool(t, "", "php", "-r", program)
	id, err := strconv.ParseInt(output, 10, 64)
	if err != nil || id <= before {
		t.Errorf("after the ID %d, it printed: %s", before, output)
	}

	// phpredis gives false for an ERR, which a bare cast would turn into the ID 0.
	n.setClock(100 * 365 * day)
	contains(t, runTool(t, "", "php", "-r", program), "it ends at 2089")
}

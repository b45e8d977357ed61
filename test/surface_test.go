package test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// A surface is the names that programs can depend on, a line each.
type surface map[string]bool

func (s surface) add(words ...string) {
	s[internalType.ReplaceAllString(strings.TrimSpace(strings.Join(words, " ")), "$1…")] = true
}

// internalType matches those that no other module can name.
var internalType = regexp.MustCompile(`([ (*\]])(?:command|keyspace|transact|catalog)\.[A-Z]\w*`)

//go:generate env UPDATE=1 go test -run TestNothingPromisedHasGone -count 1 .

func TestNothingPromisedHasGone(t *testing.T) {
	t.Parallel()
	const file = "test/testdata/surface.txt"
	s := surface{}
	for _, n := range []*node{newNode(t), newCluster(t).node()} {
		s.addServer(withLinks(n))
	}
	s.addCommandLine(newNode(t))
	s.addWordsInSource(t)
	for _, folder := range []string{"generator", "conf", "server", "bloomcmd"} {
		s.addPackage(t, folder)
	}
	for line := range strings.Lines(readProjectFile(t, file)) {
		if !s[strings.TrimSpace(line)] {
			t.Errorf("a release has promised: %s", line)
		}
	}
	if !t.Failed() {
		testkit.Generated(t, file, strings.Join(slices.Sorted(maps.Keys(s)), "\n")+"\n")
	}
}

func (s surface) addServer(n linkNode) {
	c := n.dial()
	c.Do("HELLO", "3")
	s.addCommands(c.Do("COMMAND", "DOCS"))

	parent := addJob(c, "q p")
	c.Script(`
		INCR s                     -> :1
		BF.ADD f x                 -> #t
		LOCK.ACQUIRE l ann 1000000 -> :…
		LINK.ADD http://a ALIAS a  -> $a
		CRON.SET c @yearly q p     -> +OK`)
	for _, request := range []string{
		"HELLO 3", "DECODEID 1 LAYOUT instagram", "DECODEID " + c.Do("NEXTUUID").Text, "NODES",
		"SEQ.INFO s", "BF.INFO f", "BF.STATS f", "LOCK.INFO l", "LINK.INFO a",
		"JOB.CLAIM q 1000000", "JOB.INFO " + parent, "JOB.INFO " + addJob(c, "q p AFTER "+parent),
		"JOB.STATS", "CRON.LIST",
	} {
		s.addFields("reply "+strings.Fields(request)[0], c.Do(strings.Fields(request)...))
	}
	info := strings.TrimPrefix(c.Do("INFO").Text, "txt:")
	for _, name := range regexp.MustCompile(`(?m)^(\w+|# \w+)[:\r]`).FindAllStringSubmatch(info, -1) {
		if !strings.HasPrefix(name[1], "cmdstat_") {
			s.add("info", name[1])
		}
	}

	for _, path := range []string{"/", "/metrics", "/healthz", "/readyz"} {
		if status, _ := n.get(path); status == http.StatusOK {
			s.add("route", path)
		}
	}
	if n.open("a").status == http.StatusFound {
		s.add("route /{key} for links")
	}
	export := n.launch("link", "export", "-", "--server", n.address())
	export.Wait()
	for column := range strings.SplitSeq(regexp.MustCompile(`key,[\w,]+`).FindString(export.Output()), ",") {
		s.add("csv", column)
	}
	var page string
	testkit.Eventually(n.t, "the queue is measured", func() bool {
		_, page = n.get("/metrics")
		return strings.Contains(page, "\nnextid_jobs{")
	})
	for _, series := range regexp.MustCompile(`(?m)^(nextid_\w+)(\{.*\})? `).FindAllStringSubmatch(page, -1) {
		s.add("metric", series[1])
		for _, label := range regexp.MustCompile(`(\w+)="(.*?)"`).FindAllStringSubmatch(series[2], -1) {
			s.add("metric", series[1], label[1])
			varies := slices.Contains([]string{"command", "queue", "le", "version"}, label[1])
			if !varies && series[1] != "nextid_errors_total" {
				s.add("metric", series[1], label[1], label[2])
			}
		}
	}
}

func (s surface) addCommands(docs testkit.Value) {
	for pair := range slices.Chunk(docs.Items, 2) {
		s.add("command", pair[0].Text)
		s.addOptions(pair[0].Text, pair[1])
		s.addCommands(pair[1].Field("subcommands"))
	}
}

func (s surface) addOptions(command string, parent testkit.Value) {
	for _, argument := range parent.Field("arguments").Items {
		s.add("command", command, argument.Field("token").Text)
		s.addOptions(command, argument)
	}
}

func (s surface) addFields(path string, reply testkit.Value) {
	for i, item := range reply.Items {
		switch {
		case reply.Kind != '%':
			s.addFields(path, item)
		case i%2 == 1:
			field := strings.Replace(path+" "+reply.Items[i-1].Text, "JOB.STATS q", "JOB.STATS {queue}", 1)
			s.add(field)
			if item.Kind != '_' {
				s.add(field, string(item.Kind))
			}
			s.addFields(field, item)
		}
	}
}

// addCommandLine reads the completions, which come from the same table as the parsing.
func (s surface) addCommandLine(n *node) {
	script := n.launch("completion", "bash")
	script.Wait()
	subcommand := regexp.MustCompile(`(\S+)\) place=\d first='(.*)' flags='(.*)'`)
	for _, line := range subcommand.FindAllStringSubmatch(script.Output(), -1) {
		for word := range strings.FieldsSeq(line[2] + " " + line[3]) {
			s.add(strings.TrimSpace("nextid "+strings.Trim(line[1], "*")), word)
		}
	}
	for line := range s { // The settings that a subcommand shares with the server are listed once.
		words := strings.Fields(line)
		if len(words) == 3 && words[0] == "nextid" && s["nextid "+words[1]+" --config"] &&
			s["nextid "+words[2]] && words[2] != "--config" {
			delete(s, line)
		}
	}
}

// addWordsInSource finds those that only a fault or a child process would show.
func (s surface) addWordsInSource(t *testing.T) {
	patterns := map[string]*regexp.Regexp{
		"error":      regexp.MustCompile(`(?:Code\(|Code = |failure\{)"([A-Z]+)"`),
		"variable":   regexp.MustCompile(`"(NEXTID_(?:LOCK|JOB)_[A-Z_]+)`),
		"short flag": regexp.MustCompile(`flags\.\w+P\(.*?"([\w-]+", "\w)"`),
	}
	for _, folder := range []string{"server", "bloomcmd", "internal/*", "internal/*/*", "internal/*/*/*"} {
		for _, source := range sourcesIn(t, folder) {
			for kind, pattern := range patterns {
				for _, found := range pattern.FindAllSubmatch(source, -1) {
					s.add(kind, strings.ReplaceAll(string(found[1]), `", "`, " -"))
				}
			}
		}
	}
}

func sourcesIn(t *testing.T, folder string) (sources [][]byte) {
	files, _ := filepath.Glob(filepath.Join(testkit.Root(), folder, "*.go"))
	isTest := func(path string) bool { return strings.HasSuffix(path, "_test.go") }
	for _, path := range slices.DeleteFunc(files, isTest) {
		source, err := os.ReadFile(path)
		testkit.Must(t, err)
		sources = append(sources, source)
	}
	return sources
}

func (s surface) addPackage(t *testing.T, folder string) {
	for _, source := range sourcesIn(t, folder) {
		file, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
		testkit.Must(t, err)
		ast.FileExports(file)
		ast.Inspect(file, func(node ast.Node) bool { return s.addDeclaration("go "+folder, node) })
	}
}

func (s surface) addDeclaration(prefix string, node ast.Node) (goesOn bool) {
	switch node := node.(type) {
	case *ast.FuncDecl:
		if node.Recv == nil {
			s.add(prefix, node.Name.Name, signature(node.Type))
		} else if receiver := types.ExprString(node.Recv.List[0].Type); isExportedType(receiver) {
			s.add(prefix, receiver+"."+node.Name.Name, signature(node.Type))
		}
	case *ast.ValueSpec:
		for _, name := range node.Names {
			s.add(prefix, name.Name)
		}
	case *ast.TypeSpec:
		s.add(prefix, node.Name.Name)
		ast.Inspect(node.Type, func(inner ast.Node) bool {
			field, isField := inner.(*ast.Field)
			for i := 0; isField && i < len(field.Names); i++ {
				s.add(prefix, node.Name.Name+"."+field.Names[i].Name, signature(field.Type))
			}
			return !isField
		})
	default:
		return true
	}
	return false
}

func isExportedType(receiver string) bool { return ast.IsExported(strings.TrimPrefix(receiver, "*")) }

// signature leaves out the names of parameters, on which nothing can depend.
func signature(expression ast.Expr) string {
	function, isFunction := expression.(*ast.FuncType)
	if !isFunction {
		return types.ExprString(expression)
	}
	var lists []string
	for _, list := range []*ast.FieldList{function.Params, function.Results} {
		var each []string
		for i := 0; list != nil && i < len(list.List); i++ {
			count := max(1, len(list.List[i].Names))
			each = append(each, slices.Repeat([]string{signature(list.List[i].Type)}, count)...)
		}
		lists = append(lists, "("+strings.Join(each, ", ")+")")
	}
	return "func" + lists[0] + strings.TrimSuffix(lists[1], "()")
}

package test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestEverySubcommandHasHelpAndCompletions(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	help, completions := n.launch("--help"), n.launch("completion", "bash")
	help.Wait()
	completions.Wait()
	names := regexp.MustCompile(`(?m)^  nextid (\w+)`).FindAllStringSubmatch(help.Output(), -1)
	for _, name := range names {
		n.exits(0, "Usage:\n  nextid "+name[1], name[1], "--help")
		n.exits(2, "See nextid "+name[1]+" --help.", name[1], "--no-such-flag")
	}
	const ask = `try() { COMP_WORDS=(nextid "$@") COMP_CWORD=$# COMPREPLY=(); _nextid; echo "${COMPREPLY[*]}"; }; ` +
		`try ba; try --node; try link ex; try work q --conc`
	got := runTool(t, completions.Output()+ask, "bash")
	if got != "backup\n--node-id\nexport\n--concurrency\n" || len(names) < 10 {
		t.Errorf("%d subcommands, and bash completes:\n%s", len(names), got)
	}
}

func TestPackagedSettingsAreValid(t *testing.T) {
	path := filepath.Join(testkit.Root(), "deploy", "debian", "nextid.conf")
	config, err := conf.Load([]string{"--config", path}, nil)
	if err != nil || config.Dir != "/var/lib/nextid" {
		t.Errorf("got %+v, %v", config, err)
	}
	pattern := regexp.MustCompile(`(?:src|postinstall|preremove): ((?:deploy|conf|LICENSE)[\w/.]*)`)
	sources := pattern.FindAllStringSubmatch(readProjectFile(t, ".goreleaser.yaml"), -1)
	if len(sources) == 0 {
		t.Error("the package names no files")
	}
	for _, source := range sources {
		_, err := os.Stat(filepath.Join(testkit.Root(), source[1]))
		testkit.Must(t, err)
	}
}

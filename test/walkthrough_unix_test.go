//go:build unix

package test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// All of the page's blocks are run in order, in one shell. Only the ports are changed.
func TestWalkThroughInTheManual(t *testing.T) {
	t.Parallel()
	needs(t, "redis-cli and openssl", "sh", "-c", "command -v redis-cli && command -v openssl")
	needs(t, "redis-py", "python3", "-c", "import redis, sqlite3")
	binary, err := shippedBinary()
	testkit.Must(t, err)

	port, dir := harness.FreePort(), t.TempDir()
	page := withFreePorts(readProjectFile(t, "docs/getting-started.md"), port)
	script, examples := walkThroughScript(t, page, port, dir)
	output, err := runShell(t, dir, filepath.Dir(binary), script)
	if err != nil {
		logs, _ := filepath.Glob(filepath.Join(dir, "*.log"))
		for _, name := range logs {
			text, _ := os.ReadFile(name)
			t.Logf("%s:\n%s", filepath.Base(name), text)
		}
		t.Fatalf("%v:\n%s", err, output)
	}

	contains(t, output, " down ")
	if len(examples) < 5 {
		t.Errorf("only %d examples were found", len(examples))
	}
	id := regexp.MustCompile(`\d{18,19}`)
	for i, example := range examples {
		got, err := os.ReadFile(filepath.Join(dir, fmt.Sprint("output", i)))
		testkit.Must(t, err)
		if id.ReplaceAllString(string(got), "…") != id.ReplaceAllString(example.output, "…") {
			t.Errorf("%s gives\n%s", example.command, got)
		}
	}
}

// withFreePorts replaces the single server's port, and the cluster's, which the page writes as 6381 or 638$n.
func withFreePorts(page, singlePort string) string {
	stems := map[string]string{}
	for _, stem := range []string{"638", "738", "938", "2638"} {
		stems[stem] = freePortStem()
	}
	printed := regexp.MustCompile(`\b(6379|(2638|638|738|938)([123]|\$n))\b`)
	return printed.ReplaceAllStringFunc(page, func(port string) string {
		if port == "6379" {
			return singlePort
		}
		end := strings.LastIndex(port, "8") + 1
		return stems[port[:end]] + port[end:]
	})
}

// freePortStem gives digits that make a free port when 1, 2 or 3 follows them.
func freePortStem() string {
	for {
		stem, isFirst := strings.CutSuffix(harness.FreePort(), "1")
		if isFirst && harness.FreePort() == stem+"2" && harness.FreePort() == stem+"3" {
			return stem
		}
	}
}

type shellExample struct{ command, output string }

// walkThroughScript saves the page's programs in dir. The script leaves what example i prints in the file output<i>.
func walkThroughScript(t *testing.T, page, port, dir string) (string, []shellExample) {
	var script strings.Builder
	var examples []shellExample
	// Until the page has config files it uses the default ports, which the variables and the function replace.
	fmt.Fprintf(&script, "export NEXTID_PORT=%s NEXTID_HTTP_ADDR=%s\n", port, freeAddress())
	fmt.Fprintf(&script, "redis-cli() { command redis-cli $as_on_a_terminal -p %s \"$@\"; }\n", port)
	prompt := regexp.MustCompile(`(?m)^\$ (.*)\n((?:[^$\n].*\n)*)`)
	for _, block := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(page, -1) {
		switch language, code := block[1], block[2]; language {
		case "sh":
			if strings.Contains(code, "--config") {
				script.WriteString("unset NEXTID_PORT NEXTID_HTTP_ADDR\n")
			}
			script.WriteString(code)
		case "python":
			name, _, _ := strings.Cut(strings.TrimPrefix(code, "# "), "\n")
			testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(code), 0o600))
		case "console":
			for _, match := range prompt.FindAllStringSubmatch(code, -1) {
				fmt.Fprintf(&script, "as_on_a_terminal=--no-raw %s > output%d\n", match[1], len(examples))
				examples = append(examples, shellExample{match[1], match[2]})
			}
		default:
			t.Fatalf("this block cannot be run:\n%s", block[0])
		}
	}
	return script.String(), examples
}

// runShell stops at the first command that fails, and then ends whatever the script has left running.
func runShell(t *testing.T, dir, binDir, script string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-ec", script)
	shell.Dir, shell.Env = dir, append(harness.Environ(), "PATH="+binDir+":"+os.Getenv("PATH"))
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.WaitDelay = time.Second
	output, err := shell.CombinedOutput()
	if err != nil && shell.Process != nil {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL)
	}
	return string(output), err
}

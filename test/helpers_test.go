package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// tempFile returns the path of a new file, which lasts as long as the test.
func tempFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	rewrite(t, path, content)
	return path
}

func rewrite(t *testing.T, file, text string) {
	testkit.Must(t, os.WriteFile(file, []byte(text), 0o600))
}

func freeAddress() string { return harness.Loopback(harness.FreePort()) }

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

// items returns a prefix followed by each number below count.
func items(prefix string, count int) []string {
	all := make([]string, count)
	for i := range all {
		all[i] = prefix + strconv.Itoa(i)
	}
	return all
}

// each puts each number below count in place of the # in a template.
func each(template string, count int) (commands []string) {
	for i := range count {
		commands = append(commands, strings.ReplaceAll(template, "#", strconv.Itoa(i)))
	}
	return commands
}

func texts(reply testkit.Value) (all []string) {
	for _, item := range reply.Items {
		all = append(all, item.Text)
	}
	return all
}

func isError(v testkit.Value) bool { return v.Kind == '-' }

// expectReply checks how a reply begins.
func expectReply(t *testing.T, got testkit.Value, prefix string) {
	t.Helper()
	if !strings.HasPrefix(got.String(), prefix) {
		t.Errorf("got %.200q; want %q", got, prefix)
	}
}

// awaitReply repeats a request until its reply begins with a prefix.
func awaitReply(t *testing.T, c *testkit.Conn, prefix string, words ...string) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint(words, " gives ", prefix), func() bool {
		return strings.HasPrefix(c.Do(words...).String(), prefix)
	})
}

// script is [testkit.Conn.Script] with names in the lines replaced by their values.
func script(c *testkit.Conn, lines string, namesAndValues ...string) {
	c.Script(strings.NewReplacer(namesAndValues...).Replace(lines))
}

// repeat pipelines requests, and returns their replies.
func repeat(c *testkit.Conn, count int, request func(i int) string) (replies []testkit.Value) {
	var pipeline strings.Builder
	for i := range count {
		pipeline.WriteString(testkit.Request(strings.Fields(request(i))...))
	}
	c.Send(pipeline.String())
	for range count {
		replies = append(replies, c.Receive())
	}
	return replies
}

func numbered(format string) func(int) string {
	return func(i int) string { return fmt.Sprintf(format, i) }
}

// transact runs inline commands between MULTI and EXEC, and returns EXEC's reply.
func transact(c *testkit.Conn, commands ...string) (reply testkit.Value, err error) {
	err = c.TrySend("MULTI\r\n" + strings.Join(commands, "\r\n") + "\r\nEXEC\r\n")
	for i := 0; i < len(commands)+2 && err == nil; i++ {
		reply, err = c.TryReceive()
	}
	return reply, err
}

// intField stops the test unless a field of a reply is a number.
func intField(t *testing.T, reply testkit.Value, name string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(reply.Field(name).Text, 10, 64)
	if err != nil {
		t.Fatalf("%.300v has no number in %s", reply, name)
	}
	return n
}

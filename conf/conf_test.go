package conf

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/testkit"
)

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "nextid.conf")
	testkit.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func load(t *testing.T, args string, environ ...string) *Config {
	t.Helper()
	config, err := Load(strings.Fields(args), environ)
	testkit.Must(t, err)
	return config
}

func TestDefaults(t *testing.T) {
	c := load(t, "")
	got := fmt.Sprintln(c.Bind, c.Port, c.HTTPAddr, c.Dir, c.ProtectedMode,
		c.MaxClients, c.Generator.MaxAhead, c.IsGiven("node-id"))
	if want := "[127.0.0.1] 6379 127.0.0.1:9379 ./nextid-data true 10000 1s false\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	if c.Generator.Layout != generator.DefaultLayout() || c.Generator.Rollback != generator.Continue {
		t.Errorf("the generator's defaults are %+v", c.Generator)
	}
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	path := file(t, "port 1\nnode-id 1\nmaxclients 9\nmaxclients 1\n")
	c := load(t, "--port 3", "NEXTID_PORT=2", "NEXTID_NODE_ID=2", "NEXTID_CONFIG="+path, "NEXTID_DIR=")
	if c.Port != 3 || c.Generator.Node != 2 || c.MaxClients != 1 || !c.IsGiven("node-id") || c.Dir != "./nextid-data" {
		t.Errorf("got %+v", c)
	}
}

func TestKubernetesServiceVariablesAreIgnored(t *testing.T) {
	c := load(t, "", "NEXTID_PORT=tcp://10.0.0.1:6379", "NEXTID_SERVICE_PORT=1", "NEXTID_PORT_6379_TCP_PORT=1",
		"NEXTID_VERSION=2")
	if c.Port != 6379 || len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0], "NEXTID_VERSION") {
		t.Errorf("the port is %d, with warnings %q", c.Port, c.Warnings)
	}
}

func TestEpochAppliesToAPresetInEitherOrder(t *testing.T) {
	for _, args := range []string{"--epoch 2024-01-01 --layout twitter", "--layout twitter --epoch 1704067200000"} {
		if epoch := load(t, args).Generator.Layout.Epoch(); epoch.Format(time.DateOnly) != "2024-01-01" {
			t.Errorf("%s: the epoch is %v", args, epoch)
		}
	}
	if shown := load(t, "--layout discord").Shown["epoch"]; shown != "2015-01-01T00:00:00Z" {
		t.Errorf("the preset's epoch is shown as %s", shown)
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	const clean = "# a comment\nport 7000\nrequirepass \"pä ss#\"\n" +
		"client-buffers 200mb\nbind 127.0.0.1 ::1\nprotected-mode no\n"
	inUTF16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	testkit.Must(t, err)
	settingsOf := func(content string) *Config {
		c := load(t, "--config "+file(t, content))
		c.Shown, c.args = nil, nil // They name the file.
		return c
	}
	want := settingsOf(clean)
	if want.Password != "pä ss#" || want.ClientBuffers != 200<<20 || len(want.Bind) != 2 || want.ProtectedMode {
		t.Fatalf("got %+v", want)
	}
	for _, content := range []string{
		"\xef\xbb\xbf" + strings.ReplaceAll(clean, "\n", "\r\n"),
		strings.ReplaceAll(clean, "\n", "\r"),
		inUTF16,
		"\n\tPORT\t7000 # why\nRequirePass = 'pä ss#' \n" +
			"client_buffers=200 MB\nbind: 127.0.0.1, ::1\n--protected-mode False",
	} {
		if got := settingsOf(content); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v", content, got)
		}
	}
}

func TestPassword(t *testing.T) {
	c := load(t, "--requirepass-file "+file(t, "\xef\xbb\xbfhunter2\r\n"))
	if c.Password != "hunter2" || strings.Contains(fmt.Sprint(c.Shown), "hunter2") {
		t.Errorf("the password is %q, and CONFIG GET would show %v", c.Password, c.Shown)
	}
	if shown := fmt.Sprint(load(t, "--requirepass hunter2").Shown); strings.Contains(shown, "hunter2") {
		t.Errorf("CONFIG GET would show %v", shown)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for _, test := range []struct{ args, variable, content, want string }{
		{args: "--prot 1", want: "unknown flag --prot; did you mean --port?"},
		{args: "-port 1", want: "two dashes, as in --port"},
		{args: "--port 70000", want: `--port: "70000" is not a whole number from 0 to 65535`},
		{args: "--max-ahead 5", want: "with a unit"},
		{args: "--client-buffers 9999999999999gb", want: "not a size"},
		{args: "--clock-rollback wait", want: "not one of continue, refuse"},
		{args: "--layout js53 --node-id 16", want: "has nodes 0 to 15"},
		{args: "--requirepass two hunter2", want: "an argument is not a flag"},
		{args: "--port 0", want: "nothing to listen on"},
		{args: "--tls-port 1", want: "needs tls-cert-file"},
		{args: "--tls-cert-file c", want: "nothing would be encrypted"},
		{args: "--requirepass-file " + file(t, "\n"), want: "is empty"},
		{args: "--config " + filepath.Join(t.TempDir(), "absent"), want: "absent"},
		{variable: "NEXTID_REQUIREPAS=hunter2", want: "did you mean NEXTID_REQUIREPASS?"},
		{variable: "NEXTID_NODEID=2", want: "did you mean NEXTID_NODE_ID?"},
		{variable: "NEXTID_LANES=many", want: `NEXTID_LANES: "many" is not`},
		{content: "port 1\n\nmaxclient 5\n", want: `line 3: unknown setting "maxclient"; did you mean maxclients?`},
		{content: "layout time:41\n", want: "line 1: layout: "},
		{args: "--bind 127.0.0.1:7000", want: "without a port"},
		{content: "requirepass # set me\n", want: "line 1: requirepass needs a value"},
		{content: "requirepass \"hunter2\n", want: "line 1: requirepass: a quote is not closed"},
		{content: "dir caf\xe9\n", want: "not UTF-8"},
	} {
		args := strings.Fields(test.args)
		if test.content != "" {
			args = []string{"--config", file(t, test.content)}
		}
		_, err := Load(args, []string{test.variable})
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v; want an error with %q", err, test.want)
		}
	}
	if _, err := Load([]string{"--help"}, nil); !errors.Is(err, ErrHelp) {
		t.Errorf("--help: %v", err)
	}
}

//go:generate env UPDATE=1 go test -run TestExampleFile -count 1 .

func TestExampleFile(t *testing.T) {
	var example, enabled strings.Builder
	example.WriteString("# Every setting of nextid, with its default. Use it with: nextid --config nextid.conf\n" +
		"# Each is also a flag (--node-id) and a variable (NEXTID_NODE_ID), and both override this file.\n")
	newSettings().flags.VisitAll(func(flag *pflag.Flag) {
		if !isSetting(flag) || flag.Name == "config" {
			return
		}
		line := flag.Name + " " + flag.DefValue
		if flag.DefValue == "" {
			line += "<" + flag.Value.Type() + ">"
		} else if flag.Name != "tls-auth-clients" {
			fmt.Fprintln(&enabled, line)
		}
		fmt.Fprintf(&example, "\n# %s%s.\n# %s\n", strings.ToUpper(flag.Usage[:1]), flag.Usage[1:], line)
	})
	testkit.Generated(t, "conf/nextid.conf", example.String())

	got, want := load(t, "--config "+file(t, enabled.String())), load(t, "--config nextid.conf")
	got.Shown["config"], got.given, got.args = want.Shown["config"], want.given, want.args
	if !reflect.DeepEqual(got, want) {
		t.Errorf("uncommenting the defaults gives %+v", got)
	}
}

// Whatever a file sets must mean the same when it is given back as CONFIG GET shows it.
func FuzzFile(f *testing.F) {
	f.Add("port 7000\r\nBIND = '::1' # local\nmaxmemory 2gb\nlayout \"js53\"\nepoch 2021-01-01\n")
	f.Add("\ufeffetcd https://a:1,b\netcd-lease 5s\nlink-addr :80\nlink-schemes mailto:\nclock-rollback refuse")
	f.Fuzz(func(t *testing.T, content string) {
		s := newSettings()
		if s.applyText("file", content) != nil {
			return
		}
		// These must not panic.
		_, _, _, _ = s.finishListeners(), s.finishLinks(), s.finishEndpoints(), s.finishGenerator()
		again := newSettings()
		s.flags.VisitAll(func(flag *pflag.Flag) {
			shown, other := flag.Value.String(), again.flags.Lookup(flag.Name).Value
			if flag.Changed && !isSecret(flag.Value) {
				if err := other.Set(shown); err != nil || other.String() != shown {
					t.Errorf("%s is shown as %q, which reads back as %q, %v", flag.Name, shown, other, err)
				}
			}
		})
	})
}

func TestACLFileHasRoomForTheMostUsers(t *testing.T) {
	line := "user someone on #" + strings.Repeat("0", 64) + " ~someone:* &someone:* +@all -@dangerous\n"
	_, err := (&Config{ACLFile: file(t, strings.Repeat(line, 10_000))}).ReadACL()
	testkit.Must(t, err)
	_, err = (&Config{ACLFile: file(t, strings.Repeat("#", largestACLFile+1))}).ReadACL()
	if !strings.Contains(fmt.Sprint(err), "is larger than 16777216 bytes") {
		t.Errorf("got %v", err)
	}
}

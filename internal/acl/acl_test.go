package acl

import (
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/testkit"
)

var (
	keyArg       = &command.Arg{Name: "key", Kind: command.Key}
	testCommands = command.NewRegistry(command.Family{Group: "lock", Specs: []command.Spec{
		{Name: "GET", Args: []*command.Arg{keyArg}, Access: command.In(category.Read).Reads(keyArg)},
		{Name: "SELECT", Access: command.In(category.Connection).TouchesNothing()},
		{Name: "SILENT"},
		{Name: "CLIENT", Subcommands: []command.Spec{
			{Name: "KILL", Access: command.In(category.Connection | category.Admin).TouchesNothing()},
		}},
	}})
)

func load(text, password string) (*Users, error) {
	users, err := Parse("users.acl", text, password)
	if err != nil {
		return nil, err
	}
	return users, users.Check(testCommands)
}

func TestBadFileNamesItsLineAndNoSecret(t *testing.T) {
	for line, says := range map[string]string{
		"web on >hunter2":                        "must start with the word user",
		"  >hunter2 +get":                        "must start with the word user",
		"user\u00a0web\u00a0>hunter2":            "no-break spaces",
		"user first on":                          "on line 1 already",
		"user nextid-peer on":                    "kept for the servers",
		"user web on hunter2":                    "rule 2 after the name: it is not a rule",
		"user web on > hunter2":                  "with no space before it",
		"user web on <hunter2":                   "does not have",
		"user web on #hunter2":                   "64 hex digits",
		"user web on +get # reads":               "a comment has a line of its own",
		"user web (>hunter2)":                    "it is not a rule",
		"user web (+get ~a":                      "not closed",
		"user web -flushal":                      "'-flushal': there is no such command",
		"user web +client|kil":                   "no such command",
		"user web +@locks":                       "no such category; there are keyspace, ",
		"user web + get":                         "must follow the sign",
		"user web +select|0":                     "first argument",
		"user web %X~a":                          "a key pattern starts with",
		"user web ~* ~a":                         "has no effect",
		"user web &* &a":                         "has no effect",
		"user web ~a\u00a0-get":                  "cannot be seen",
		"user web ~" + strings.Repeat("a", 1025): "at most 1024 bytes",
		"user web" + strings.Repeat(" on", 4097): "at most 4096 rules",
	} {
		_, err := load("user first\n\n"+line+"\n", "")
		namesLine := err != nil && strings.HasPrefix(err.Error(), "users.acl, line 3: ")
		if !namesLine || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v; want %q", line, err, says)
		}
	}
}

func TestFileMayBeTypedInManyWays(t *testing.T) {
	clean, err := load("user web on >a ~x:* +get (%R~y +@read)\n", "")
	testkit.Must(t, err)
	for _, text := range []string{
		"# Users\r\n\r\nuser web on >a ~x:* +get (%R~y +@read)\r\n",
		"  USER\tweb   ON >a\t~x:* +GET ( %r~y +@READ )  \r",
		"user web on #CA978112CA1BBDCAFAC231B39A23DC4DA786EFF8147C4E72B9807785AFEE48BB ~x:* +get (%R~y +@read)",
	} {
		users, err := load(text, "")
		testkit.Must(t, err)
		testkit.Equal(t, users.Named("web").String(), clean.Named("web").String())
	}
}

func TestRulesMayNameWhatOnlyRedisHas(t *testing.T) {
	const rules = "-debug +lpush +@sortedset +config|set +cluster|info +json.get +slowlog|help +debug|sleep"
	_, err := load("user exporter "+rules, "")
	testkit.Must(t, err)
}

func TestDefaultUserAndRequirepass(t *testing.T) {
	users, err := load("user web on >a", "b")
	testkit.Must(t, err)
	if users.IsOpen() || users.LogIn("default", []byte("b")) == nil || users.LogIn("default", []byte("a")) != nil {
		t.Error("requirepass is not the password of a default user that the file leaves out")
	}
	for line, agrees := range map[string]bool{"on >b >c": true, "on >c": false, "on nopass": false, "off >b": false} {
		_, err := load("user default "+line, "b")
		testkit.Equal(t, err == nil, agrees)
	}
}

func TestLogIn(t *testing.T) {
	users, err := load("user two on >a >b\nuser off off >a\nuser none on\nuser any on nopass", "")
	testkit.Must(t, err)
	for login, succeeds := range map[string]bool{
		"two:a": true, "two:b": true, "two:": false, "two:ab": false, "Two:a": false,
		"off:a": false, "none:": false, "any:x": true, "absent:": false,
	} {
		name, password, _ := strings.Cut(login, ":")
		if got := users.LogIn(name, []byte(password)) != nil; got != succeeds {
			t.Errorf("%s: got %v", login, got)
		}
	}
}

func TestPermissionsThatRedisLacks(t *testing.T) {
	for _, test := range []struct {
		rules, request string
		isAllowed      bool
	}{
		{"+@lock ~*", "get a", true},
		{"+@all -@lock ~*", "get a", false},
		{"+@connection", "select", true},
		{"+@connection", "client|kill", false},
		{"+@all -@connection", "client|kill", false},
		{"+@all -@connection +@connection", "client|kill", false},
		{"+@admin", "client|kill", true},
		{"+@all ~a", "silent", false},
	} {
		user, err := ParseRules("u", test.rules)
		testkit.Must(t, err)
		name, _, _ := strings.Cut(test.request, " ")
		var words [][]byte
		for word := range strings.FieldsSeq(strings.ReplaceAll(test.request, "|", " ")) {
			words = append(words, []byte(word))
		}
		if err := user.DryRun(testCommands.Named(name), words); (err == nil) != test.isAllowed {
			t.Errorf("%s: %s gives %v", test.rules, test.request, err)
		}
	}
}

// What ACL LIST shows, and what goes to another server, must read back as the same permissions.
func FuzzParse(f *testing.F) {
	f.Add("user a on >p ~x %R~* %W~* &c +@all -get (+client|kill ~y[)]) -@connection +@connection")
	f.Add("user b nopass %RW~* ~a) ( allkeys allchannels +@all -@lock )\nuser c reset ()")
	f.Fuzz(func(t *testing.T, text string) {
		users, err := Parse("", text, "")
		if err != nil {
			return
		}
		for _, user := range users.All() {
			again, err := Parse("", user.String(), "")
			testkit.Must(t, err)
			testkit.Equal(t, again.Named(user.Name).String(), user.String())
			if sent := user.Permissions; sent != nil {
				received, err := ParseRules(sent.Name, sent.Rules)
				testkit.Must(t, err)
				testkit.Equal(t, received.Rules, sent.Rules)
			}
		}
	})
}

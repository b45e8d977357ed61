package app

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

const walkUsers = `
user default on nopass ~* &* +@all
user tenant on nopass ~mine* &mine* +@all
user reader on nopass %R~* &* +@all
user nobody on nopass ~* &* +multi +exec +eval
`

// othersData has one of each kind of thing. All their names start with "other", and what they hold is "classified".
const othersData = `
	SET otherstring classified                             -> +OK
	SEQ.CREATE othersequence START 7777777                 -> +OK
	BF.ADD otherfilter classified                          -> :1
	LOCK.ACQUIRE otherlock classified 600000               -> :…
	LINK.ADD http://classified.example ALIAS otherlink     -> $otherlink
	CRON.SET otherschedule @yearly otherqueue classified   -> +OK
	HSET otherhash field classified                        -> :1
	SETBIT otherbits 7 1                                   -> :0
	SERIES.CREATE otherseries classified-{SEQ:1}           -> +OK
	WORKER.LEASE otherpool classified 600000               -> […
	SUBSCRIBE otherchannel                                 -> […`

var othersNames = []string{
	"otherhash", "otherbits", "otherseries", "otherpool", "otherchannel",
	"otherstring", "othersequence", "otherfilter", "otherlock", "otherlink", "otherschedule", "otherqueue", "otherfree",
}

// A walk sends every command, with the names of somebody else's data in every argument that takes text. It
// trusts no Spec's Access: it looks at what comes back, and at what the store and the subscribers got.
type walk struct {
	*testing.T
	app   *app
	jobID string
}

func startWalk(t *testing.T) walk {
	file := filepath.Join(t.TempDir(), "users.acl")
	testkit.Must(t, os.WriteFile(file, []byte(walkUsers), 0o600))
	a, admin := startApp(t, testkit.NewDisk(), "--aclfile", file, "--allow-flush")
	admin.Script(othersData)
	return walk{t, a, admin.Do("JOB.ADD", "otherqueue", "classified").Text}
}

func (w walk) dial(user string) *testkit.Conn {
	c := w.app.dial(w.T)
	c.Script("HELLO 3 AUTH " + user + " any -> {…")
	return c
}

// stored is all the records that name or hold the other's data.
func (w walk) stored() string {
	var all strings.Builder
	err := engine.Visit(w.Context(), w.app.folder.Engine, engine.Range{To: "\xff"}, func(entry engine.Entry) error {
		record := entry.Key + "=" + string(entry.Value)
		if strings.Contains(record, "other") || strings.Contains(record, "classified") {
			all.WriteString(record + "\n")
		}
		return nil
	})
	testkit.Must(w, err)
	return all.String()
}

// plainWords are for arguments that are no name, and would refuse one.
var plainWords = map[string]string{
	"url": "http://classified.example", "expr": "@daily", "cursor": "0", "pattern": "*", "zone": "UTC",
	"token": "shared", "script": "return redis.call('get', KEYS[1])",
}

func (w walk) words(arg *command.Arg, name string) (words []string) {
	if arg.Token != "" {
		words = []string{arg.Token}
	}
	switch {
	case arg.Kind == command.OneOf:
		return w.words(arg.Parts[0], name)
	case arg.Kind == command.Flag || arg.Kind == command.Block:
		for _, part := range arg.Parts {
			words = append(words, w.words(part, name)...)
		}
		return words
	case arg.Name == "id":
		return append(words, w.jobID)
	case arg.Kind == command.Choice:
		return append(words, arg.Choices[0])
	case arg.Kind == command.Fraction:
		return append(words, "0.5")
	case arg.Kind == command.Integer || arg.Kind == command.UnixMs:
		return append(words, strconv.FormatInt(max(arg.Min, 1), 10))
	}
	return append(words, cmp.Or(plainWords[arg.Name], name))
}

// requests gives a command with each name, alone and with each of its options.
func (w walk) requests(cmd *command.Command) (requests [][]string) {
	for _, name := range othersNames {
		required, options := strings.Split(cmd.FullName, "|"), [][]string{nil}
		for _, arg := range cmd.Args {
			if arg.IsOptional() {
				options = append(options, w.words(arg, name))
			} else {
				required = append(required, w.words(arg, name)...)
			}
		}
		for _, option := range options {
			requests = append(requests, slices.Concat(required, option))
		}
	}
	slices.SortFunc(requests, slices.Compare)
	return slices.CompactFunc(requests, slices.Equal)
}

func everyFifth(requests [][]string) (some [][]string) {
	for five := range slices.Chunk(requests, 5) {
		some = append(some, five[0])
	}
	return some
}

// commands leaves out those that would end or change the connection on which they are tried.
func (w walk) commands() []*command.Command {
	return slices.DeleteFunc(slices.Clone(w.app.server.Commands().All()), func(cmd *command.Command) bool {
		return cmd.Run == nil || cmd.Flags.Has(command.NoAuth|command.NotQueued|command.WhileSubscribed)
	})
}

// A way is a path by which a connection can run a request. It returns the replies.
type way func(*testkit.Conn, []string) string

var ways = map[string]way{
	"alone": func(c *testkit.Conn, words []string) string { return c.Do(words...).String() },
	"pipelined": func(c *testkit.Conn, words []string) string {
		c.Send(strings.Repeat(testkit.Request(words...), 2))
		return c.Receive().String() + c.Receive().String()
	},
	"in MULTI": func(c *testkit.Conn, words []string) string {
		c.Send("MULTI\r\n" + testkit.Request(words...) + "EXEC\r\n")
		return c.Receive().String() + c.Receive().String() + c.Receive().String()
	},
	"in a script": func(c *testkit.Conn, words []string) string {
		return c.Do(append([]string{"EVAL", "return redis.pcall(unpack(ARGV))", "0"}, words...)...).String()
	},
	"in a script that declares it": func(c *testkit.Conn, words []string) string {
		key := words[min(1, len(words)-1)]
		return c.Do(append([]string{"EVAL", "return redis.pcall(unpack(ARGV))", "1", key}, words...)...).String()
	},
}

// leak returns what a reply shows of the other's data that the request did not hold.
func leak(request []string, reply string) string {
	for _, secret := range append([]string{"classified", "7777777"}, othersNames...) {
		if strings.Contains(reply, secret) && !strings.Contains(strings.Join(request, " "), secret) {
			return secret
		}
	}
	return ""
}

// showsEarlierRequests is true of the commands that give back a connection's name, or the names that it was refused.
func showsEarlierRequests(cmd *command.Command) bool {
	return cmd.Group == "connection" || cmd.FullName == "acl|log"
}

// trespasses tries every command as a user, and returns those that showed, changed or published what is the other's.
func (w walk) trespasses(user string, ways map[string]way) (showed, changed []string) {
	c, listener, before := w.dial(user), w.dial("default"), w.stored()
	listener.Script("PSUBSCRIBE other* -> >…")
	for _, cmd := range w.commands() {
		for how, send := range ways {
			requests := w.requests(cmd)
			if how != "alone" { // The way matters more than the name there, so a spread of them will do.
				requests = everyFifth(requests)
			}
			for _, request := range requests {
				if reply := send(c, request); leak(request, reply) != "" && !showsEarlierRequests(cmd) {
					showed = append(showed, strings.Join(request, " ")+" "+how)
				}
			}
		}
		heard := listener.Do("PING").Kind == '>' && user != "reader"
		if after := w.stored(); after != before || heard {
			changed, before = append(changed, cmd.FullName), after
		}
		if cmd.Access.Categories.Has(category.PubSub) {
			listener = w.dial("default")
			listener.Script("PSUBSCRIBE other* -> >…")
		}
	}
	return showed, changed
}

func TestNoCommandReachesAnothersData(t *testing.T) {
	t.Parallel()
	w := startWalk(t)
	if showed, changed := w.trespasses("tenant", ways); len(showed)+len(changed) > 0 {
		t.Errorf("a user with other patterns saw data with %.20q, and changed it with %q", showed, changed)
	}
	// The walk is worth something only if it notices a user who is allowed.
	showed, changed := w.trespasses("reader", map[string]way{"alone": ways["alone"]})
	if len(showed) < 15 || len(changed) > 0 {
		t.Errorf("a user who may only read saw data with %d requests, and changed it with %q", len(showed), changed)
	}
}

func TestNoCommandRunsUnlessItIsAllowed(t *testing.T) {
	t.Parallel()
	w := startWalk(t)
	c := w.dial("nobody")
	refusal := regexp.MustCompile("NOPERM|ACL failure in script|Unknown Redis command|not allowed")
	for _, cmd := range w.commands() {
		for how, send := range ways {
			request := w.requests(cmd)[0]
			reply := send(c, request)
			if !refusal.MatchString(reply) && cmd.FullName != "eval" {
				t.Errorf("%q %s: %.100s", request, how, reply)
			}
		}
	}
}

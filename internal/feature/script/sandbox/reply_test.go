package sandbox

import (
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/testkit"
)

// runIn3 returns a script's reply in RESP3. The script's commands answer with their last word, as an integer.
func runIn3(t *testing.T, source string) (string, error) {
	t.Helper()
	script, err := Compile([]byte(source))
	testkit.Must(t, err)
	reply := &command.Reply{RESP3: true}
	host := func(words [][]byte) []byte { return []byte(":" + string(words[len(words)-1]) + "\r\n") }
	_, err = script.Run(Request{Host: host, Reply: reply}, time.Now())
	return strings.ReplaceAll(string(reply.Buffer), "\r\n", "|"), err
}

func TestValuesBecomeReplies(t *testing.T) {
	for value, want := range map[string]string{
		`redis.call("9007199254740992")`:              ":9007199254740992|",
		`redis.call("-9007199254740992")`:             ":-9007199254740992|",
		`redis.call("9007199254740993")`:              "$16|9007199254740993|",
		`redis.pcall("-9223372036854775808")`:         "$20|-9223372036854775808|",
		`{set={a=true, b=false}}`:                     "~2|$1|a|$1|b|",
		`{map={a={set={}}, b=2}}`:                     "%2|$1|a|~0|$1|b|:2|",
		`{big_number="1\r\n2"}`:                       "(1  2|",
		`{verbatim_string={format="md", string="x"}}`: "=5|md :x|",
		`{verbatim_string={format="txt"}, 1}`:         "*1|:1|",
		`{{double=1e6}, {double=1e-7}, {double=1/0}}`: "*3|,1000000|,1e-7|,inf|",
	} {
		got, err := runIn3(t, "return "+value)
		if got != want || err != nil {
			t.Errorf("%s gave %q, %v; want %q", value, got, err, want)
		}
	}
}

func TestMapsAndSetsAreMetered(t *testing.T) {
	for _, source := range []string{
		`local t = {} t.map = {t} return t`,
		`local t = {} t.set = {[t] = 1} return t`,
		`local t = {big_number=("1"):rep(1e6)} for i = 1, 5 do t = {map={t, t}} end return t`,
	} {
		_, err := runIn3(t, source)
		if err == nil || !strings.Contains(err.Error(), "the script was stopped") {
			t.Errorf("%s gave %v", source, err)
		}
	}
}

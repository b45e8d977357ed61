package test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// A map here has one pair, and a set one member, since Redis gives them in no order.
var replyTables = strings.Split(strings.TrimSpace(`
{{set={a=false}}, {set={}}, {set={7}}, {set=1, 5}, {set={[{1, 2}]=true}}}
{{map={a=1}}, {map={}}, {map={"x"}}, {map="no", 5}, {map={k={map={[1.5]={set={m=1}}}}}}, {map={k=false}}}
{{big_number="123456789012345678901234567890"}, {big_number="1\r\n2"}, {big_number=""}, {big_number=5}}
{{verbatim_string={format="txt", string="a\r\nb"}}, {verbatim_string={format="md", string=""}}, `+
	`{verbatim_string={format="markdown", string="x"}}}
{{verbatim_string={format="txt"}, 1}, {verbatim_string={format=1, string="x"}}, {verbatim_string="x"}}
{{double=1e6}, {double=1e18}, {double=5e18}, {double=1e21}, {double=2^62}, {double=2^63}, `+
	`{double=1.2345678901234567e23}, {double=1.234567890123456e23}}
{{double=1234567.5}, {double=0.1+0.2}, {double=1e-6}, {double=1e-7}, {double=0.00001234}, `+
	`{double=-0.001234567891}, {double=12345.6789012345}, {double=1e-300}}
{{double=1/0}, {double=-1/0}, {double=0/0}, {double=0}, {double="1"}}
{{ok="a", double=1}, {double=1, big_number="2"}, {big_number="2", map={}}, {map={}, set={a=1}}, `+
	`{set={}, 1}, {ok="a\0b"}, {err="MINE a\0b"}}
{redis.call("mset", KEYS[1], 1234567.5, KEYS[2], 1e-7), redis.call("mget", KEYS[1], KEYS[2])}
{redis.call("mset", KEYS[1], 1/0, KEYS[2], 1e21), redis.call("mget", KEYS[1], KEYS[2])}
`), "\n")

func TestReplyTablesConvertAsInRedis(t *testing.T) {
	redis, ours := startRedis(t), startNode(t).dial()
	for _, protocol := range []string{"2", "3"} {
		redis.Do("HELLO", protocol)
		ours.Do("HELLO", protocol)
		for _, table := range replyTables {
			request := []string{"EVAL", "return " + table, "2", "a", "b"}
			got, want := ours.Do(request...), redis.Do(request...)
			if !reflect.DeepEqual(got, want) || want.Kind != '*' {
				t.Errorf("RESP%s: %s\n got %q\nwant %q", protocol, table, got, want)
			}
		}
		members := texts(ours.Do("EVAL", "return {set={c=1, a=1, b=1}}", "0"))
		testkit.Equal(t, fmt.Sprint(slices.Sorted(slices.Values(members))), "[a b c]")
	}
}

func TestScriptsDoNotRoundLargeIntegers(t *testing.T) {
	c := startNode(t).dial()
	const incr = "return redis.call('incr', KEYS[1])"
	c.Script("SET o 202612260000000001 -> +OK\nSET edge 9007199254740991 -> +OK")
	for i := range 5 {
		expectReply(t, c.Do("EVAL", incr, "1", "o"), fmt.Sprint("$", 202612260000000002+i))
	}
	expectReply(t, c.Do("EVAL", incr, "1", "edge"), ":9007199254740992")
	expectReply(t, c.Do("EVAL", incr, "1", "edge"), "$9007199254740993")
	const copyNext = "redis.call('set', KEYS[2], 'no-' .. redis.call('incr', KEYS[1]))"
	expectReply(t, c.Do("EVAL", copyNext, "2", "o", "copy"), "$-1")
	c.Script("GET copy -> $no-202612260000000007")
}

func TestScriptErrorNamesTheUnknownCommand(t *testing.T) {
	startNode(t).dial().Script(`
		EVAL redis.call('ZINCRBY',KEYS[1],1,'f') 1 k -> -ERR Unknown Redis command called from script: 'ZINCRBY'…
		EVAL return(redis.pcall('nextid')) 0         -> -ERR Unknown Redis command called from script: 'nextid'…`)
}

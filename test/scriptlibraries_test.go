package test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

// An object here has one pair, since Redis gives them in no order.
var libraryScripts = strings.Split(strings.TrimSpace(`
return cjson.encode({1, 2.5, -0.0, 1e14, 1e15, 2^53, 1/3, 1e-5, 1e100, "s", `+
	`true, false, cjson.null, {}, {{}}, {a={b={1}}}})
return {cjson.encode("a/\"\\\b\f\n\r\t\0\1\127\255é"), cjson.encode(nil), cjson.encode(5), `+
	`cjson.encode({[1.5]=1}), cjson.encode({[0]=1})}
return {cjson.encode({1, nil, 3}), cjson.encode({[10]=1}), cjson.encode({[-1]=1}), cjson.encode({["1"]=1})}
return cjson.encode({[11]=1})
return cjson.encode({[1e9]=1})
return cjson.encode({[true]=1})
return cjson.encode({type})
return cjson.encode(1/0)
return cjson.encode({0/0})
return cjson.encode()
return cjson.encode(1, 2)
local t = {} t[1] = t return cjson.encode(t)
local t = {} for i = 1, 999 do t = {t} end return #cjson.encode(t)
return #cjson.encode(cjson.decode(("["):rep(1000) .. ("]"):rep(1000)))
return cjson.decode(("["):rep(1001))
return cjson.decode('[1, 2.9, "a", true, false, null, [[]], {"a": 1}, 3]')
local t = cjson.decode('{"a": null, "b": {"c": [1]}, "b": 2, "1": 3}') `+
	`return {t.a == cjson.null, type(t.a), t.b, t["1"], t[1] == nil}
return {cjson.decode(12), cjson.decode('"\\u00e9\\ud83d\\ude00\\u0000\\/"'), `+
	`cjson.decode("1\n\0x"), tostring(cjson.decode("9007199254740993"))}
return cjson.decode("1\0")
return cjson.decode({})
return cjson.decode("")
return {pcall(function() return cjson.decode("{") end)}
return {pcall(cjson.decode, "{")}
local text = {cjson.encode_number_precision(3), cjson.encode({1/3, 12345})} `+
	`cjson.encode_number_precision(14) return text
return cjson.encode_number_precision(15)
local text = {{cjson.encode_sparse_array(true)}, cjson.encode({[11]=1})} cjson.encode_sparse_array(false) return text
cjson.decode_array_with_array_mt(true) local t = cjson.decode('[[], {}]') `+
	`cjson.decode_array_with_array_mt(false) return cjson.encode(t)
cjson.encode = nil
return {bit.band(7, "6", 12), bit.bor(1), bit.tohex(-1), bit.tohex(255, -4), `+
	`bit.tohex(1, 0), bit.tohex(1, -2^31), bit.tobit(2^40 + 5.5)}
return bit.band()
return bit.band(1, "x")
return bit.lshift(1)
return bit.tohex(1, nil)
local a, b = redis.call("time"), redis.call("TIME") return {#a, type(a[1]), a[1] == b[1] and a[2] == b[2]}
return redis.call("time", 1)
`), "\n")

var shebangs = []string{
	"#!lua\nreturn 1", "#!lua\r\nreturn 1", "#!lua\n\nerror('third line')", "#!lua",
	"#!js\nreturn 1", "#! lua\nreturn 1",
	"#!lua name=x\nreturn 1", "#!lua flags=\nreturn 1", "#!lua flags=fast\nreturn 1",
	"#!lua flags=allow-oom,allow-stale flags=no-cluster,allow-cross-slot-keys\nreturn redis.call('set', 'k', 'v')",
	"#!lua flags=no-writes\nreturn redis.call('get', 'k')", "#!lua flags=no-writes\nreturn redis.call('del', 'k')",
}

func TestScriptLibrariesAnswerAsInRedis(t *testing.T) {
	redis, ours, random := startRedis(t), startNode(t).dial(), rand.New(rand.NewPCG(9, 10))
	both := func(words ...string) {
		t.Helper()
		got, want := ours.Do(words...), redis.Do(words...)
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%q\n got %.500q\nwant %.500q", words, got, want)
		}
	}
	for _, protocol := range []string{"2", "3"} {
		redis.Do("HELLO", protocol)
		ours.Do("HELLO", protocol)
		for _, script := range append(libraryScripts, shebangs...) {
			both("EVAL", script, "0")
		}
		both("EVAL_RO", "return redis.call('get', 'k')", "0")
		both("EVAL_RO", "return redis.pcall('incr', KEYS[1])", "1", "n")
		for range 500 {
			both("EVAL", "return cjson.encode(cjson.decode(ARGV[1]))", "0", randomJSON(random))
			both("EVAL", "return bit[ARGV[1]](ARGV[2], ARGV[3])", "0", bitFunctions[random.IntN(len(bitFunctions))],
				randomNumber(random), randomNumber(random))
		}
	}
}

var bitFunctions = strings.Fields("tobit tohex bnot band bor bxor lshift rshift arshift rol ror bswap")

func randomNumber(random *rand.Rand) string {
	scale := float64(uint64(1) << random.IntN(60))
	return strconv.FormatFloat(random.NormFloat64()*scale/1024, "eg"[random.IntN(2)], random.IntN(17), 64)
}

// randomJSON damages two documents in three, by one piece.
func randomJSON(random *rand.Rand) string {
	oddities := strings.Fields(`[ ] { } , : " \ \u \ud800 \udc00 \u12 \x - + . e E 0 ` +
		`0x 0x1p4 inf -Infinity nan nul true ' é`)
	var value func(depth int) string
	value = func(depth int) string {
		switch random.IntN(4 + 3*min(depth, 1)) {
		case 0:
			return []string{"true", "false", "null", "[]", "{}"}[random.IntN(5)]
		case 1:
			return []string{`""`, `"a b"`, `"\n\"\/"`, `"\u20AC\ud83d\ude00"`, "\"\xff\t\""}[random.IntN(5)]
		case 2, 3:
			return randomNumber(random)
		case 4:
			return `{"k" :` + value(depth-1) + "}"
		}
		return "[" + value(depth-1) + ",\r\n" + value(depth-1) + " ]"
	}
	text := value(3)
	if random.IntN(3) == 0 {
		return text
	}
	at := random.IntN(len(text))
	return text[:at] + oddities[random.IntN(len(oddities))] + text[at+random.IntN(2):]
}

func TestScriptsUseUndeclaredKeys(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	const chain = `local key = "first" for i = 1, 20 do redis.call("set", key, "link" .. i) key = "link" .. i end`
	const follow = `local key, n = "first", 0 while key do key, n = redis.call("get", key), n + 1 end return n`
	expectReply(t, c.Do("EVAL", chain, "0"), "$-1")
	n.Kill()
	c = n.start().dial()
	expectReply(t, c.Do("EVAL", follow, "0"), ":21")

	// Each run of these would ask for another key, if it drew another time or number.
	for _, name := range []string{`table.concat(redis.call("time"))`, `math.random(1e9)`} {
		script := `return redis.call("incr", "drawn" .. ` + name + `)`
		expectReply(t, c.Do("EVAL", script, "0"), ":1")
		reply, _ := transact(c, "EVAL '"+script+"' 0", "PING")
		expectReply(t, reply, "[:1 +PONG]")
	}
	const draw = "EVAL 'return math.random(1e15)' 0"
	if reply, _ := transact(c, draw, draw); reply.Items[0].Text == reply.Items[1].Text {
		t.Errorf("two scripts drew %v", reply)
	}

	const fill = `for i = 1, ARGV[2] do redis.call("set", ARGV[1] .. i, i) end return 1`
	for i := range 8 { // Together they are too many for one commit of etcd's.
		c.Send(testkit.Request("EVAL", fill, "0", fmt.Sprint("fill", i, ":"), "50"))
	}
	c.Expect(strings.Fields(strings.Repeat(":1 ", 8))...)
	expectReply(t, c.Do("EVAL", fill, "0", "most", "128"), ":1")
	expectReply(t, c.Do("EVAL", fill, "0", "over", "129"), byBackend(t, ":1", "-ERR a script may use at most 128 keys"))
	c.Script("EXISTS fill7:50 most128 -> :2\nEXISTS over1 -> " + byBackend(t, ":1", ":0"))
}

// If the key that a script only reads were not compared, both sides could find the other's absent.
func TestUndeclaredKeysAreAtomicAcrossServers(t *testing.T) {
	t.Parallel()
	const claim = `if redis.call("exists", ARGV[2]) == 1 then return 0 end redis.call("set", ARGV[1], "") return 1`
	cluster := newCluster(t)
	left, right := cluster.start().dial(), cluster.start().dial()
	for _, n := range items("", 100) {
		var other testkit.Value
		var racing sync.WaitGroup
		racing.Go(func() { other, _ = right.Try("EVAL", claim, "0", "right"+n, "left"+n) })
		own := left.Do("EVAL", claim, "0", "left"+n, "right"+n)
		racing.Wait()
		if outcome := own.Text + other.Text; outcome != "10" && outcome != "01" {
			t.Fatalf("the two claims of pair %s gave %v and %v", n, own, other)
		}
	}

	const restless = `return redis.call("incr", redis.call("pttl", "timer") .. tostring({}) .. tostring({}))`
	left.Script("SET timer 1 EX 1000 -> +OK")
	awaitReply(t, left, "-TRYAGAIN the script kept asking", "EVAL", restless, "0")
}

func TestScriptsReadTheWallClock(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.setClock(day)
	before := time.Now().Add(day).UnixMicro()
	got := n.dial().Int("EVAL", `local now = redis.call("time") return now[1] * 1e6 + now[2]`, "0")
	if after := time.Now().Add(day).UnixMicro(); got < before || got > after {
		t.Errorf("TIME gave %d, between %d and %d", got, before, after)
	}
}

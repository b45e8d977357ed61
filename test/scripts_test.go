package test

import (
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// These give the same reply as in Redis, to the letter. Each has the keys a and b, and the arguments 7 and x.
var scripts = strings.Split(strings.TrimSpace(`
return {1, 2.9, -2.9, "s", true, false, {1, {2}}, nil, 3}
return
return {KEYS[1], KEYS[2], ARGV[1], #ARGV, ARGV[3] == nil, type(redis), _VERSION}
return {1e100, 2^53, 0/0}
return {ok="fine"}
return {{err="MINE bad"}, {ok=1}, {double=1.5}, {a=1}}
return redis.status_reply("two\r\nlines")
return redis.error_reply("oops")
return redis.error_reply("-MY oops")
return redis.sha1hex("")
return {redis.call("get", KEYS[1]), redis.call("SET", KEYS[1], 12), redis.call("get", KEYS[1]), `+
	`redis.call("set", KEYS[1], 1, "NX")}
redis.call("mset", KEYS[1], 0.1, KEYS[2], 1e15) return redis.call("mget", KEYS[1], KEYS[2])
return {type(redis.call("set", KEYS[1], "")), redis.call("get", KEYS[1]), `+
	`redis.call("pttl", KEYS[1]), redis.call("type", KEYS[1]).ok}
return redis.pcall("incr", KEYS[1])
return redis.call("incr", KEYS[1])
return {pcall(redis.call, "incr", KEYS[1])}
return redis.call("get")
return redis.call("get", {})
return redis.call()
return missing
x = 1
redis.call = nil
error("custom")
error({err="MINE custom"})
return {pcall(error, "text", 0)}
return {1 .. 2, 0.1 .. "", 1/3 .. "", 1e15 .. "", 2^53 .. "", tostring(1e100), `+
	`tostring(-0.5), tostring(nil), tostring(1/0)}
return {tonumber("1e3"), tonumber(" 12 "), tonumber("0x10"), tonumber("ff", 16), tonumber("12x") == nil, ARGV[1] + 1}
return {string.format("%5d|%-5s|%05.1f|%x|%g|%q|%%|%c|%.2s", 42, "ab", 3.14159, 255, 1/3, 'a"b', 65, "xyz"), `+
	`("ab"):rep(3), ("aB\255"):upper(), ("abc"):reverse()}
return {("hello world"):find("o w"), ("a.b"):find(".", 1, true), ("abc"):find("b", -1) == nil, `+
	`("k=v"):find("(%w)=(%w)")}
return {("key:12:x"):match("^(%a+):(%d+):?()"), ("f(a(b))c"):match("%b()"), ("THE (quick) fox"):match("%f[%a]%l+"), `+
	`("abab"):match("(ab)%1"), ("a]-"):match("[]-]+"), ("  x "):match("^%s*(.-)%s*$")}
return {{("abc"):gsub("%w", "%0%0")}, {("abc"):gsub("", "-")}, {("a b"):gsub("(%a) (%a)", "%2%%%1")}, `+
	`{("abc"):gsub(".", {a=1, b=false})}, {("aaa"):gsub("^a", string.upper)}, {("aaa"):gsub("a", "b", 2)}}
local t = {} for k, v in ("a=1, b=2"):gmatch("(%w+)=(%w+)") do t[#t+1] = k .. v end return table.concat(t, ";")
local t = {3, 1, 2} table.sort(t) table.insert(t, 1, 9) table.insert(t, 4) t[1], t[2] = t[2], t[1] `+
	`return {table.remove(t), unpack(t)}
local function f(n, ...) if n == 0 then return select("#", ...) end return f(n - 1, n, ...) end return f(5)
local t = setmetatable({}, {__concat = function() return "m" end, __index = function(_, k) return k end}) `+
	`return {t .. 1, 1 .. t, t.x, rawget(t, "x") == nil}
local function two() return 1, 2 end local t = {[two()] = "a", n = two()} t[two()] = "b" .. two() `+
	`return {t[1], t.n, #{two()}}
local a, b, t = 0, 1, {} for i = 1, 10 do a, b = b, a + b end a, t[a], t.x = 1, 2 return {a, b, t[55]}
local n = 0 local function inc() n = n + 1 end pcall(redis.call, "nosuch") inc() `+
	`pcall(function() inc() pcall(error) inc() end) return n
return {xpcall(function() error("e", 0) end, function(e) return e .. "!" end)}
local n = 0 for i = 1, ARGV[1] do n = n - -"010" end return {n, math.floor("010"), ("%d"):format("010"), `+
	`("abcdefgh"):sub(ARGV[1]), ("a"):rep(ARGV[1]), tonumber("1_0") == nil, ("abc"):byte()}
local t = {3, 2, 1, 0} t[4] = nil table.sort(t) table.remove(t, 0) return {table.remove(t), t, {5, x = unpack({1, 2})}}
`), "\n")

// These fail in both, in words that are the interpreter's own.
var failingScripts = []string{
	"return +", "return nil + 1", "return {} .. 1", "return redis.call('nonsense')", "return ('a'):match('[')",
	"return os.time()",
}

func TestScriptsAnswerAsRedisDoes(t *testing.T) {
	redis, ours := startRedis(t), startNode(t).dial()
	both := func(same func(string) string, words ...string) {
		t.Helper()
		got, want := ours.Do(words...).String(), redis.Do(words...).String()
		if same(got) != same(want) {
			t.Errorf("%q\n got %q\nwant %q", words, got, want)
		}
	}
	for _, protocol := range []string{"2", "3"} {
		both(func(string) string { return "" }, "HELLO", protocol)
		both(strings.Clone, "DEL", "a", "b")
		for _, script := range scripts {
			both(strings.Clone, "EVAL", script, "2", "a", "b", "7", "x")
		}
		for _, script := range failingScripts {
			kind := regexp.MustCompile(`^-ERR( Error compiling script \(new function\): user_script:1:)?`)
			both(kind.FindString, "EVAL", script, "0")
		}
		const sha = "E0E1F9FABFC9D4800C877A703B823AC0578FF8DB"
		for _, request := range []string{
			"SCRIPT|FLUSH", "EVALSHA|" + sha + "|0", "SCRIPT|LOAD|return 1", "EVALSHA|" + sha + "|0",
			"SCRIPT|EXISTS|" + strings.ToLower(sha) + "|x",
			"EVAL|return 1|-1", "EVAL|return 1|2|a", "EVAL|return 1|x", "EVAL|return 1", "SCRIPT|FLUSH|async",
		} {
			both(strings.Clone, strings.Split(request, "|")...)
		}
	}
}

func TestScriptIsOneCommit(t *testing.T) {
	n := startNode(t)
	c := n.dial()
	const move = `local n = tonumber(redis.call("get", KEYS[1]) or 0) + 1 ` +
		`redis.call("set", KEYS[1], n) return redis.call("set", KEYS[2], -n)`
	var writers sync.WaitGroup
	for range 4 {
		w := n.dial()
		writers.Go(func() {
			for range 50 {
				_, _ = w.Try("EVAL", move, "2", "up", "down")
				if reply, _ := w.Try("MGET", "up", "down"); "-"+reply.Items[0].Text != reply.Items[1].Text {
					t.Errorf("saw %v", reply)
				}
			}
		})
	}
	writers.Wait()

	const failing = `redis.call("set", KEYS[1], "x") redis.call("incr", KEYS[2]) redis.call("del", KEYS[1]) ` +
		`redis.call("set", "other", "x") error("late")`
	c.Script("INCR s -> :1")
	expectReply(t, c.Do("EVAL", failing, "2", "up", "s"), "-ERR user_script:1: late")
	reply, _ := transact(c, "SET before v", "EVAL '"+failing+"' 2 up s", "GET up", "INCR s")
	if got := reply.String(); !strings.HasPrefix(got, "[+OK -ERR") || !strings.HasSuffix(got, "$200 :2]") {
		t.Errorf("in a transaction: %s", got)
	}
	c.Script("MSET fresh v s 0 -> -ERR the key is a sequence…\nEXISTS fresh other -> :0")
	n.Kill()
	n.start().dial().Script("MGET up down before -> [$200 $-200 $v]")
}

func TestScriptLimits(t *testing.T) {
	n := startNode(t)
	c := n.dial()
	// On a busy machine time may run out before memory does, so those that fill it by steps go only just over.
	const stopped = "-ERR the script was stopped, and changed nothing…"
	const tooLarge = stopped + "16 MiB of memory"
	for script, want := range map[string]string{
		`while true do end`: stopped + "100ms",
		`while true do pcall(function() while true do end end) end`:                    stopped,
		`return ("a"):rep(50):find(("a*"):rep(20) .. "b")`:                             stopped + "100ms",
		`local s, t = ("a"):rep(4e6), {} for i = 1, 1e5 do t[i] = s end table.sort(t)`: stopped,
		`local s = "x" for i = 1, 24 do s = s .. s end`:                                stopped,

		`return ("x"):rep(1e12)`:   tooLarge,
		`local t = {} t[1e6] = 1`:  tooLarge,
		`return {[1e6] = 1}`:       tooLarge,
		`table.insert({}, 1e6, 1)`: tooLarge,

		`local s = ("x"):rep(1e6) return #("x"):rep(17):gsub(".", s)`:                              stopped,
		`local t = {("x"):rep(1e6)} for i = 1, 5 do t = {t, t} end return t`:                       stopped,
		`local s, t = ("1"):rep(7e6), {} for i = 1, 80 do t[i] = s end return math.max(unpack(t))`: stopped,
		`local t = {("x"):rep(1e6)} for i = 1, 5 do t = {t, t} end cjson.encode(t)`:                stopped,

		`local t = {} t[1] = t return t`:                   stopped + "200 deep",
		`local function f() return 1 + f() end return f()`: "-ERR …stack overflow…",
		`return unpack({}, 1, 1e9)`:                        "-ERR …overflow…",

		`return ` + strings.Repeat("{", 2000) + strings.Repeat("}", 2000): "-ERR Error compiling…1000 deep",

		strings.Repeat(" ", 64<<10): "-ERR a script may have at most 65536 bytes",
		`redis.call("keys", "*")`:   "-ERR Unknown Redis command…",
	} {
		c.Send(testkit.Request("EVAL", `redis.call("set", KEYS[1], "v") `+script, "1", "k"))
		c.Expect(want)
		c.Script("EXISTS k -> :0")
	}
}

func TestScriptsShareNothing(t *testing.T) {
	c := startNode(t).dial()
	const absent = "os io require dofile loadfile load loadstring module package debug coroutine " +
		"setfenv getfenv print collectgarbage"
	for name := range strings.FieldsSeq(absent) {
		c.Send(testkit.Request("EVAL", "return "+name, "0"))
		c.Expect("-ERR …nonexistent global variable '" + name + "'…")
	}
	for _, attempt := range []string{
		`leak = 1`, `_G.leak = 1`, `rawset(_G, "leak", 1)`, `string.leak = 1`,
		`rawset(string, "leak", 1)`, `table.insert(string, 1)`,
		`getmetatable("").__index = {leak = 1}`, `setmetatable(string, {__index = {leak = 1}})`,
		`setmetatable(0, {__index = {leak = 1}})`,
		`getmetatable(_G).__index.leak = 1`, `function leak() end`,
	} {
		if reply := c.Do("EVAL", "return pcall(function() "+attempt+" end)", "0"); reply.Text != "-1" {
			t.Errorf("%s gave %v", attempt, reply)
		}
	}
	c.Do("EVAL", "KEYS.leak = 1", "0")
	const findLeak = `return rawget(_G, "leak") or string.leak or string[1] or ("").leak or KEYS.leak or "none"`
	expectReply(t, c.Do("EVAL", findLeak, "0"), "$none")
}

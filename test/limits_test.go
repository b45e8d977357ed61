package test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A limit is tried with a request of just its size, and one more.
// The server's own tests try those on framing and connections.
type limit struct {
	name    string
	size    int
	request func(size int) []string
	refusal string
}

// sized puts so many bytes in place of a *, a number in place of a #, and repeats a word that follows
// a …, which commas may split.
func sized(template string) func(int) []string {
	return func(size int) (words []string) {
		for word := range strings.FieldsSeq(template) {
			if repeated, isRepeated := strings.CutPrefix(word, "…"); isRepeated {
				words = append(words, slices.Repeat(strings.Split(repeated, ","), size)...)
			} else if before, after, isText := strings.Cut(word, "*"); isText {
				words = append(words, before+strings.Repeat("x", size-len(before+after))+after)
			} else {
				words = append(words, strings.ReplaceAll(word, "#", strconv.Itoa(size)))
			}
		}
		return words
	}
}

func distinct(first ...string) func(int) []string {
	return func(size int) []string { return slices.Concat(first, items("key", size)) }
}

// evaluating runs an expression with the size as ARGV[1].
func evaluating(expression string) func(int) []string {
	return func(size int) []string { return []string{"EVAL", "local _ = " + expression, "0", strconv.Itoa(size)} }
}

func TestEachLimitJustInsideAndOutside(t *testing.T) {
	const dayMs = 24 * 60 * 60 * 1000
	n := startShippedNode(t)
	c := n.dial()
	parent, running := addJob(c, "parents p"), addJob(c, "running p")
	claimJob(t, c, "running", long)
	c.Script("BF.RESERVE source 0.01 100 -> +OK")
	for _, l := range []limit{
		{"IDs", 100_000, sized("NEXTIDS #"), "from 1 to 100000"},
		{"UUIDs", 100_000, sized("NEXTUUID COUNT #"), "from 1 to 100000"},
		{"a key", 4096, sized("SET * v"), "4096"},
		{"a string", 64 << 10, sized("SET k *"), "65536"},
		{"keys in a command", 200_000, distinct("EXISTS"), "200000"},
		{"CACHE", 1_000_000_000, sized("SEQ.CREATE s# CACHE #"), "1000000000"},
		{"STEP", 1<<53 - 1, sized("SEQ.CREATE t# STEP #"), "9007199254740991"},
		{"MAXVISITS", 1<<53 - 1, sized("LINK.ADD http://a MAXVISITS #"), "9007199254740991"},
		{"a link's TTL", 36500 * dayMs / 1000, sized("LINK.ADD http://a TTL #"), "3153600000"},
		{"an owner", 1024, sized("LOCK.ACQUIRE l * 1"), "1024"},
		{"a lock's TTL", 365 * dayMs, sized("LOCK.ACQUIRE l# ann #"), "31536000000"},
		{"a lock's WAIT", 7 * dayMs, sized("LOCK.ACQUIRE w# ann 1 WAIT #"), "604800000"},
		{"watched keys", 128, distinct("WATCH"), "128"},
		{"a script's keys", 128, func(size int) []string {
			return distinct("EVAL", "return 1", strconv.Itoa(size))(size)
		}, "128"},
		{"a script", 64 << 10, sized("EVAL --* 0"), "65536"},
		{"a script's nesting", 1000, func(size int) []string {
			return []string{"EVAL", strings.Repeat("do ", size) + strings.Repeat("end ", size), "0"}
		}, "1000 deep"},
		{"a script's memory, in KiB", 16<<10 - 1, evaluating(`("x"):rep(ARGV[1] * 1024)`), "16 MiB"},
		{"a script's calls", 200, evaluating(`(function() local function f(n) return n == 0 or f(n - 1) and 1 end ` +
			`return f(ARGV[1] - 2) end)()`), "stack overflow"},
		{"a script's pcalls", 20, evaluating(`(function() ` +
			`local function f(n) return n == 0 or assert(pcall(f, n - 1)) end return f(ARGV[1] + 0) ` +
			`end)()`), "20 deep"},
		{"a script's stack, in hundreds", 79, evaluating(`unpack({}, 1, ARGV[1] * 100)`), "overflow"},
		{"a script's reply", 200, func(size int) []string {
			return []string{"EVAL", "local t = 1 for i = 1, ARGV[1] do t = {t} end return t", "0", strconv.Itoa(size)}
		}, "200 deep"},
		{"an expansion", 32768, sized("BF.RESERVE e# 0.01 10 EXPANSION #"), "32768"},
		{"sources of a merge", 1024, sized("BF.MERGE merged …source"), "1024"},
		{"a client's name", 256, sized("CLIENT SETNAME *"), "256"},
		{"a pattern", 1024, sized("KEYS *"), "1024"},
		{"names for COMMAND", 1024, sized("COMMAND INFO …get"), "1024"},
		{"patterns for CONFIG GET", 256, sized("CONFIG GET …port"), "256"},
		{"a URL", 8192, sized("LINK.ADD http://a/*"), "8192"},
		{"an alias", 64, sized("LINK.ADD http://a ALIAS *"), "1 to 64"},
		{"a payload", 512 << 10, sized("JOB.ADD q *"), "524288"},
		{"a schedule's payload", 512 << 10, sized("CRON.SET big @yearly q *"), "524288"},
		{"a job's lease", 7 * dayMs, sized("JOB.RENEW " + running + " 1 #"), "604800000"},
		{"a result", 64 << 10, sized("JOB.DONE " + running + " 1 *"), "65536"},
		{"a UNIQUE key", 1024, sized("JOB.ADD q p UNIQUE *"), "1024"},
		{"parents", 1000, sized("JOB.ADD q p …AFTER," + parent), "1000"},
		{"ATTEMPTS", 100, sized("JOB.ADD q p ATTEMPTS #"), "100"},
		{"BACKOFF", 30 * dayMs, sized("JOB.ADD q p BACKOFF #"), "2592000000"},
		{"DELAY", 36500 * dayMs, sized("JOB.ADD q p DELAY #"), "3153600000000"},
		{"a claim's WAIT", 7 * dayMs, sized("JOB.CLAIM q 1000000 WAIT #"), "604800000"},
		{"a queue's name", 128, sized("JOB.STATS *"), "128"},
		{"an expression", 256, func(size int) []string {
			return []string{"CRON.SET", "big", fmt.Sprintf("%0*d 0 1 1 *", size-8, 0), "q", "p"}
		}, "256"},
	} {
		if inside := c.Do(l.request(l.size)...); inside.Kind == '-' {
			t.Errorf("%s, at its limit: %.200v", l.name, inside)
		}
		outside := c.Do(l.request(l.size + 1)...)
		if outside.Kind != '-' || !strings.Contains(outside.Text, l.refusal) {
			t.Errorf("%s, over its limit: %.200v", l.name, outside)
		}
	}

	for format, existing := range map[string]int{"JOB.ADD queue%d p": 3, "CRON.SET schedule%d @yearly q p": 1} {
		replies := repeat(c, 10_000-existing+1, numbered(format))
		first := slices.IndexFunc(replies, isError)
		if first != len(replies)-1 || !strings.Contains(replies[first].Text, "10000") {
			t.Errorf("%s: request %d was the first refused", format, first)
		}
	}
	if _, peak, err := n.Memory(); err == nil && peak > 400<<20 {
		t.Errorf("the server took %d MiB", peak>>20)
	}
}

package test

import (
	"bufio"
	"encoding/hex"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// present returns the indexes of the items that a filter seems to have.
func present(t *testing.T, c *testkit.Conn, key string, all []string) (indexes []int) {
	t.Helper()
	reply := c.Do(append([]string{"BF.MEXISTS", key}, all...)...)
	if len(reply.Items) != len(all) {
		t.Fatalf("BF.MEXISTS %s: %.100v", key, reply)
	}
	for i, item := range reply.Items {
		if item.Text == "1" {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func hasAll(t *testing.T, c *testkit.Conn, key string, all []string) {
	t.Helper()
	if found := len(present(t, c, key, all)); found != len(all) {
		t.Fatalf("%s has %d of %d items", key, found, len(all))
	}
}

func addAll(c *testkit.Conn, key string, all []string) {
	c.Do(append([]string{"BF.MADD", key}, all...)...)
}

func latin1(text string) string {
	var raw []byte
	for _, r := range text {
		raw = append(raw, byte(r))
	}
	return string(raw)
}

func TestRepliesAreRedisBlooms(t *testing.T) {
	n, numbers, cases := startNode(t), regexp.MustCompile(`:\d+|#[tf]`), 0
	for line := range strings.Lines(string(testkit.SharedData(t, "bloom-replies.jsonl"))) {
		var recorded struct {
			Name  string
			Proto int
			Steps []struct {
				Cmd   []string
				Reply string
				Loose bool
			}
		}
		testkit.Must(t, json.Unmarshal([]byte(line), &recorded))
		c := n.dial()
		c.Do("HELLO", strconv.Itoa(recorded.Proto))
		for _, step := range recorded.Steps {
			for i := range step.Cmd {
				step.Cmd[i] = latin1(step.Cmd[i])
			}
			reply, err := testkit.ReadValue(bufio.NewReader(strings.NewReader(latin1(step.Reply))))
			testkit.Must(t, err)
			got, want := c.Do(step.Cmd...).String(), reply.String()
			if step.Loose {
				got, want = numbers.ReplaceAllString(got, "n"), numbers.ReplaceAllString(want, "n")
			}
			if got != want {
				t.Errorf("%s: %.60q\n got %.200s\nwant %.200s", recorded.Name, step.Cmd, got, want)
			}
		}
		cases++
	}
	if cases == 0 {
		t.Fatal("there are no cases")
	}
}

func TestFilterCommands(t *testing.T) {
	startNode(t).dial().Script(`
		BF.EXISTS f a                          -> :0
		BF.MADD f a b a                        -> [:1 :1 :0]
		bf.mexists f a c                       -> [:1 :0]
		BF.INFO f -> [+Capacity :100 +Size :… +Number of filters :1 ` +
		`+Number of items inserted :2 +Expansion rate :2]
		BF.RESERVE f 0.1 10                    -> -ERR item exists
		BF.RESERVE g 0.1 10 EXPANSON 2         -> -ERR syntax error
		BF.RESERVE g 1e-20 2 NONSCALING        -> +OK
		BF.INSERT g ITEMS a b c d              -> [:1 :1 -ERR non scaling filter is full]
		BF.RESERVE h 0.1 10 HASH SHA1          -> -ERR HASH takes only GUAVA
		BF.RESERVE h 0.9 1 HASH GUAVA          -> -ERR a filter of 0 bits…
		SET s v                                -> +OK
		BF.ADD s a                             -> -WRONGTYPE…
		BF.STATS s                             -> -WRONGTYPE…
		BF.STATS none                          -> -ERR not found
		HELLO 3                                -> {…}
		BF.MADD f a z                          -> [#f #t]
		BF.STATS f -> {$fill ,0.0… $estimated_items :3 $false_positive_rate ,… ` +
		`$layers :1 $bytes :144 $capacity :100 $items :3 … $copies :` + byBackend(t, "1", "2") + ` $copies_in_sync :1}`)
}

func TestAtMostOneClientIsToldNew(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, driver string) {
		n, all := startNode(t, driver), items("item", 20_000)
		told := make([]atomic.Int32, len(all))
		var clients sync.WaitGroup
		for client := range 6 {
			c := n.dial()
			clients.Go(func() {
				// The filter is made, and grows, under them; and some batches are too large for the quick path.
				done := 0
				for batch := range slices.Chunk(all, []int{5, 50, 500}[client%3]) {
					reply, err := c.Try(slices.Concat([]string{"BF.INSERT", "f", "ERROR", "1e-9", "ITEMS"}, batch)...)
					if err != nil || len(reply.Items) != len(batch) {
						t.Errorf("got %.100v, %v", reply, err)
						return
					}
					for i, item := range reply.Items {
						if item.Text == "1" {
							told[done+i].Add(1)
						}
					}
					done += len(batch)
				}
			})
		}
		clients.Wait()
		for i := range told {
			if count := told[i].Load(); count != 1 {
				t.Fatalf("%d clients were told that %s was new", count, all[i])
			}
		}
	})
}

func TestLimitsOfFilters(t *testing.T) {
	n := startNode(t, "--maxmemory", "10mb")
	c := n.dial()
	c.Script(`
		CONFIG GET maxmemory                   -> [$maxmemory $10485760]
		BF.RESERVE huge 0.0001 1000000000      -> -OOM the filter needs …
		EXISTS huge                            -> :0
		BF.RESERVE a 0.01 5000000              -> +OK
		BF.RESERVE b 0.01 5000000              -> -OOM…
		BF.RESERVE steep 1e-9 1000 EXPANSION 32768 -> +OK
		BF.RESERVE flat 1e-9 1 EXPANSION 1     -> +OK`)
	for key, want := range map[string]struct {
		taken   int
		refusal string
	}{"steep": {1000, "-OOM"}, "flat": {128, "-ERR the filter is full: it has the most layers, 128"}} {
		replies := c.Do(append([]string{"BF.MADD", key}, items("", 1200)...)...).Items
		expectReply(t, replies[len(replies)-1], want.refusal)
		if len(replies) != want.taken+1 {
			t.Errorf("%s took %d items", key, len(replies)-1)
		}
		hasAll(t, c, key, items("", want.taken))
	}
	c.Script(`
		DEL a                                  -> :1
		BF.RESERVE b 0.01 5000000              -> +OK`)
}

func TestMerge(t *testing.T) {
	n := startNode(t)
	c := n.dial()
	for _, key := range []string{"a", "b", "c"} {
		c.Do("BF.RESERVE", key, "0.001", "100000")
		addAll(c, key, slices.Concat(items(key, 1000), items("shared", 1000)))
	}
	c.Script(`
		BF.RESERVE small 0.001 10   -> +OK
		BF.MERGE a b small          -> -ERR cannot merge 'small': layer 0 has …
		BF.MERGE new a small        -> -ERR cannot merge 'small'…
		BF.MERGE a none             -> -ERR not found…
		EXISTS new                  -> :0
		BF.EXISTS a b1              -> :0
		BF.MERGE a a b b            -> +OK
		BF.MERGE all a c            -> +OK`)
	n.Kill()
	c = n.start().dial()
	hasAll(t, c, "all", slices.Concat(items("a", 1000), items("b", 1000), items("c", 1000)))
	a, all := c.Int("BF.CARD", "a"), c.Int("BF.CARD", "all")
	if math.Abs(float64(a-3000)) > 30 || math.Abs(float64(all-4000)) > 40 {
		t.Errorf("the merged filters count %d and %d items", a, all)
	}
}

// dump returns a filter's chunks, each as its iterator and data.
func dump(c *testkit.Conn, key string) (chunks [][]string) {
	for iterator := "0"; ; {
		chunk := texts(c.Do("BF.SCANDUMP", key, iterator))
		iterator = chunk[0]
		if iterator == "0" {
			return chunks
		}
		chunks = append(chunks, chunk)
	}
}

func load(c *testkit.Conn, key string, chunk []string) testkit.Value {
	return c.Do("BF.LOADCHUNK", key, chunk[0], chunk[1])
}

func TestHalfLoadedFilterNeverSaysNo(t *testing.T) {
	n, all := startNode(t), items("item", 1000)
	c := n.dial()
	addAll(c, "from", all)
	chunks := dump(c, "from")
	for _, i := range []int{0, 1, 0, 4, 2, 2, 1} { // It starts again, skips about, repeats, and leaves one out.
		expectReply(t, load(c, "to", chunks[i]), "+OK")
	}
	for range 2 {
		for _, request := range []string{
			"BF.EXISTS to a", "BF.MEXISTS to a", "BF.ADD to a", "BF.SCANDUMP to 0", "BF.MERGE from to",
			"BF.MERGE to from",
		} {
			c.Script(request + " -> -ERR the filter is only partly loaded…")
		}
		n.Kill()
		c = n.start().dial()
	}
	for range 2 {
		expectReply(t, load(c, "to", chunks[3]), "+OK")
	}
	hasAll(t, c, "to", all)
	if !slices.EqualFunc(dump(c, "to"), chunks, slices.Equal) {
		t.Error("the copy's dump differs")
	}
	expectReply(t, load(c, "to", chunks[0]), "-ERR received bad data: the key already holds a filter")
	expectReply(t, load(c, "to", []string{"9", strings.Repeat("\xff", 8)}), "-ERR received bad data")
	expectReply(t, load(c, "to", []string{"999999", "x"}), "-ERR invalid offset")
	expectReply(t, load(c, "to", []string{"-9223372036854775808", "x"}), "-ERR received bad data")
	expectReply(t, load(c, "other", []string{"1", "nonsense"}), "-ERR received bad data")
	expectReply(t, load(c, "other", chunks[1]), "-ERR not found")
}

func unhex(t *testing.T, text string) string {
	data, err := hex.DecodeString(text)
	testkit.Must(t, err)
	return string(data)
}

func TestRedisBloomDumpLoads(t *testing.T) {
	var recorded struct {
		Chunks []struct {
			Iter int
			Hex  string
		}
		FalsePositives []int `json:"probe_false_positives"`
	}
	testkit.Must(t, json.Unmarshal(testkit.SharedData(t, "redisbloom-scandump.json"), &recorded))
	n := startNode(t)
	c := n.dial()
	for _, chunk := range recorded.Chunks {
		expectReply(t, load(c, "f", []string{strconv.Itoa(chunk.Iter), unhex(t, chunk.Hex)}), "+OK")
	}
	if got := present(t, c, "f", items("other-", 10_000)); !slices.Equal(got, recorded.FalsePositives) {
		t.Errorf("the false positives are %v", got)
	}
	addAll(c, "f", items("more-", 2000))
	for _, chunk := range dump(c, "f") {
		load(c, "copy", chunk)
	}
	n.Kill()
	c = n.start().dial()
	hasAll(t, c, "copy", slices.Concat(items("item-", 200), items("more-", 2000)))
}

func TestGuavaFileBothWays(t *testing.T) {
	file := string(testkit.SharedData(t, "guava-100-0.01.bin"))
	c := startNode(t).dial()
	c.Script("BF.RESERVE built 0.01 100 HASH GUAVA -> +OK")
	addAll(c, "built", items("item-", 100))
	expectReply(t, c.Do("BF.IMPORT", "read", file), "+OK")
	for _, key := range []string{"built", "read"} {
		if c.Do("BF.EXPORT", key).Text != file || len(present(t, c, key, items("other-", 10_000))) != 134 {
			t.Errorf("%s is not bit for bit Guava's", key)
		}
		c.Script("BF.STATS " + key + " -> [$fill $0.528125 $estimated_items :103 " +
			"$false_positive_rate $0.0114592734773…]")
	}
}

func TestImportAndExportRefusals(t *testing.T) {
	const word = "\x00\x00\x00\x00\x00\x00\x00\x01"
	c := startNode(t).dial()
	expectReply(t, c.Do("BF.IMPORT", "f", "\x01\x07\x00\x00\x00\x01"+word), "+OK")
	for data, want := range map[string]string{
		"\x00\x07\x00\x00\x00\x01" + word: "it has Guava strategy 0",
		"\x01\x00\x00\x00\x00\x01" + word: "its header gives k 0",
		"\x01\x07\x7f\xff\xff\xff" + word: "its header calls for 17179869182 bytes, and it has 14",
		"\x01\x07\xff\xff\xff\xff" + word: "its header gives k 7 and -1 words",
		"\x01":                            "it is too short",
	} {
		expectReply(t, c.Do("BF.IMPORT", "g", data), "-ERR received bad data: "+want)
	}
	expectReply(t, c.Do("BF.IMPORT", "f", c.Do("BF.EXPORT", "f").Text), "-ERR item exists")
	addAll(c, "f", items("", 12)) // That is past what its size suggests.
	hasAll(t, c, "f", items("", 12))
	addAll(c, "grown", items("", 300))
	c.Script(`
		BF.EXPORT grown                     -> -ERR the filter has 2 layers, and Guava reads one…
		BF.RESERVE mixed 1e-6 10 NONSCALING -> +OK
		BF.EXPORT mixed                     -> -ERR the filter does not hash as Guava does…`)
}

package respjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/command"
)

func TestRepliesBecomeJSON(t *testing.T) {
	for reply, want := range map[string]string{
		"+OK|":                      `"OK"`,
		"$7|a\"\\\n\x01é|":          `"a\"\\\n\u0001é"`,
		"$2|\xff\x00|":              `{"$base64":"/wA="}`,
		"=6|txt:hi|":                `"hi"`,
		":9007199254740991|":        `9007199254740991`,
		":9007199254740992|":        `"9007199254740992"`,
		":-9007199254740992|":       `"-9007199254740992"`,
		"*5|_|#t|,0.5|,inf|(12|":    `[null,true,0.5,"inf","12"]`,
		"~1|*0|":                    `[[]]`,
		"%2|+a|:1|:7|%0|":           `{"a":1,"7":{}}`,
		"%2|$1|\xff|_|+$base64|+x|": `{"$base64:/w==":null,"$base64:JGJhc2U2NA==":"x"}`,
		"*2|-OOM full|-no room|": `[{"error":{"code":"OOM","message":"full"}},` +
			`{"error":{"code":"ERR","message":"no room"}}]`,
		"-TRYAGAIN not now|": `TRYAGAIN: not now`,
		"%1|*0|_|":           "UNCERTAIN: " + errKey.Error(),
	} {
		got, err := AppendReply(nil, []byte(strings.ReplaceAll(reply, "|", "\r\n")))
		if err != nil {
			got = fmt.Appendf(got, "%s: %v", command.CodeOf(err), err)
		}
		if string(got) != want {
			t.Errorf("%q became %s, not %s", reply, got, want)
		}
	}
}

func TestAnExcerptSplitsNoCharacter(t *testing.T) {
	if got, _ := AppendExcerpt(nil, []byte("$6\r\n日本\r\n"), 5); string(got) != `"日"` {
		t.Errorf("got %s", got)
	}
}

func TestWordsAreTakenExactlyOrRefused(t *testing.T) {
	for body, want := range map[string]string{
		"\uFEFF [ \"SET\", 9223372036854775807,\r\n-1.50, \"\" ]\n": `["SET" "9223372036854775807" "-1.50" ""]`,
		`[{"$base64":"/wA="},{"$base64":""}]`:                       `["\xff\x00" ""]`,
		`["\ud83d\ude00\\ud800\ufffd"]`:                             "[\"😀\\\\ud800\uFFFD\"]",
		`["\ud800"]`:                                                "not valid Unicode",
		`["\ude00\ud83d"]`:                                          "not valid Unicode",
		"[\"\xff\"]":                                                "not valid Unicode",
		`["GET",null]`:                                              "word 2",
		`[["GET"]]`:                                                 "word 1",
		`[{"$base64":"?"}]`:                                         "word 1",
		`[{"$base64":"","x":1}]`:                                    "word 1",
		`[]`:                                                        "one JSON array",
		`["PING"`:                                                   "one JSON array",
		`["PING",]`:                                                 "one JSON array",
		`["PING"]["PING"]`:                                          "one JSON array",
		`PING`:                                                      "one JSON array",
	} {
		words, err := Words([]byte(body))
		if got := fmt.Sprintf("%q %v", words, err); !strings.Contains(got, want) {
			t.Errorf("%s gave %s, not %s", body, got, want)
		}
	}
}

func FuzzTranslation(f *testing.F) {
	for _, seed := range []string{"a\"\x00", "\xff", `["a",1,{"$base64":"AA=="}]`, "%1\r\n+a\r\n*1\r\n,1\r\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if words, err := Words(data); err == nil && len(words) == 0 {
			t.Error("no words, and no error")
		}
		if text, err := AppendReply(nil, data); err == nil && !json.Valid(text) {
			t.Errorf("%s is not JSON", text)
		}
		var reply command.Reply
		reply.Array(1)
		reply.Bytes(data)
		text, _ := AppendReply(nil, reply.Buffer)
		if words, err := Words(text); err != nil || !bytes.Equal(words[0], data) {
			t.Errorf("%q came back as %q, %v", data, words, err)
		}
	})
}

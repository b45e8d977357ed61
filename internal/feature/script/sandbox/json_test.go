package sandbox

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/tidwall/redcon"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/testkit"
)

// The fake clock stands still, so only the count of memory can stop these.
func TestJSONAndBitAreMetered(t *testing.T) {
	for _, source := range []string{
		`local t = {("x"):rep(1e6)} for i = 1, 5 do t = {t, t} end cjson.encode(t)`,
		`cjson.encode(("\0"):rep(2e6))`,
		`cjson.encode_sparse_array(false, 0) cjson.encode({[2e6] = 1})`,
		`cjson.decode("[" .. ("{},"):rep(2e4) .. "1]")`,
		`cjson.decode("[" .. ("true,"):rep(3e5) .. "1]")`,
		`local s = (" "):rep(1e6) .. 1 for i = 1, 20 do cjson.decode(s) end`,
		`local s = (" "):rep(1e6) .. 1 for i = 1, 20 do bit.tobit(s) end`,
	} {
		synctest.Test(t, func(t *testing.T) {
			_, err := runIn3(t, source)
			if err == nil || !strings.HasSuffix(err.Error(), errTooLarge.Error()) {
				t.Errorf("%s gave %v", source, err)
			}
		})
	}
}

func TestJSONSettingsEndWithTheirScript(t *testing.T) {
	for range 2 {
		got, err := runIn3(t, `local text = cjson.encode(1/3) cjson.encode_number_precision(2) return text`)
		testkit.Must(t, err)
		testkit.Equal(t, got, "$16|0.33333333333333|")
	}
}

// FuzzJSON wants no panic, and what it writes to be JSON. Where encoding/json reads a string, it must read the same.
func FuzzJSON(f *testing.F) {
	seeds := []string{`{"a":[1,-2.5e3,null,true]}`, `"\ud83d\ude00\n"`, `"\ud83d`, `[0x1p, +inf]`, `"\`, "-"}
	for _, seed := range seeds {
		f.Add(seed)
	}
	script, err := Compile([]byte(`return cjson.encode(cjson.decode(ARGV[1]))`))
	testkit.Must(f, err)
	f.Fuzz(func(t *testing.T, text string) {
		reply := new(command.Reply)
		_, err := script.Run(Request{Args: [][]byte{[]byte(text)}, Reply: reply}, time.Now())
		if err != nil {
			if strings.Contains(err.Error(), "runtime error") {
				t.Fatal(err)
			}
			return
		}
		_, written := redcon.ReadNextRESP(reply.Buffer)
		var got, want string
		isString := utf8.ValidString(text) && json.Unmarshal([]byte(text), &want) == nil
		if !json.Valid(written.Data) || isString && (json.Unmarshal(written.Data, &got) != nil || got != want) {
			t.Fatalf("%q became %q", text, written.Data)
		}
	})
}

func FuzzShebang(f *testing.F) {
	f.Add("#!lua flags=no-writes,allow-oom\r\nreturn 1")
	f.Add("#!\n")
	f.Fuzz(func(t *testing.T, source string) {
		code, _, err := readShebang(source)
		keepsLines := strings.Count(code, "\n") == strings.Count(source, "\n")
		if err == nil && (!strings.HasSuffix(source, code) || !keepsLines) {
			t.Fatalf("%q became %q", source, code)
		}
	})
}

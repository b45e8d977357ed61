package sandbox

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/command"
)

// No pattern may trip the matcher up, and one that has been escaped finds just what a plain search does.
func FuzzPattern(f *testing.F) {
	s, err := Compile([]byte(`
		local text, pattern = ARGV[1], ARGV[2]
		for _, use in ipairs{string.find, string.match, function() return text:gsub(pattern, "%0%1") end} do
			local ok, why = pcall(use, text, pattern)
			if not ok and why:find("runtime error", 1, true) then return why end
		end
		return text:find((pattern:gsub("[%^%$%(%)%%%.%[%]%*%+%-%?]", "%%%0"))) or 0`))
	if err != nil {
		f.Fatal(err)
	}
	for _, pattern := range []string{"", "b", "^(a*)()(.-)%1$", "%b()", "%f[%w]%a+", "[^%d-z]?[]]", "(", "%", "[a"} {
		f.Add("a(ab) 1]", pattern)
	}
	f.Fuzz(func(t *testing.T, text, pattern string) {
		var reply command.Reply
		_, err := s.Run(Request{Args: [][]byte{[]byte(text), []byte(pattern)}, Reply: &reply}, time.Now())
		if err != nil {
			if !strings.Contains(err.Error(), "the script was stopped") {
				t.Fatal(err)
			}
		} else if want := ":" + strconv.Itoa(strings.Index(text, pattern)+1) + "\r\n"; string(reply.Buffer) != want {
			t.Fatalf("got %q; want %q", reply.Buffer, want)
		}
	})
}

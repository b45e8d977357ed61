package peer

import (
	"bufio"
	"bytes"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

var someReplies = []string{
	":1\r\n", "#t\r\n", "$-1\r\n", "$4\r\n\r\n*1\r\n", "*2\r\n:1\r\n-ERR full\r\n", "%1\r\n+a\r\n*0\r\n",
}

func TestRepliesAreReadOneAtATime(t *testing.T) {
	from := bufio.NewReader(strings.NewReader(strings.Join(someReplies, "")))
	for _, want := range someReplies {
		got, err := readReply(from, nil)
		testkit.Must(t, err)
		testkit.Equal(t, string(got), want)
	}
}

func FuzzReadReply(f *testing.F) {
	for _, reply := range someReplies {
		f.Add([]byte(reply))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := readReply(bufio.NewReader(bytes.NewReader(data)), nil)
		if err == nil && !bytes.HasPrefix(data, got) {
			t.Errorf("%q is read as %q", data, got)
		}
	})
}

package server

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestProtocolErrorsCloseTheConnection(t *testing.T) {
	onBothDrivers(t, Options{}, func(_ *testing.T, f *fixture) {
		for input, want := range map[string]string{
			"*1\r\n$9223372036854775807\r\n":    "invalid bulk length: the limit is 67108864 bytes an argument",
			"*1\r\n$9223372036854775808\r\n":    "invalid bulk length",
			"*9223372036854775807\r\n":          "invalid multibulk length: the limit is 1048576 arguments",
			"*1048577\r\n":                      "invalid multibulk length…",
			"*1\r\n$67108865\r\n":               "invalid bulk length…",
			"*1\r\n$4000000000\r\n" + bulk(mib): "invalid bulk length…",
			"*1\r\n$-2\r\n":                     "invalid bulk length",
			"*1\r\n$x\r\n":                      "invalid bulk length",
			"*" + strings.Repeat("1", 100):      "invalid multibulk length",
			"*1\r\n:1\r\n":                      "expected '$', got ':'",
			"*1\r\n$2\r\nPING\r\n":              "an argument is longer than its stated length",
			bulk(70_000):                        "too big inline request",
			"ECHO \"open\r\n":                   "unbalanced quotes in request",
			"ECHO 'closed'early\r\nCOUNT\r\n":   "unbalanced quotes in request",
		} {
			c := f.dial()
			c.Send("PING\r\nPING\r\n" + input)
			c.Expect("+PONG", "+PONG", "-ERR Protocol error: "+want)
			c.ExpectEnd()
		}
	})
}

func TestEmptyRequestsAreIgnored(t *testing.T) {
	onBothDrivers(t, Options{}, func(_ *testing.T, f *fixture) {
		c := f.dial()
		c.Send("*0\r\n*-1\r\n\r\n\n  \t\r\nPING\n")
		c.Expect("+PONG")
	})
}

func TestInlineQuotingIsRedis(t *testing.T) {
	onBothDrivers(t, Options{}, func(_ *testing.T, f *fixture) {
		c := f.dial()
		for line, want := range map[string]string{
			`ECHO "\x41"`:             "$A",
			`ECHO 'a\nb'`:             `$a\nb`,
			`ECHO "a\nb\"\xZZ"`:       "$a\nb\"xZZ",
			`ECHO 'it\'s'`:            "$it's",
			"ECHO\ttabbed":            "$tabbed",
			`ECHO a"b c"`:             "$ab c",
			`ECHO ""`:                 "$",
			"\xef\xbb\xbf  echo bom ": "$bom",
		} {
			c.Send(line + "\r\n")
			c.Expect(want)
		}
	})
}

func TestNothingRunsAfterQuitOrHTTP(t *testing.T) {
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		for input, replies := range map[string][]string{
			"QUIT\r\nCOUNT\r\n":                      {"+OK"},
			"POST / HTTP/1.1\r\n\r\nCOUNT\r\n":       nil,
			"PUT / HTTP/1.1\r\nhost: x\r\nCOUNT\r\n": {"-ERR unknown command 'PUT'…"},
		} {
			c := f.dial()
			c.Send(input)
			c.Expect(replies...)
			c.ExpectEnd()
		}
		if f.counted.Load() != 0 {
			t.Error("COUNT ran")
		}
	})
}

func TestRequestsAtTheLimits(t *testing.T) {
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		if echoed := c.Do("ECHO", bulk(64*mib)); len(echoed.Text) != 64*mib {
			t.Errorf("the largest argument came back as %.100v", echoed)
		}
		c.Send("*1048576\r\n$5\r\nWORDS\r\n" + strings.Repeat("$1\r\na\r\n", 1<<20-1))
		c.Send("WORDS " + strings.Repeat("a ", 32_000) + "\r\n")
		c.Expect(":1048575", ":32000")
		c.Send(fmt.Sprintf("*3\r\n$5\r\nWORDS\r\n$%d\r\n%s\r\n$%[1]d\r\n", 50*mib, bulk(50*mib)))
		c.Expect("-ERR Protocol error: invalid request length…")
	})
}

func TestHalfClosedClientIsAnswered(t *testing.T) {
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		c.Send(strings.Repeat("PING\r\n", 10_000) + "MULTI\r\nCOUNT\r\nEXEC\r\n*1\r\n$4\r\nPI")
		testkit.Must(t, c.Conn.(*net.TCPConn).CloseWrite())
		c.Expect(slices.Repeat([]string{"+PONG"}, 10_000)...)
		c.Expect("+OK", "+QUEUED", "[:1]")
		c.ExpectEnd()
	})
}

func TestPanicClosesOnlyItsConnection(t *testing.T) {
	onBothDrivers(t, Options{}, func(_ *testing.T, f *fixture) {
		other := f.dial()
		for input, replies := range map[string][]string{
			"PING\r\nPANIC\r\nCOUNT\r\n":          {"+PONG", "-ERR internal error…"},
			"MULTI\r\nPANIC\r\nEXEC\r\nCOUNT\r\n": {"+OK", "+QUEUED", "-ERR internal error…"},
		} {
			c := f.dial()
			c.Send(input)
			c.Expect(replies...)
			c.ExpectEnd()
		}
		other.Script("COUNT -> :1")
	})
}

package testkit

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Patience is how long a test waits for what should happen, before it calls it a hang.
const Patience = time.Minute

// A Conn is a bare connection to a server. Its methods fail the test, unless they return an error.
type Conn struct {
	net.Conn
	t      testing.TB
	reader *bufio.Reader
}

// Dial connects over TCP, until the test ends.
func Dial(t testing.TB, address string) *Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	Must(t, err)
	return Wrap(t, conn)
}

// Wrap uses a connection that is already open, until the test ends.
func Wrap(t testing.TB, conn net.Conn) *Conn {
	t.Cleanup(func() { _ = conn.Close() })
	return &Conn{Conn: conn, t: t, reader: bufio.NewReader(conn)}
}

// Request encodes a command.
func Request(words ...string) string {
	var request strings.Builder
	fmt.Fprintf(&request, "*%d\r\n", len(words))
	for _, word := range words {
		fmt.Fprintf(&request, "$%d\r\n%s\r\n", len(word), word)
	}
	return request.String()
}

// TrySend writes raw bytes.
func (c *Conn) TrySend(raw string) error {
	_ = c.SetWriteDeadline(time.Now().Add(Patience)) // The write reports a closed connection.
	_, err := io.WriteString(c.Conn, raw)
	return err
}

// TryReceive reads a reply.
func (c *Conn) TryReceive() (Value, error) {
	if c.reader.Buffered() == 0 {
		_ = c.SetReadDeadline(time.Now().Add(Patience))
	}
	return ReadValue(c.reader)
}

// Try sends a command and reads its reply.
func (c *Conn) Try(words ...string) (Value, error) {
	if err := c.TrySend(Request(words...)); err != nil {
		return Value{}, err
	}
	return c.TryReceive()
}

// Send writes raw bytes.
func (c *Conn) Send(raw string) {
	c.t.Helper()
	Must(c.t, c.TrySend(raw))
}

// Receive reads a reply.
func (c *Conn) Receive() Value {
	v, err := c.TryReceive()
	if err != nil {
		c.t.Helper()
		c.t.Fatalf("reading a reply: %v", err)
	}
	return v
}

// Do sends a command and reads its reply.
func (c *Conn) Do(words ...string) Value {
	c.t.Helper()
	c.Send(Request(words...))
	return c.Receive()
}

// Int runs a command whose reply is a number, of either type.
func (c *Conn) Int(words ...string) int64 {
	c.t.Helper()
	reply := c.Do(words...)
	n, err := strconv.ParseInt(reply.Text, 10, 64)
	if err != nil {
		c.t.Fatalf("%q: got %v; want a number", words, reply)
	}
	return n
}

// Expect reads a reply for each pattern, as [Value.String] writes it, where … stands for any text.
func (c *Conn) Expect(patterns ...string) {
	c.t.Helper()
	for _, pattern := range patterns {
		if got := c.Receive().String(); !matches(pattern, got) {
			c.t.Fatalf("got %.300q; want %.300q", got, pattern)
		}
	}
}

// Script runs lines of "COMMAND args -> pattern".
func (c *Conn) Script(script string) {
	c.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		request, pattern, isCommand := strings.Cut(line, "->")
		if !isCommand && strings.TrimSpace(line) == "" {
			continue
		}
		if got := c.Do(strings.Fields(request)...).String(); !matches(strings.TrimSpace(pattern), got) {
			c.t.Errorf("%s\n\tgot %q", strings.TrimSpace(line), got)
		}
	}
}

// ExpectEnd checks that the server closes the connection in good order, with nothing more to say.
func (c *Conn) ExpectEnd() {
	c.t.Helper()
	if v, err := c.TryReceive(); !errors.Is(err, io.EOF) {
		c.t.Fatalf("got %.300v, %v; want the end of the connection", v, err)
	}
}

// Info returns one field of INFO.
func (c *Conn) Info(name string) string {
	c.t.Helper()
	_, rest, found := strings.Cut(c.Do("INFO").Text, "\r\n"+name+":")
	if !found {
		c.t.Fatalf("INFO has no %s", name)
	}
	value, _, _ := strings.Cut(rest, "\r\n")
	return value
}

func matches(pattern, text string) bool {
	if !strings.Contains(pattern, "…") {
		return pattern == text
	}
	expression := strings.ReplaceAll(regexp.QuoteMeta(pattern), "…", ".*")
	return regexp.MustCompile("(?s)^" + expression + "$").MatchString(text)
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

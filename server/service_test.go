package server

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/testkit"
)

// lineProtocol runs each line as a command. It then closes the connection, unless the line ends with a space.
type lineProtocol struct{}

func (lineProtocol) Frame(_ command.Conn, input []byte, isLast bool) (int, error) {
	size := bytes.IndexByte(input, '\n') + 1
	if size == 0 && isLast {
		return 0, command.Errorf("cut short")
	}
	return size, nil
}

func (lineProtocol) Answer(conn command.Conn, request []byte) error {
	reply, err := conn.Call(command.Login{}, bytes.Fields(request))
	if err == nil {
		conn.Write(fmt.Appendf(nil, "(%s)", bytes.TrimSpace(reply)))
	}
	if err == nil && !bytes.HasSuffix(request, []byte(" \n")) {
		conn.Quit()
	}
	return err
}

func (lineProtocol) Refuse(output []byte, err error) []byte {
	return fmt.Appendf(output, "refused: %s %v", command.CodeOf(err), err)
}

// A verdictLog is flushed with the error that it is given, and is never quick.
type verdictLog struct {
	verdicts chan error
	flushing atomic.Bool
}

func (*verdictLog) IsQuick(uint64) bool { return false }

func (l *verdictLog) Flush(uint64) error {
	l.flushing.Store(true)
	defer l.flushing.Store(false)
	return <-l.verdicts
}

func (l *verdictLog) family() command.Family {
	return command.Family{Specs: []command.Spec{{Name: "WRITE", Run: func(call *command.Call) error {
		call.After(l, 1)
		call.Reply.OK()
		return nil
	}}}}
}

func serveLines(
	t *testing.T, options Options, timeout time.Duration, wrap func(net.Listener) net.Listener,
) (*Server, string) {
	options.Logger = testkit.Quiet
	srv, err := New(options)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, srv.Shutdown(context.WithoutCancel(t.Context()))) })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	newProtocol := func() command.Protocol { return lineProtocol{} }
	service := &command.Service{NewProtocol: newProtocol, RequestTimeout: timeout, IdleTimeout: timeout}
	srv.ServeProtocol(wrap(listener), service)
	return srv, listener.Addr().String()
}

func expectRest(t *testing.T, c *testkit.Conn, want string) {
	t.Helper()
	testkit.Must(t, c.SetDeadline(time.Now().Add(testkit.Patience)))
	got, err := io.ReadAll(c.Conn)
	if err != nil || !strings.HasPrefix(string(got), want) || want == "" && len(got) > 0 {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestOtherCallersGetOnlyDurableReplies(t *testing.T) {
	for loops := range 2 {
		log := &verdictLog{verdicts: make(chan error, 1)}
		options := Options{EventLoops: loops, Families: []command.Family{log.family()}}
		srv, address := serveLines(t, options, time.Hour, asItIs)
		verdicts := map[string]error{"(+OK)": nil, "refused: UNCERTAIN": command.Uncertain.Errorf("no disk")}
		for want, verdict := range verdicts {
			c := testkit.Dial(t, address)
			c.Send("WRITE\n")
			testkit.Eventually(t, "the reply waits for its log", log.flushing.Load)
			log.verdicts <- verdict
			expectRest(t, c, want)

			log.verdicts <- verdict
			reply, err := srv.Caller(t.Context()).Call(command.Login{}, [][]byte{[]byte("WRITE")})
			if (err == nil) != (verdict == nil) {
				t.Fatalf("with a log that said %v, a caller got %q, %v", verdict, reply, err)
			}
		}
	}
}

func TestAServiceDoesNotWaitForEver(t *testing.T) {
	for loops := range 2 {
		_, address := serveLines(t, Options{EventLoops: loops}, 20*time.Millisecond, asItIs)
		expectRest(t, testkit.Dial(t, address), "")
		slow := testkit.Dial(t, address)
		slow.Send("PI")
		testkit.Must(t, slow.SetDeadline(time.Now().Add(testkit.Patience)))
		got, err := io.ReadAll(slow.Conn)
		if err != nil || len(got) > 0 && !strings.Contains(string(got), "cut short") {
			t.Errorf("an unfinished request got %q, %v", got, err)
		}
	}
}

func TestAServiceIsGuardedAsTheMainPortIs(t *testing.T) {
	_, address := serveLines(t, Options{ProtectedMode: true}, time.Hour, asRemote)
	expectRest(t, testkit.Dial(t, address), "refused: DENIED")

	_, address = serveLines(t, Options{MaxClients: 1}, time.Hour, asItIs)
	testkit.Dial(t, address)
	expectRest(t, testkit.Dial(t, address), "refused: ERR max number of clients")
}

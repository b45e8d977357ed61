package server

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fixture is a server with a few commands that misbehave on request.
type fixture struct {
	*Server
	t       *testing.T
	address string
	counted atomic.Int64
	release chan struct{} // ends one WAIT
	hangups atomic.Int64
}

// onBothDrivers runs a test under the event loop, and under a goroutine a connection.
func onBothDrivers(t *testing.T, options Options, test func(t *testing.T, f *fixture)) {
	t.Helper()
	for name, loops := range map[string]int{"loop": 1, "stream": 0} {
		t.Run(name, func(t *testing.T) {
			options.EventLoops = loops
			test(t, newFixture(t, options, asItIs))
		})
	}
}

// asItIs and asRemote wrap a test's listener.
func asItIs(l net.Listener) net.Listener   { return l }
func asRemote(l net.Listener) net.Listener { return remoteListener{l} }

// A remoteListener makes its clients seem to come from another machine.
type remoteListener struct{ net.Listener }

type remoteConn struct{ *net.TCPConn }

func (remoteConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)} }

func (l remoteListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return remoteConn{conn.(*net.TCPConn)}, nil
}

func newFixture(t *testing.T, options Options, wrap func(net.Listener) net.Listener) *fixture {
	f := &fixture{t: t, release: make(chan struct{})}
	options.Families, options.Logger = []command.Family{f.commands()}, testkit.Quiet
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	f.Server, err = New(options)
	testkit.Must(t, err)
	f.address = listener.Addr().String()
	f.Serve(wrap(listener))
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
		defer cancel()
		testkit.Must(t, f.Shutdown(ctx))
		if used := f.budget.used.Load(); used != 0 {
			t.Errorf("%d bytes of the budget were never given back", used)
		}
	})
	return f
}

func (f *fixture) commands() command.Family {
	words := &command.Arg{Name: "word", Multiple: true}
	size := &command.Arg{Name: "size", Kind: command.Integer}
	return command.Family{Group: "test", Specs: []command.Spec{
		{Name: "COUNT", Run: func(call *command.Call) error {
			call.Reply.Int(f.counted.Add(1))
			return nil
		}},
		{Name: "WORDS", Args: []*command.Arg{words}, Run: func(call *command.Call) error {
			call.Reply.Int(int64(len(call.List(words))))
			return nil
		}},
		{Name: "BIG", Args: []*command.Arg{size}, Run: func(call *command.Call) error {
			f.counted.Add(1)
			return echo(call, make([]byte, call.Int(size)))
		}},
		{Name: "PANIC", Run: func(call *command.Call) error {
			call.Reply.Array(2)
			panic("on request")
		}},
		{Name: "HOG", Run: func(call *command.Call) error { // It waits without having blocked.
			f.counted.Add(1)
			<-f.release
			call.Reply.OK()
			return nil
		}},
		{Name: "WAIT", Args: []*command.Arg{optionalMessageArg}, Run: f.wait},
	}}
}

func (f *fixture) wait(call *command.Call) error {
	if _, err := call.Block(); err != nil {
		return err
	}
	select {
	case <-f.release:
		return ping(call)
	case <-call.Hangup():
		f.hangups.Add(1)
		return command.Errorf("hung up")
	}
}

func (f *fixture) dial() *testkit.Conn {
	f.t.Helper()
	return testkit.Dial(f.t, f.address)
}

func (f *fixture) awaitBlocked() {
	f.t.Helper()
	testkit.Eventually(f.t, "a command blocks", func() bool { return f.stats.blocked.Load() == 1 })
}

func (f *fixture) awaitClients(count int) {
	f.t.Helper()
	testkit.Eventually(f.t, "the connections settle", func() bool { return f.sessionCount() == count })
}

func bulk(size int) string { return strings.Repeat("x", size) }

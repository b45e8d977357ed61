// Package transacttest serves a feature's commands from memory, for its tests.
// Nothing in it uses the disk or the network, so it works on synctest's clock.
package transacttest

import (
	"context"
	"net"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/transact"
	"github.com/nextid-project/nextid/server"
)

// A Server lasts until its test ends.
type Server struct {
	Runner *transact.Runner

	t        testing.TB
	commands *command.Registry
	pipes    pipes
}

// New returns a Server on an empty keyspace. Make the features on its Runner, and then call Start.
func New(t testing.TB) *Server {
	c := clock.New(clock.Machine{})
	c.Resume(clock.Reading{})
	keys := keyspace.New(keyspace.Options{Engine: enginetest.Local(t, c), Clock: c, Logger: testkit.Quiet})
	return On(t, transact.New(transact.Options{Keys: keys}))
}

// On is New for a Runner that the test has set up.
func On(t testing.TB, runner *transact.Runner) *Server {
	return &Server{Runner: runner, t: t, pipes: pipes{conns: make(chan net.Conn)}}
}

// HoldCommits keeps all that is written from becoming durable until release is called. It needs a synctest bubble.
func (s *Server) HoldCommits() (release func()) {
	b := make(barrier)
	go func() {
		_ = s.Runner.Keys.Engine.Update(context.Background(), func(tx *engine.Tx) error {
			tx.Put("barrier", nil)
			tx.SyncFirst(b)
			return nil
		})
	}()
	synctest.Wait()
	return func() {
		close(b)
		synctest.Wait()
	}
}

// A barrier is an [engine.Syncer] that waits until it is closed.
type barrier chan struct{}

func (b barrier) Persist() error {
	<-b
	return nil
}

// Start serves some commands, besides the server's own.
func (s *Server) Start(families ...command.Family) {
	testkit.Must(s.t, <-s.Runner.Keys.Load(s.t.Context(), func(string, keyspace.Record) {}))
	s.Serve(families...)
}

// Serve is Start for a keyspace whose loading has begun.
func (s *Server) Serve(families ...command.Family) {
	t, keys := s.t, s.Runner.Keys
	keys.Start()
	srv, err := server.New(server.Options{Families: families, Transactor: s.Runner, Logger: testkit.Quiet})
	testkit.Must(t, err)
	srv.Serve(&s.pipes)
	s.commands = srv.Commands()
	t.Cleanup(func() {
		testkit.Must(t, srv.Shutdown(context.Background()))
		testkit.Must(t, keys.Close())
	})
}

// Dial opens a connection.
func (s *Server) Dial() *testkit.Conn {
	ours, theirs := net.Pipe()
	s.pipes.conns <- pipe{theirs}
	return testkit.Wrap(s.t, ours)
}

// OnLoop returns a function that runs a request as an event loop would, so it fails with
// [command.ErrMustBlock] if the command would leave. Its reply is valid until the next run.
func (s *Server) OnLoop(words ...string) func() (reply []byte, err error) {
	var request [][]byte
	for _, word := range words {
		request = append(request, []byte(word))
	}
	cmd, err := s.commands.Resolve(request)
	testkit.Must(s.t, err)
	client := new(loopClient)
	call := &command.Call{Client: client, Reply: new(command.Reply)}
	return func() ([]byte, error) {
		call.Reply.Truncate(0)
		err := call.Run(cmd, request)
		if client.log != nil {
			testkit.Must(s.t, client.log.Flush(client.position))
		}
		return call.Reply.Buffer, err
	}
}

// A loopClient has only the methods that a command may use without blocking.
type loopClient struct {
	command.Client
	log      command.Log
	position uint64
}

func (*loopClient) Block() (context.Context, error)          { return nil, command.ErrMustBlock }
func (*loopClient) User() *command.User                      { return nil }
func (*loopClient) Reserve(int) error                        { return nil }
func (*loopClient) Repeats() int                             { return 0 }
func (c *loopClient) After(log command.Log, position uint64) { c.log, c.position = log, position }

// A pipe does not wait for a reader of nothing, which is what redcon writes as it hands a connection over.
type pipe struct{ net.Conn }

func (p pipe) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	return p.Conn.Write(data)
}

// pipes is a [net.Listener].
type pipes struct {
	conns   chan net.Conn
	closing sync.Once
}

func (p *pipes) Accept() (net.Conn, error) {
	conn, isOpen := <-p.conns
	if !isOpen {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (p *pipes) Close() error {
	p.closing.Do(func() { close(p.conns) })
	return nil
}

func (*pipes) Addr() net.Addr { return &net.UnixAddr{Net: "unix"} }

// Package server speaks the Redis protocol: it accepts connections, frames
// requests, and runs the commands that it is given. It knows no feature.
package server

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nextid-project/nextid/internal/acl"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/pubsub"
)

// Options set up a Server.
type Options struct {
	// Families are served along with the connection and server commands.
	Families []command.Family
	// Transactor runs the part of an EXEC that uses durable state. It is needed if any command does.
	Transactor command.Transactor
	// SentinelName, if set, makes this the port of a Redis Sentinel, whose master has that name.
	SentinelName string
	// Broker has the subscriptions of this Server's clients. It defaults to one that nobody publishes to.
	Broker *pubsub.Broker
	// Password, if set, must be given with AUTH or HELLO.
	Password string
	// Users, if set, takes the place of Password. LoadUsers, if set, is ACL LOAD, and calls [Server.SetUsers].
	Users     *acl.Users
	LoadUsers func() error
	// SlowLog is off if it is zero.
	SlowLog SlowLog
	// PeerPassword, if set, is the one with which the other servers of a cluster log in.
	PeerPassword string
	// ProtectedMode refuses clients on other machines while there is no password.
	ProtectedMode bool
	// MaxClients defaults to 10,000.
	MaxClients int
	// BufferBytes is the budget that all connections' buffers share. It defaults to 512 MiB.
	BufferBytes int64
	// StallTimeout closes a connection that holds buffers and makes no progress. It defaults to a minute.
	StallTimeout time.Duration
	// EventLoops is the number of pairs of epoll loops. With none, with TLS, and on
	// systems other than Linux, each connection has a goroutine instead.
	EventLoops int
	// BusyPoll is how long a busy event loop looks for more work before it sleeps.
	BusyPoll time.Duration
	// Version is shown by INFO, and Settings by CONFIG GET.
	Version  string
	Settings map[string]string
	// Logger defaults to [slog.Default]. Metrics may be nil.
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// A Server serves any number of listeners.
type Server struct {
	options  Options
	registry *command.Registry
	log      *slog.Logger
	started  time.Time
	budget   budget
	stats    stats
	users    atomic.Pointer[acl.Users]
	settings atomic.Pointer[map[string]string]
	denials  denialLog
	slowLog  *slowLog
	loops    []*loop

	refusals     chan struct{} // bounds the goroutines that turn clients away
	warnedOfHTTP atomic.Bool
	open         atomic.Int64 // the number of sessions, for those who do not take mu

	mu        sync.Mutex
	listeners []net.Listener
	sessions  map[uint64]*session
	stopping  bool
	accepting sync.WaitGroup
	serving   sync.WaitGroup
}

// New returns a Server with no listeners yet. End it with [Server.Shutdown].
func New(options Options) (*Server, error) {
	options.MaxClients = cmp.Or(options.MaxClients, 10_000)
	options.StallTimeout = cmp.Or(options.StallTimeout, time.Minute)
	options.Broker = cmp.Or(options.Broker, pubsub.NewBroker())
	srv := &Server{
		options:  options,
		log:      cmp.Or(options.Logger, slog.Default()),
		started:  time.Now(),
		budget:   budget{limit: cmp.Or(options.BufferBytes, 512*mib)},
		refusals: make(chan struct{}, 32),
		sessions: map[uint64]*session{},
		slowLog:  newSlowLog(options.SlowLog),
	}
	srv.registry = command.NewRegistry(slices.Concat(options.Families, srv.ownFamilies())...)
	if err := srv.SetUsers(cmp.Or(options.Users, acl.WithPassword(options.Password))); err != nil {
		return nil, err
	}
	srv.SetSettings(options.Settings)
	srv.stats.commands = make([]commandStats, len(srv.registry.All()))
	srv.registerMetrics(options.Metrics)

	var err error
	if srv.loops, err = startLoops(options); err != nil {
		return nil, err
	}
	return srv, nil
}

// Commands returns all the commands that the Server answers.
func (srv *Server) Commands() *command.Registry { return srv.registry }

// SetSettings replaces what CONFIG GET shows.
func (srv *Server) SetSettings(settings map[string]string) { srv.settings.Store(&settings) }

// Shutdown closes the listeners, answers the requests already received, and
// closes each connection. If ctx ends first, it cuts the rest off and returns ctx's error.
func (srv *Server) Shutdown(ctx context.Context) error {
	srv.mu.Lock()
	listeners, again := srv.listeners, srv.stopping
	srv.stopping = true
	srv.mu.Unlock()
	if again {
		return nil
	}
	for _, listener := range listeners {
		_ = listener.Close() // It is of no further use either way.
	}
	srv.accepting.Wait()

	for _, s := range srv.allSessions() {
		s.wire.drain()
	}
	cancelCutOff := context.AfterFunc(ctx, func() {
		for _, s := range srv.allSessions() {
			s.cancel()
			s.wire.abort()
		}
	})
	srv.serving.Wait()
	for _, l := range srv.loops {
		l.stop()
	}
	if !cancelCutOff() {
		return ctx.Err()
	}
	return nil
}

// uptime is the server's monotonic clock.
func (srv *Server) uptime() time.Duration { return time.Since(srv.started) }

// newSession returns nil if the server is full.
func (srv *Server) newSession(conn net.Conn, service *command.Service) *session {
	s := &session{server: srv, hangup: make(chan struct{})}
	s.remote, s.local, s.connected = conn.RemoteAddr().String(), conn.LocalAddr().String(), srv.uptime()
	s.labels.protocol = 2
	s.logOut()
	s.speak(service)
	s.inbox.budget, s.meter.server = &srv.budget, srv
	s.call = command.Call{Client: s, Reply: &s.reply}

	srv.mu.Lock()
	defer srv.mu.Unlock()
	if len(srv.sessions) >= srv.options.MaxClients {
		return nil
	}
	s.id = srv.stats.accepted.Add(1)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	srv.sessions[s.id] = s
	srv.open.Add(1)
	srv.serving.Add(1)
	return s
}

func (srv *Server) forget(s *session) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	delete(srv.sessions, s.id)
	srv.open.Add(-1)
	srv.serving.Done()
}

func (srv *Server) sessionCount() int { return int(srv.open.Load()) }

func (srv *Server) allSessions() []*session {
	srv.mu.Lock()
	sessions := slices.Collect(maps.Values(srv.sessions))
	srv.mu.Unlock()
	slices.SortFunc(sessions, func(a, b *session) int { return cmp.Compare(a.id, b.id) })
	return sessions
}

func (srv *Server) warnOfHTTP(s *session) {
	if !srv.warnedOfHTTP.Swap(true) {
		srv.log.Warn("closed a connection that sent HTTP to the Redis port; later ones are not logged",
			"client", s.remote)
	}
}

func (srv *Server) noteStall(s *session) {
	srv.stats.stalls.Add(1)
	srv.log.Warn("closed a connection that made no progress", "client", s.remote, "after", srv.options.StallTimeout)
}

package etcdchild

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcdtransport "go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/config"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/features"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/nextid-project/nextid/internal/cluster/transport"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// drainTimeout is how long a stop waits for requests that are under way. Watches never end by themselves.
	drainTimeout = 200 * time.Millisecond
	promotedPoll = 20 * time.Millisecond
)

var errRemoved = errors.New("the member has been removed from its cluster")

// A member is the state of the child process.
type member struct {
	spec    Spec
	address atomic.Pointer[string]
	server  atomic.Pointer[etcdserver.EtcdServer]
	serves  atomic.Bool
	changed syncx.Signal
}

// Serve is the child's main function.
func Serve() error {
	// A service manager signals all of a service's processes, but the parent needs etcd until it has stopped.
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	m := &member{changed: syncx.NewSignal()}
	orders := json.NewDecoder(os.Stdin)
	if err := orders.Decode(&m.spec); err != nil {
		return fmt.Errorf("only a server with --cluster may run this: %w", err)
	}
	stop := syncx.NewSignal()
	go func() {
		for orders.Decode(new(struct{})) == nil {
			stop.Send()
		}
		os.Exit(1) // The parent is gone. etcd loses nothing in a crash.
	}()
	go m.report()
	return m.run(stop)
}

func (m *member) run(stop syncx.Signal) error {
	key, err := transport.NewKey(m.spec.Secret)
	if err != nil {
		return err
	}
	settings, err := m.spec.settings(key)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server, err := etcdserver.NewServer(settings)
	if err != nil {
		return err
	}
	port := transport.Serve(listener, key)
	port.SetCluster(m.spec.Cluster)
	peers := &http.Server{
		Handler: etcdhttp.NewPeerHandler(settings.Logger, server), ErrorLog: log.New(io.Discard, "", 0),
	}
	allowPings := grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second})
	clients := v3rpc.Server(server, nil, refuseOnceRemoved(server), allowPings)
	fromPeers, failures := port.Listen(transport.Raft), make(chan error, 2)
	server.Start()
	m.address.Store(new(listener.Addr().String()))
	m.server.Store(server)
	m.changed.Send()
	go func() { failures <- peers.Serve(fromPeers) }()
	go func() { failures <- m.serveClients(server, clients, port) }()

	select {
	case err := <-failures:
		return err
	case <-server.StoppingNotify(): // etcd stops by itself for no other reason.
		return errors.Join(errRemoved, json.NewEncoder(os.Stdout).Encode(Report{IsRemoved: true}))
	case <-stop:
	}
	time.AfterFunc(drainTimeout, clients.Stop)
	clients.GracefulStop()
	server.Stop() // A leader first hands over.
	return nil
}

// refuseOnceRemoved covers the second in which a removed member still runs. etcd would panic if asked for its status.
func refuseOnceRemoved(server *etcdserver.EtcdServer) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if !server.IsMemberExist(server.MemberID()) {
			return nil, rpctypes.ErrGRPCStopped
		}
		return handle(ctx, request)
	}
}

// serveClients waits until the member votes, since a learner would fail their requests.
func (m *member) serveClients(server *etcdserver.EtcdServer, clients *grpc.Server, port *transport.Port) error {
	<-server.ReadyNotify()
	for !server.IsMemberExist(server.MemberID()) || server.IsLearner() {
		time.Sleep(promotedPoll)
	}
	listener := port.Listen(transport.Etcd)
	m.serves.Store(true)
	m.changed.Send()
	return clients.Serve(listener)
}

func (m *member) report() {
	reports := json.NewEncoder(os.Stdout)
	for {
		var r Report
		if server := m.server.Load(); server != nil {
			id := server.MemberID()
			r = Report{
				Address: *m.address.Load(), MemberID: uint64(id), Serves: m.serves.Load(), Leads: server.Leader() == id,
			}
		}
		_ = reports.Encode(r) // It fails only if the parent is gone.
		select {
		case <-m.changed:
		case <-time.After(reportPeriod):
		}
	}
}

// settings are etcd's own defaults, except where a comment says otherwise.
func (s Spec) settings(key *transport.Key) (config.ServerConfig, error) {
	members := types.URLsMap{}
	for _, address := range append(s.Bootstrap.Joins, s.Address) {
		urls, err := types.NewURLs([]string{PeerURL(address)})
		if err != nil {
			return config.ServerConfig{}, err
		}
		members[address] = urls
	}
	logger := s.logger()
	files, err := s.writeKey(key)
	return config.ServerConfig{
		Name: s.Address, DataDir: s.Dir,
		PeerURLs: members[s.Address], ClientURLs: members[s.Address], PeerTLSInfo: files,
		InitialPeerURLsMap: members, InitialClusterToken: s.Cluster,
		NewCluster: s.Bootstrap.Founds, ForceNewCluster: s.Bootstrap.Rebuilds,
		// The strict check refuses changes for 5 s after each connection. It is not needed, since members join as
		// learners, and a removal has its own check.
		StrictReconfigCheck: false, MaxLearners: 1,
		TickMs: 100, ElectionTicks: 10, InitialElectionTickAdvance: true, PreVote: true,

		QuotaBackendBytes: s.Quota, BackendFreelistType: bolt.FreelistMapType,
		SnapshotCount:          etcdserver.DefaultSnapshotCount,
		SnapshotCatchUpEntries: etcdserver.DefaultSnapshotCatchUpEntries,
		MaxSnapFiles:           5, MaxWALFiles: 5,
		MaxTxnOps: 128, MaxRequestBytes: 1536 << 10, MaxConcurrentStreams: math.MaxUint32,

		AuthToken: "simple", Metrics: "basic", V2Deprecation: config.V2DeprDefault,
		DowngradeCheckTime: 5 * time.Second, CompactHashCheckTime: time.Minute,
		WarningApplyDuration: 100 * time.Millisecond, WarningUnaryRequestDuration: 300 * time.Millisecond,
		Logger: logger, ServerFeatureGate: features.NewDefaultServerFeatureGate(s.Address, logger),
	}, err
}

func (s Spec) logger() *zap.Logger {
	level := zapcore.ErrorLevel
	if s.IsVerbose {
		level = zapcore.InfoLevel
	}
	format := zapcore.EncoderConfig{
		LevelKey: "level", MessageKey: "message", EncodeLevel: zapcore.LowercaseLevelEncoder, ConsoleSeparator: ": ",
	}
	return zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.Lock(os.Stderr), level))
}

// writeKey leaves files that are right as they are, so that a start needs no free space for them.
func (s Spec) writeKey(key *transport.Key) (etcdtransport.TLSInfo, error) {
	files := etcdtransport.TLSInfo{
		TrustedCAFile: filepath.Join(s.Dir, "authority.pem"), CertFile: filepath.Join(s.Dir, "certificate.pem"),
		KeyFile: filepath.Join(s.Dir, "key.pem"), ServerName: transport.ServerName(s.Cluster),
	}
	err := os.MkdirAll(s.Dir, 0o700)
	wanted := map[string][]byte{
		files.TrustedCAFile: key.Authority, files.CertFile: key.Certificate, files.KeyFile: key.PrivateKey,
	}
	for path, content := range wanted {
		found, _ := os.ReadFile(path) // One that cannot be read is written again.
		if err == nil && !bytes.Equal(found, content) {
			err = os.WriteFile(path, content, 0o600)
		}
	}
	return files, err
}

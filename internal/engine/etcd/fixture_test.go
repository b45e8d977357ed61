package etcd

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
)

var head, turnKey = engine.HeadKey(enginetest.Collection), engine.TurnKey(enginetest.Collection)

// open uses the longest prefix that the settings allow, for which the limits must leave room. Each test has its own.
func open(t *testing.T, guard Guard, endpoints ...string) *Engine {
	prefix := strings.Repeat("/", 96) + t.Name() + "/"
	client := NewClient(Options{Endpoints: endpoints, Prefix: prefix[len(prefix)-96:]})
	e := New(client, EngineOptions{Guard: guard, Collections: []string{enginetest.Collection, "d"}})
	t.Cleanup(func() {
		testkit.Must(t, e.Close())
		testkit.Must(t, client.Close())
	})
	return e
}

// openGuarded has a Guard that holds while the key "restored" is absent, and fails with the refusal, if that is set.
func openGuarded(t *testing.T, etcd *testetcd.Server) (e *Engine, refusal *atomic.Pointer[error]) {
	refusal = new(atomic.Pointer[error])
	refusal.Store(new(error))
	guard := func() ([]clientv3.Cmp, error) { return []clientv3.Cmp{AtRevision("restored", 0)}, *refusal.Load() }
	return open(t, guard, etcd.Address), refusal
}

// A server is an Engine whose commits a test can come between.
type server struct {
	enginetest.Subject
	engine *Engine
	// intercept, if set, is given each commit to send, or not. They are numbered from 1.
	intercept atomic.Pointer[func(number int, send func() error) error]
	commits   atomic.Int64
}

func newServer(t *testing.T, etcd *testetcd.Server) *server {
	e := open(t, nil, etcd.Address)
	s := &server{Subject: enginetest.Subject{Engine: e, T: t}, engine: e}
	conn, err := e.client.connect(e.client.options.Endpoints[0])
	testkit.Must(t, err)
	conn.KV = interceptedKV{conn.KV, s}
	return s
}

// beforeCommit has something happen once, just before one of the next commits.
func (s *server) beforeCommit(number int, event func()) {
	s.onCommits(func(n int, send func() error) error {
		if n == number {
			event()
		}
		return send()
	})
}

func (s *server) onCommits(intercept func(number int, send func() error) error) {
	s.commits.Store(0)
	s.intercept.Store(&intercept)
}

func (s *server) count(prefix string) int { return len(s.All(engine.Prefix(prefix))) }

type interceptedKV struct {
	clientv3.KV
	server *server
}

func (kv interceptedKV) Txn(ctx context.Context) clientv3.Txn {
	return &interceptedTxn{Txn: kv.KV.Txn(ctx), server: kv.server}
}

type interceptedTxn struct {
	clientv3.Txn
	server *server
	writes bool
}

func (txn *interceptedTxn) If(conditions ...clientv3.Cmp) clientv3.Txn {
	txn.Txn.If(conditions...)
	return txn
}

func (txn *interceptedTxn) Then(operations ...clientv3.Op) clientv3.Txn {
	txn.writes = len(operations) > 0 && !operations[0].IsGet()
	txn.Txn.Then(operations...)
	return txn
}

func (txn *interceptedTxn) Else(operations ...clientv3.Op) clientv3.Txn {
	txn.Txn.Else(operations...)
	return txn
}

func (txn *interceptedTxn) Commit() (response *clientv3.TxnResponse, err error) {
	intercept := txn.server.intercept.Load()
	if !txn.writes || intercept == nil {
		return txn.Txn.Commit()
	}
	err = (*intercept)(int(txn.server.commits.Add(1)), func() (err error) {
		response, err = txn.Txn.Commit()
		return err
	})
	return response, err
}
